package replay

import (
	"context"
	"errors"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// untraceable stands in for the positions of a message that was made of several.
type untraceable struct{}

// Untraceable returns the context for a message that was made of several, so that rejecting it rejects them all.
func Untraceable(ctx context.Context) context.Context {
	return context.WithValue(ctx, positionKey(), untraceable{})
}

// Rejection returns what an output should return for a part of a batch. That names no messages if one is untraceable,
// since the engine's `switch` and `reject_errored` would pass over it and take it as delivered.
func Rejection(partial *service.BatchError) error {
	for _, written := range outcomesOf(service.NewInternalMessage, partial) {
		if written.isRejected && written.message.Value(positionKey()) == (untraceable{}) {
			return errors.New(partial.Error())
		}
	}
	return partial
}

// Failures traces the rejection of a batch to each of its source messages. What cannot be traced fails them all.
func Failures(nack error, indexer *service.Indexer, size int) []error {
	failures := make([]error, size)
	if partial, ok := errors.AsType[*service.BatchError](nack); ok && indexer != nil && partial.IndexedErrors() > 0 {
		traced, sources := 0, map[int]bool{}
		partial.WalkMessagesIndexedBy(indexer, func(i int, _ *service.Message, err error) bool {
			if sources[i] = true; err != nil {
				failures[i] = err
				traced++
			}
			return true
		})
		// Messages that all lead back to one may have been made of the whole batch, as by `from_all`.
		if traced >= partial.IndexedErrors() && len(sources) > 1 {
			return failures
		}
	}
	for i := range failures {
		if failures[i] == nil {
			failures[i] = nack
		}
	}
	return failures
}

// repairArchive keeps an archive from passing for its first message, which alone would be replayed.
func repairArchive(processor reflect.Value) {
	merge := private.Field(processor, "p", "p", "archive")
	original := reflect.ValueOf(merge.Interface())
	merge.Set(reflect.MakeFunc(merge.Type(), func(arguments []reflect.Value) []reflect.Value {
		results := original.Call(arguments)
		if archive := results[0].Interface().(*service.Message); archive != nil && arguments[1].Len() > 1 {
			results[0] = reflect.ValueOf(archive.WithContext(Untraceable(archive.Context())))
		}
		return results
	}))
}
