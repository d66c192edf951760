package processor

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/private"
	"github.com/rp-connect-python/rp-connect-python/internal/replay"
)

// newRows makes the messages that replace a batch, each with the metadata on which the batch agrees.
//
// They are not copies of a source message. The engine would trace a rejected copy to that one message and replay only
// it, where a rejected new message replays the whole batch.
func newRows(batch service.MessageBatch, descriptions []any) (service.MessageBatch, error) {
	template := service.NewMessage(nil).WithContext(replay.Untraceable(responseContext{context.Background(), batch[0].Context()}))
	_ = batch[0].MetaWalkMut(func(key string, value any) error {
		for _, other := range batch[1:] {
			if theirs, found := other.MetaGetMut(key); !found || !reflect.DeepEqual(theirs, value) {
				return nil
			}
		}
		template.MetaSetMut(key, value)
		return nil
	})
	rows := make(service.MessageBatch, len(descriptions))
	for i, description := range descriptions {
		rows[i] = template.Copy()
		if err := frame.Apply(rows[i], description); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// responseContext has just one thing of a source message's context: the way back to its HTTP client, for
// `sync_response`.
type responseContext struct {
	context.Context
	source context.Context
}

func (c responseContext) Value(key any) any {
	if private.IsResponseKey(key) {
		return c.source.Value(key)
	}
	return nil
}
