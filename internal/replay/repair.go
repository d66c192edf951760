// Package replay keeps the engine's own inputs from losing rejected messages.
//
// Such an input replays only the rejected part of a batch. If some of that part is rejected again, it picks from the
// part by the positions in the whole, and so replays the wrong messages and acknowledges the right ones. It also passes
// over a rejected message that it cannot trace. The engine has no API for that choice, so this package replaces the one
// function that makes it, by reflection. It runs only after a rejection.
package replay

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// RepairInputs makes every registered input replay the right messages. Call it before any is made.
func RepairInputs() {
	specs := field(field(field(reflect.ValueOf(service.GlobalEnvironment()), "internal"), "inputs"), "specs")
	for _, name := range specs.MapKeys() {
		spec := reflect.New(specs.Type().Elem()).Elem()
		spec.Set(specs.MapIndex(name))
		constructor := field(spec, "constructor")
		original := reflect.ValueOf(constructor.Interface())
		constructor.Set(reflect.MakeFunc(constructor.Type(), func(arguments []reflect.Value) []reflect.Value {
			results := original.Call(arguments)
			if input, err := results[0], results[1]; err.IsNil() {
				repair(input)
			}
			return results
		}))
		specs.SetMapIndex(name, spec)
	}
}

// repair looks through an input's wrappers for its list of replays. Nothing has been rejected yet, as no output has it.
func repair(input reflect.Value) {
	if list := field(input, "retryList"); list.IsValid() {
		if chooser := field(list, "mutator"); chooser.Type().In(0).Kind() == reflect.Slice { // Or it has no batches.
			chooser.Set(reflect.MakeFunc(chooser.Type(), choose))
		}
		return
	}
	for _, name := range []string{"in", "reader", "r"} {
		if inner := field(input, name); inner.Kind() == reflect.Interface {
			repair(inner)
		}
	}
}

// choose is rejectedAmong for both of the engine's types of batch, the public and the internal.
func choose(arguments []reflect.Value) []reflect.Value {
	batch, err := arguments[0], arguments[1].Interface().(error)
	messages := make([]context.Context, batch.Len())
	for i := range messages {
		messages[i] = contextOf(service.NewInternalMessage, batch.Index(i).Interface())
	}
	indexes := rejectedAmong(messages, rejectedBy(service.NewInternalMessage, err))
	if len(indexes) == 0 {
		return []reflect.Value{batch}
	}
	again := reflect.MakeSlice(batch.Type(), 0, len(indexes))
	for _, i := range indexes {
		again = reflect.Append(again, batch.Index(i))
	}
	return []reflect.Value{again}
}

// field returns a struct's unexported field as one that can be set, or the zero Value if there is none.
func field(owner reflect.Value, name string) reflect.Value {
	for owner.Kind() == reflect.Interface || owner.Kind() == reflect.Pointer {
		owner = owner.Elem()
	}
	if owner.Kind() != reflect.Struct || !owner.CanAddr() {
		return reflect.Value{}
	}
	found := owner.FieldByName(name)
	if !found.IsValid() {
		return found
	}
	return reflect.NewAt(found.Type(), found.Addr().UnsafePointer()).Elem()
}
