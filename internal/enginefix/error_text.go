// Symptom: Bloblang's `error_source_name()` and its siblings give null for a processor's error that has been wrapped.
// Engine: internal/bloblang/query/functions.go, which asserts the type ComponentError.
// Test: tests/streams/test_secrets.py.

package enginefix

import "reflect"

// ReplaceFlag returns what stands for a message's error flag. If the flag names its processor, so does the result.
func ReplaceFlag(flag, replacement error) error {
	if reflect.TypeOf(flag).String() != "*query.ComponentError" {
		return replacement
	}
	copied := settableCopy(reflect.ValueOf(flag).Elem())
	field(copied, "Err").Set(reflect.ValueOf(replacement))
	return copied.Addr().Interface().(error)
}
