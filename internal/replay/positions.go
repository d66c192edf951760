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

// rejectedBy returns the contexts of the messages that an error names.
func rejectedBy[Part part](_ func(Part) *service.Message, err error) (rejected []context.Context) {
	var partial interface {
		IndexedErrors() int
		WalkPartsNaively(func(int, Part, error) bool)
	}
	if errors.As(err, &partial) && partial.IndexedErrors() > 0 {
		partial.WalkPartsNaively(func(_ int, message Part, err error) bool {
			if err != nil {
				rejected = append(rejected, message.GetContext())
			}
			return true
		})
	}
	return rejected
}

// rejectedAmong returns the indexes of the messages that the rejected ones came from, or none if that is not known.
func rejectedAmong(batch, rejected []context.Context) (indexes []int) {
	if len(batch) < 2 || len(rejected) == 0 {
		return nil
	}
	source := positions(batch[0]).MethodByName("TopLevelGroup").Call(nil)
	position := func(message context.Context) int64 {
		if known := positions(message); known.IsValid() {
			return known.MethodByName("IndexForGroup").Call(source)[0].Int()
		}
		return -1
	}
	isRejected := map[int64]bool{}
	for _, message := range rejected {
		isRejected[position(message)] = true
	}
	if isRejected[-1] { // A new message, which any of them may have made.
		return nil
	}
	for i, message := range batch {
		if isRejected[position(message)] {
			indexes = append(indexes, i)
		}
	}
	return indexes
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
