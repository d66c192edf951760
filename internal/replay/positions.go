package replay

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// part is the engine's internal message. Its type cannot be named here, so callers pass service.NewInternalMessage for
// it to be inferred from.
type part interface{ GetContext() context.Context }

// contextOf returns the context of a public or an internal message, which is where its positions are.
func contextOf[Part part](_ func(Part) *service.Message, message any) context.Context {
	if internal, ok := message.(Part); ok {
		return internal.GetContext()
	}
	return message.(*service.Message).Context()
}

type outcome struct {
	message *service.Message
	err     error
}

// outcomesOf returns what became of each message that was written, or nothing if the error names none.
func outcomesOf[Part part](wrap func(Part) *service.Message, err error) (outcomes []outcome) {
	var partial interface {
		IndexedErrors() int
		WalkPartsNaively(func(int, Part, error) bool)
	}
	if errors.As(err, &partial) && partial.IndexedErrors() > 0 {
		partial.WalkPartsNaively(func(_ int, message Part, err error) bool {
			outcomes = append(outcomes, outcome{wrap(message), err})
			return true
		})
	}
	return outcomes
}

// rejectedAmong returns the indexes of the messages that the rejected ones came from, or none if that is not known.
func rejectedAmong(batch []context.Context, outcomes []outcome) (indexes []int) {
	if len(batch) < 2 || len(outcomes) == 0 {
		return nil
	}
	position := positionAmong(batch[0])
	if position == nil {
		return nil
	}
	isRejected := map[int64]bool{}
	for _, written := range outcomes {
		i := position(written.message.Context())
		isRejected[i] = isRejected[i] || written.err != nil
	}
	if _, hasUntraced := isRejected[-1]; hasUntraced || len(isRejected) == 1 { // As in Failures.
		return nil
	}
	for i, message := range batch {
		if isRejected[position(message)] {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// positionAmong returns a function that traces a message to its place in the latest batch of another, or to -1. It returns
// nil if the engine has no record of that batch.
func positionAmong(member context.Context) func(message context.Context) int64 {
	if !positions(member).IsValid() {
		return nil
	}
	source := positions(member).MethodByName("TopLevelGroup").Call(nil)
	return func(message context.Context) int64 {
		if known := positions(message); known.IsValid() {
			return known.MethodByName("IndexForGroup").Call(source)[0].Int()
		}
		return -1
	}
}

// positions returns the engine's record of where a message stood in each batch that it has been in.
func positions(message context.Context) reflect.Value {
	return reflect.ValueOf(message.Value(positionKey()))
}

// positionKey is the key under which the engine keeps positions in a message's context. Its API leaves that out.
var positionKey = sync.OnceValue(func() any {
	spy := &keySpy{Context: context.Background()}
	service.MessageBatch{service.NewMessage(nil).WithContext(spy)}.Index()
	return spy.key
})

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
