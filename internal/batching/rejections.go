package batching

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"sync"
	"weak"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Rejections keeps an output's rejections of single messages from being lost by the engine's own inputs.
//
// Such an input replays only the rejected part of a batch. If some of that part is rejected again, it picks from the
// part by the positions in the whole, and so replays the wrong messages and acknowledges the right ones. A rejection
// that names no messages is safe, so that is what a batch gets when one of its messages is rejected a second time.
type Rejections struct{ origins sync.Map }

// Safe returns the error for WriteBatch, given the one that it would return.
func (r *Rejections) Safe(err error) error {
	var partial *service.BatchError
	if !errors.As(err, &partial) {
		return err
	}
	fresh := map[*byte]struct{}{} // Copies of one message may be in the batch.
	isReplay := false
	partial.WalkMessages(func(_ int, message *service.Message, err error) bool { //nolint:staticcheck // Positions are not used.
		if err == nil {
			return true
		}
		if origin := originOf(message); origin != nil {
			key := weak.Make(origin)
			if _, seen := r.origins.LoadOrStore(key, nil); !seen {
				fresh[origin] = struct{}{}
				runtime.AddCleanup(origin, r.origins.Delete, any(key))
			} else if _, isFresh := fresh[origin]; !isFresh {
				isReplay = true
			}
		}
		return true
	})
	if isReplay {
		return errors.New(partial.Error())
	}
	return err
}

// originOf returns the engine's record of a message's position in its source batch, which lasts through replays. It is
// nil if there is none, or if that batch was too small to be cut down.
func originOf(message *service.Message) (origin *byte) {
	link := reflect.ValueOf(message.Context().Value(positionKey()))
	for ; link.Kind() == reflect.Struct; link = link.FieldByName("previous").Elem() {
		tag := link.FieldByName("tag")
		if origin = nil; tag.Elem().FieldByName("Group").Elem().FieldByName("Len").Int() > 1 {
			origin = (*byte)(tag.UnsafePointer())
		}
	}
	return origin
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
