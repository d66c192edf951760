// Package enginefix holds every reach into the engine's internals, with a file for each thing that its API lacks.
//
// Each file opens with the symptom, the engine's file, and the test that shows it. Check refuses an engine other than
// the one that this code was written for.
package enginefix

import (
	"fmt"
	"reflect"
)

// missingName is what field and call panic with. Check turns it into an error before any component is made.
type missingName struct{ owner, name string }

func (m missingName) Error() string { return fmt.Sprintf("its %s has no %s", m.owner, m.name) }

// field follows unexported fields to one that can be set.
func field(value reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		next, found := optionalField(value, name)
		if !found {
			panic(missingName{value.Type().String(), name})
		}
		value = next
	}
	return value
}

// optionalField is for a value that may be of several types. Check must cover each type that has the field.
func optionalField(value reflect.Value, name string) (reflect.Value, bool) {
	for value.Kind() == reflect.Interface || value.Kind() == reflect.Pointer {
		value = value.Elem()
	}
	if value.Kind() != reflect.Struct || !value.CanAddr() {
		return reflect.Value{}, false
	}
	found := value.FieldByName(name)
	if !found.IsValid() {
		return found, false
	}
	return reflect.NewAt(found.Type(), found.Addr().UnsafePointer()).Elem(), true
}

func fieldOf(value any, path ...string) reflect.Value { return field(reflect.ValueOf(value), path...) }

// call calls a method of an internal type.
func call(value reflect.Value, name string, arguments ...any) []reflect.Value {
	method := value.MethodByName(name)
	if !method.IsValid() {
		panic(missingName{value.Type().String(), name})
	}
	values := make([]reflect.Value, len(arguments))
	for i := range arguments {
		values[i] = reflect.ValueOf(arguments[i])
	}
	return method.Call(values)
}

// settableCopy returns a copy of a value, whose fields can be set.
func settableCopy(value reflect.Value) reflect.Value {
	copied := reflect.New(value.Type()).Elem()
	copied.Set(value)
	return copied
}

func errorOf(value reflect.Value) error {
	err, _ := value.Interface().(error)
	return err
}
