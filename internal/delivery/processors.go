package delivery

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// wrapProcessor returns what keeps a processor from losing the origins, the flags and the order of its messages.
func wrapProcessor(c *enginefix.Component) func(enginefix.Process) enginefix.Process {
	place, s := plan.PlaceOf(c.Resources), streamOf(c.Resources)
	does := s.plan.AddProcessor(place, c.Name, c.Fields)
	if does.IsSharedBranch {
		return nil
	}
	return func(process enginefix.Process) enginefix.Process {
		switch {
		case !does.Traced:
			process = merging(process)
		case does.MapsBack:
			process = mappingBack(&sharedStream(c.Resources).plan, process)
		case c.Name == "catch":
			process = catching(process)
		case c.Name == "dedupe":
			process = deduplicating(process)
		}
		if does.HidesFlags {
			process = SkippingFlagged(process)
		}
		process = keepingFirstError(place.Name(), process)
		if !place.IsOutermostProcessor() {
			return process
		}
		_, inPipeline := place.PipelineIndex()
		return outermost{process, place, s, does.ParsesJSON, inPipeline}.run
	}
}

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

// merging is for a processor whose every result may be made of the whole batch.
func merging(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		if len(batch) == 0 {
			return process(ctx, batch)
		}
		merge, first := Merge(ctx, batch), batch[0].Context()
		results, err := process(ctx, batch)
		for _, message := range slices.Concat(results...) {
			if originsOf(message) == nil { // It is new, and so lacks its turn and the way to its HTTP client too.
				enginefix.SetContext(merge(first), message)
			} else if !isFlagged(message) { // A flagged one is still as it came.
				enginefix.SetContext(merge(message.Context()), message)
			}
		}
		return results, err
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
		if !merged.Load() && !resources.HasMergingBranch() {
			return results, err
		}
		return merging(func(context.Context, service.MessageBatch) ([]service.MessageBatch, error) { return results, err })(ctx, before)
	}
}

func catching(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		return process(context.WithValue(ctx, insideCatchKey{}, true), batch)
	}
}

// deduplicating keeps `dedupe` from taking a replay for a duplicate, and from dropping a message that has no key.
func deduplicating(process enginefix.Process) enginefix.Process {
	keepingFailed := func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		results, err := process(ctx, batch)
		if err != nil || !slices.ContainsFunc(batch, isFlagged) {
			return results, err
		}
		failed := make([]bool, len(batch))
		for i, message := range batch {
			failed[i] = isFlagged(message)
		}
		return []service.MessageBatch{interleave(batch, failed, slices.DeleteFunc(slices.Concat(results...), isFlagged))}, nil
	}
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		skips := func(message *service.Message) bool {
			return isReplay(message) || isFlagged(message) && !isInsideCatch(ctx)
		}
		if isInsideCatch(ctx) {
			return processExcept(ctx, batch, skips, process)
		}
		return processExcept(ctx, batch, skips, keepingFailed)
	}
}

func isReplay(message *service.Message) bool {
	wasSentBefore := func(o *origin) bool { return o.replayed || o.rejection != nil } // The engine's `retry` keeps the record.
	return len(nearest(message, func(o *origin) bool { return o.is(wasSentBefore) })) > 0
}

// outermost is a processor that no other one calls.
type outermost struct {
	process    enginefix.Process
	place      plan.Place
	stream     *stream
	parsesJSON bool
	inPipeline bool
}

func (o outermost) run(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	o.stream.beginWork()
	defer o.stream.endWork()
	given := batch
	if o.parsesJSON { // A blank line would make its whole batch fail.
		given = WithoutBlankLines(batch)
	}
	results, err := o.process(ctx, given)
	if err != nil || ctx.Err() != nil {
		recordFailureToRun(ctx, batch, err, o.place.Name())
		if o.place.Section() == "buffer" && ctx.Err() == nil { // Its messages are acknowledged already.
			lifecycle.Fail(o.place.String() + ": a batch was lost: " + err.Error())
		}
		return results, err
	}
	for i := range results {
		results[i] = slices.DeleteFunc(results[i], isFailedBlankLine)
	}
	results = slices.DeleteFunc(results, func(result service.MessageBatch) bool { return len(result) == 0 })
	if o.inPipeline && len(results) != 1 {
		if own := turnOf(batch); own != nil {
			own.divide(len(results))
		}
	}
	return results, nil
}

func isFailedBlankLine(message *service.Message) bool {
	return isFlagged(message) && isBlankLine(message)
}

// recordFailureToRun records as a rejection that a processor could not run at all. In `batching`, the engine only logs that.
func recordFailureToRun(ctx context.Context, batch service.MessageBatch, err error, component string) {
	if ctx.Err() != nil {
		rejectEach(batch, rejection{cause: errUndelivered, blame: unfinished})
	} else {
		rejectEach(batch, rejection{cause: err, output: component, blame: transient})
	}
}
