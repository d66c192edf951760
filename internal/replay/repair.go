// Package replay keeps the engine from losing rejected messages.
//
// Its inputs replay only the rejected part of a batch. If some of that part is rejected again, they pick from the part
// by the positions in the whole, and so replay the wrong messages and acknowledge the right ones. They also pass over a
// rejected message that they cannot trace. The engine has no API for that choice, so this package replaces the one
// function that makes it, by reflection.
package replay

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// RepairEngine makes the engine replay the right messages. Call it before any component is made.
func RepairEngine() {
	registry := private.Field(reflect.ValueOf(service.GlobalEnvironment()), "internal")
	inputs := private.Field(registry, "inputs", "specs")
	for _, name := range inputs.MapKeys() {
		afterMaking(inputs, name, repairInput)
	}
	afterMaking(private.Field(registry, "processors", "specs"), reflect.ValueOf("archive"), repairArchive)
}

// afterMaking has each new component of one type repaired.
func afterMaking(specs, name reflect.Value, repair func(component reflect.Value)) {
	spec := reflect.New(specs.Type().Elem()).Elem()
	spec.Set(specs.MapIndex(name))
	constructor := private.Field(spec, "constructor")
	original := reflect.ValueOf(constructor.Interface())
	constructor.Set(reflect.MakeFunc(constructor.Type(), func(arguments []reflect.Value) []reflect.Value {
		results := original.Call(arguments)
		if component, err := results[0], results[1]; err.IsNil() {
			repair(component)
		}
		return results
	}))
	specs.SetMapIndex(name, spec)
}

// repairInput looks through an input's wrappers for its list of replays. No output has the input yet.
func repairInput(input reflect.Value) {
	if list := private.Field(input, "retryList"); list.IsValid() {
		if chooser := private.Field(list, "mutator"); chooser.Type().In(0).Kind() == reflect.Slice { // Or it has no batches.
			chooser.Set(reflect.MakeFunc(chooser.Type(), choose))
		}
		return
	}
	for _, name := range []string{"in", "reader", "r"} {
		if inner := private.Field(input, name); inner.Kind() == reflect.Interface {
			repairInput(inner)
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
	indexes := rejectedAmong(messages, outcomesOf(service.NewInternalMessage, err))
	if len(indexes) == 0 {
		return []reflect.Value{batch}
	}
	again := reflect.MakeSlice(batch.Type(), 0, len(indexes))
	for _, i := range indexes {
		again = reflect.Append(again, batch.Index(i))
	}
	return []reflect.Value{again}
}
