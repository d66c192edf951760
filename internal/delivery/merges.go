package delivery

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// Merge returns the function that gives a message made of a whole batch its context, from the one that it has. ctx is that
// of the processor's call. Call it before the processor changes the batch.
func Merge(ctx context.Context, batch service.MessageBatch) func(context.Context) context.Context {
	if len(batch) < 2 {
		return func(own context.Context) context.Context { return own }
	}
	if merged, ok := ctx.Value(mergedKey{}).(*atomic.Bool); ok {
		merged.Store(true)
	}
	origins := combinedOrigins(batch)
	return func(own context.Context) context.Context { return &lineage{own, origins} }
}

// AllFlagged reports whether every message of a batch is flagged.
func AllFlagged(batch service.MessageBatch) bool {
	return !slices.ContainsFunc(batch, func(message *service.Message) bool { return !isFlagged(message) })
}

// merging is for a processor whose every result may be made of the whole batch.
func merging(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		if len(batch) == 0 {
			return process(ctx, batch)
		}
		mark := marksMerged(ctx, batch)
		results, err := process(ctx, batch)
		mark(slices.Concat(results...))
		return results, err
	}
}

// marksMerged returns the function that has the results of a batch lead back to all of its messages.
func marksMerged(ctx context.Context, batch service.MessageBatch) func(results service.MessageBatch) {
	merge, first, cameFlagged := Merge(ctx, batch), batch[0].Context(), AllFlagged(batch)
	return func(results service.MessageBatch) {
		// A flagged result is still as it came. Its failure is its own, unless it stands for messages that are gone, or
		// the whole batch failed with it.
		sharesFailure := len(results) < len(batch) || !cameFlagged && AllFlagged(results)
		for _, message := range results {
			if originsOf(message) == nil { // It is new, and so lacks its turn and the way to its HTTP client too.
				enginefix.SetContext(merge(first), message)
			} else if sharesFailure || !isFlagged(message) {
				enginefix.SetContext(merge(message.Context()), message)
			}
		}
	}
}

// mergedKey is in the context of a call whose processor must know whether those inside it merge messages.
type mergedKey struct{}

// mappingBack is for a processor whose results are made of the whole batch only if those of its children are.
func mappingBack(resources *plan.Plan, process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		if len(batch) < 2 {
			return process(ctx, batch)
		}
		var merged atomic.Bool
		before := slices.Clone(batch)
		results, err := process(context.WithValue(ctx, mergedKey{}, &merged), batch)
		if merged.Load() || resources.HasMergingBranch() {
			marksMerged(ctx, before)(slices.Concat(results...))
		}
		return results, err
	}
}
