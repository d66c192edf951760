// Package replay keeps the engine from losing rejected messages.
//
// The engine traces a rejected message to its source, and takes what it does not arrive at as delivered. Its inputs also
// replay the wrong messages when part of a replay is rejected again, and it may make a resource twice. It has no API for
// any of that, so this package alters its components by reflection as they are made.
package replay

import (
	"context"
	"reflect"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// RepairEngine makes the engine replay the right messages. Call it before any component is made.
var RepairEngine = sync.OnceFunc(func() {
	unifyEndOfInput()
	afterMaking("inputs", func(_ string, input, _, _ reflect.Value) {
		repairInput(input)
		repairBatcher(input)
	})
	afterMaking("processors", func(name string, processor, config, manager reflect.Value) {
		if name == "archive" {
			repairArchive(processor)
		}
		repairBlend(processor, config, manager)
	})
	afterMaking("outputs", func(name string, output, _, _ reflect.Value) {
		if name == "switch" || name == "fallback" || name == "reject_errored" {
			repairRouter(output)
		}
	})
})

// afterMaking has each new component of one kind repaired. The repair may set it to another.
func afterMaking(kind string, repair func(name string, component, config, manager reflect.Value)) {
	specs := private.Field(reflect.ValueOf(service.GlobalEnvironment()), "internal", kind, "specs")
	for _, name := range specs.MapKeys() {
		spec := reflect.New(specs.Type().Elem()).Elem()
		spec.Set(specs.MapIndex(name))
		constructor := private.Field(spec, "constructor")
		call := reflect.ValueOf(constructor.Interface()).Call
		if constructor.Type().IsVariadic() {
			call = reflect.ValueOf(constructor.Interface()).CallSlice
		}
		constructor.Set(reflect.MakeFunc(constructor.Type(), func(arguments []reflect.Value) []reflect.Value {
			repairResources(arguments[1]) // Before the first component that could use one.
			results := call(arguments)
			component, err := reflect.New(results[0].Type()).Elem(), results[1]
			if component.Set(results[0]); err.IsNil() {
				repair(name.String(), component, arguments[0], arguments[1])
			}
			return []reflect.Value{component, err}
		}))
		specs.SetMapIndex(name, spec)
	}
}

// repairInput looks through an input's wrappers for its list of replays. No output has the input yet.
func repairInput(input reflect.Value) {
	offerFinish(input)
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
