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
	held := private.Field(processor, "p", "p").Addr().Interface().(*service.BatchProcessor)
	*held = archive{*held}
}

type archive struct{ service.BatchProcessor }

func (a archive) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	results, err := a.BatchProcessor.ProcessBatch(ctx, batch)
	if err == nil && len(batch) > 1 {
		merged := results[0][0]
		results[0][0] = merged.WithContext(Untraceable(merged.Context()))
	}
	return results, err
}
