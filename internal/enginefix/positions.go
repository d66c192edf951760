// Symptom: a message that is made of a whole batch keeps the position of one of its members. The engine's own replays, in
// a build without delivery's hooks, would then take the others as delivered.
// Engine: internal/message/sort_group.go.
// Test: tests/testing/test_testing.py and tests/link/test_link_components.py.

package enginefix

import (
	"context"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// WithoutPosition hides the engine's record of where a message stood in the batches that it has been in.
func WithoutPosition(ctx context.Context) context.Context {
	return context.WithValue(ctx, positionKey(), nil)
}

var positionKey = sync.OnceValue(func() any {
	return keyAskedBy(func(m *service.Message) { service.MessageBatch{m}.Index() })
})

// keyAskedBy returns the key that an operation looks up in a message's context. The engine's keys are private.
func keyAskedBy(operation func(*service.Message)) any {
	recorder := &keyRecorder{Context: context.Background()}
	operation(service.NewMessage(nil).WithContext(recorder))
	return recorder.key
}

type keyRecorder struct {
	context.Context
	key any
}

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return nil
}
