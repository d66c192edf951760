package delivery

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// insideCatchKey is in the context with which a `catch` calls its processors.
type insideCatchKey struct{}

func isInsideCatch(ctx context.Context) bool { return ctx.Value(insideCatchKey{}) != nil }

func catching(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		return process(context.WithValue(ctx, insideCatchKey{}, true), batch)
	}
}

// keepingHandlerErrors keeps a `catch` from clearing the flag of a message on which one of its own processors failed. That
// message is still as it came, and would be written so.
func keepingHandlerErrors(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		for _, message := range batch {
			if f := recordedFlag(message); f != nil && f.inHandler { // It failed in an outer `catch`, and this one handles that.
				handled := *f
				handled.inHandler = false
				setFlag(message, &handled)
			}
		}
		results, err := process(ctx, batch)
		for _, message := range slices.Concat(results...) {
			if f := recordedFlag(message); f != nil && f.inHandler {
				message.SetError(f.first)
				setFlag(message, newFlag(ctx, f.first, f.component))
			}
		}
		return results, err
	}
}
