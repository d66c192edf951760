package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// untraceable is the context of a message that was made of several. It hides the positions that the message had.
type untraceable struct{ context.Context }

type untraceableKey struct{}

func (u untraceable) Value(key any) any {
	switch key {
	case positionKey():
		return nil
	case untraceableKey{}:
		return true
	}
	return u.Context.Value(key)
}

// Untraceable returns the context for a message that was made of several, so that rejecting it rejects them all.
func Untraceable(ctx context.Context) context.Context { return untraceable{ctx} }

// IsUntraceable reports whether a message was made of several.
func IsUntraceable(message *service.Message) bool {
	return message.Context().Value(untraceableKey{}) != nil
}

// Rejection restates the rejection of a part of a batch so that the engine's `batching` does not misread it. That passes
// over an untraceable message, and takes the first outcome among the copies of a message for that of them all.
func Rejection(err error) error {
	outcomes := outcomesOf(service.NewInternalMessage, err)
	if len(outcomes) == 0 {
		return err
	}
	var rejected, delivered service.MessageBatch
	var causes []error
	for _, written := range outcomes {
		switch {
		case IsUntraceable(written.message) && !positions(written.message.Context()).IsValid():
			return errors.New(err.Error())
		case written.err != nil:
			rejected, causes = append(rejected, written.message), append(causes, written.err)
		default:
			delivered = append(delivered, written.message)
		}
	}
	restated := service.NewBatchError(slices.Concat(rejected, delivered), errors.New(err.Error()))
	for i, cause := range causes {
		_ = restated.Failed(i, cause)
	}
	return restated
}

// Failures traces the rejection of a batch to each of its source messages. What cannot be traced fails them all, even if
// it was delivered: of the parts of a split batch, the engine then reports only the one that holds it.
func Failures(nack error, indexer *service.Indexer, size int) []error {
	failures := make([]error, size)
	if partial, ok := errors.AsType[*service.BatchError](nack); ok && indexer != nil && partial.IndexedErrors() > 0 {
		traced, sources := 0, map[int]bool{}
		partial.WalkMessagesIndexedBy(indexer, func(i int, _ *service.Message, err error) bool {
			traced++
			if sources[i] = true; err != nil {
				failures[i] = err
			}
			return true
		})
		// Messages that all lead back to one may have been made of the whole batch, by a processor that we do not know.
		if traced == len(outcomesOf(service.NewInternalMessage, nack)) && len(sources) > 1 {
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
