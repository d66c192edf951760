package live

import (
	"context"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Bytes is a Python bytes object. It is a message's content, so that every component can read it, and Python's `this`.
type Bytes []byte

type bytesKey struct{}

// SetOn makes the bytes a message's content, and notes in its context that they are a Python object too.
func (b Bytes) SetOn(message *service.Message) {
	message.SetBytes(b)
	*message = *message.WithContext(context.WithValue(message.Context(), bytesKey{}, b))
}

// Of returns the *Object or the Bytes that a message stands for, or nil.
func Of(message *service.Message) any {
	if message.HasStructured() {
		value, _ := message.AsStructured()
		if object, ok := value.(*Object); ok {
			return object
		}
	}
	if noted, ok := message.Context().Value(bytesKey{}).(Bytes); ok && message.HasBytes() {
		if content, _ := message.AsBytes(); len(content) == len(noted) && unsafe.SliceData(content) == unsafe.SliceData(noted) {
			return noted
		}
	}
	return nil
}
