package kafkamsg

import "github.com/redpanda-data/benthos/v4/public/service"

// ProgressKey is the context key under which a consumed message holds the func() that MarkDone calls.
type ProgressKey struct{}

// MarkDone tells the input that a message, and all before it in its batch, are dealt with. Their offsets may
// then be committed before the batch is acknowledged. A message from any other input is left alone.
func MarkDone(msg *service.Message) {
	if mark, ok := msg.Context().Value(ProgressKey{}).(func()); ok {
		mark()
	}
}
