// Package rows lets an output tell that metadata which it reads was lost when `batch: true` code made new rows.
package rows

import (
	"context"
	"maps"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// droppedKeysKey finds a func() map[string]bool, which gives the metadata keys that the messages which a row replaced had,
// and that the code set for none of its rows.
type droppedKeysKey struct{}

// Replacing returns the context for the rows that replace a batch. given is the keys that the code set or removed for any.
func Replacing(ctx context.Context, batch service.MessageBatch, given map[string]bool) context.Context {
	return context.WithValue(ctx, droppedKeysKey{}, sync.OnceValue(func() map[string]bool {
		keys := map[string]bool{}
		maps.Copy(keys, droppedKeys(batch[0])) // They may be rows themselves.
		for _, message := range batch {
			_ = message.MetaWalkMut(func(key string, _ any) error {
				keys[key] = true
				return nil
			})
		}
		maps.DeleteFunc(keys, func(key string, _ bool) bool { return given[key] })
		return keys
	}))
}

func droppedKeys(row *service.Message) map[string]bool {
	if keys, isRow := row.Context().Value(droppedKeysKey{}).(func() map[string]bool); isRow {
		return keys()
	}
	return nil
}

// LostMetadataIn returns a key that an interpolated string reads, and that a row lacks although one of the messages that
// it replaced had it. It returns "" if there is none.
func LostMetadataIn(row *service.Message, interpolated string) string {
	for key := range droppedKeys(row) {
		isRead := strings.Contains(interpolated, "@"+key) || strings.Contains(interpolated, `"`+key+`")`)
		if _, isKept := row.MetaGetMut(key); isRead && !isKept {
			return key
		}
	}
	return ""
}
