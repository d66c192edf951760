// Package private reaches by reflection what the engine's API leaves out. After an upgrade of the engine, the names that
// this package and its callers use are the ones to check.
package private

import "reflect"

// Wrapper is a public type of the engine's that holds an internal one.
type Wrapper interface{ XUnwrapper() any }

// Unwrap returns the internal value, or nil if the wrapper does not give it.
func Unwrap(wrapper Wrapper) any {
	unwrap := reflect.ValueOf(wrapper.XUnwrapper()).MethodByName("Unwrap")
	if !unwrap.IsValid() {
		return nil
	}
	return unwrap.Call(nil)[0].Interface()
}

// Field follows unexported fields to one that can be set, or returns the zero Value if there is none.
func Field(value reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		for value.Kind() == reflect.Interface || value.Kind() == reflect.Pointer {
			value = value.Elem()
		}
		if value.Kind() != reflect.Struct || !value.CanAddr() {
			return reflect.Value{}
		}
		if value = value.FieldByName(name); value.IsValid() {
			value = reflect.NewAt(value.Type(), value.Addr().UnsafePointer()).Elem()
		}
	}
	return value
}

// IsResponseKey reports whether a context's key asks the way back to a message's HTTP client.
func IsResponseKey(key any) bool { return reflect.TypeOf(key).Name() == "ResultStoreKeyType" }
