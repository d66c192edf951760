// Symptom: the engine's components pass each other transactions, whose type is internal, so no plugin can stand between
// two of them.
// Engine: internal/message/transaction.go and part.go, internal/component/connection.go, public/service/message.go.
// Test: TestTheEngineHasEveryPrivateName.

package enginefix

import (
	"context"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Transaction is a batch on its way from one component to the next.
type Transaction struct {
	Messages service.MessageBatch
	// Ack takes the outcome, exactly once.
	Ack func(error)
}

// Send passes a transaction on, and waits while the receiver is busy. If ctx ends first, it rejects the transaction.
// Several goroutines may call it at once.
type Send func(ctx context.Context, t Transaction)

// Connection is the state of an input or output, as `/ready` reports it.
type Connection struct {
	Label     string
	Path      []string
	Connected bool
	Err       error
}

// These types, and Connection, have the layouts of the engine's, so that passing a batch on needs no reflection.
type (
	transaction struct {
		Payload      []*part
		responseChan chan<- error
		responseFunc func(context.Context, error) error
		ctx          context.Context
	}
	part struct {
		data unsafe.Pointer //nolint:unused // It holds its place.
		ctx  context.Context
	}
	message struct {
		part  *part
		onErr func(error) //nolint:unused // It holds its place.
	}
)

// cast converts between one of the engine's types and ours of the same layout.
func cast[To, From any](value From) To { return *(*To)(unsafe.Pointer(&value)) }

func partOf(m *service.Message) *part { return cast[*message](m).part }

func partsOf(batch service.MessageBatch) []*part {
	parts := make([]*part, len(batch))
	for i, m := range batch {
		parts[i] = partOf(m)
	}
	return parts
}

func batchOf(parts []*part) service.MessageBatch {
	if len(parts) == 1 { // One allocation in place of two, for each step of a stream that has batches of one.
		single := &struct {
			message
			batch [1]*service.Message
		}{message: message{part: parts[0]}}
		single.batch[0] = cast[*service.Message](&single.message)
		return single.batch[:]
	}
	messages, batch := make([]message, len(parts)), make(service.MessageBatch, len(parts))
	for i := range parts {
		messages[i].part = parts[i]
		batch[i] = cast[*service.Message](&messages[i])
	}
	return batch
}

// SetContext is Message.WithContext without the two allocations, for a message that the caller owns.
func SetContext(ctx context.Context, m *service.Message) { partOf(m).ctx = ctx }

// public returns the engine's transaction as ours. Its Ack gives up on a sender that has gone once ctx ends.
func (t transaction) public(ctx context.Context) Transaction {
	return Transaction{batchOf(t.Payload), func(err error) {
		if t.responseFunc != nil {
			_ = t.responseFunc(ctx, err) // It fails only when its component is closing.
		} else {
			put(ctx, t.responseChan, err)
		}
	}}
}

// sendTo is Send for one of the engine's channels.
func sendTo(ctx context.Context, channel chan<- transaction, t Transaction) {
	ack := func(_ context.Context, err error) error {
		t.Ack(err)
		return nil
	}
	if ctx.Err() != nil || !put(ctx, channel, transaction{Payload: partsOf(t.Messages), responseFunc: ack, ctx: context.Background()}) {
		t.Ack(ctx.Err())
	}
}

// put sends a value unless ctx ends first. Trying the one channel first is quicker than waiting on two.
func put[T any](ctx context.Context, channel chan<- T, value T) bool {
	select {
	case channel <- value:
		return true
	default:
	}
	select {
	case channel <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
