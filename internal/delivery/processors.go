package delivery

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// wrapProcessor returns what keeps a processor from losing the origins, the flags and the order of its messages.
func wrapProcessor(c *enginefix.Component) (_ func(enginefix.Process) enginefix.Process, err error) {
	place, s, shared := plan.PlaceOf(c.Resources), streamOf(c.Resources), &sharedStream(c.Resources).plan
	does := s.plan.AddProcessor(place, c.Name, c.Fields)
	if does.IsSharedBranch {
		return nil, nil
	}
	var duplicates *dedupe
	if c.Name == "dedupe" {
		if duplicates, err = makeOwn(c, newDedupe); err != nil {
			return nil, err
		}
	}
	// Under `pass` a flagged message is written, so it is left to the engine which ones come out flagged.
	isEnforced := policyOf(c.Resources).action != actionPass
	return func(process enginefix.Process) enginefix.Process {
		if c.Name == "workflow" {
			process = flaggingFailedBranches(c, process)
		}
		if !does.Traced {
			process = merging(process)
		} else if does.MapsBack {
			process = mappingBack(shared, process)
		}
		switch c.Name {
		case "branch", "workflow":
			process = aligned{process, func() bool { return true }}.run
		case "resource":
			label, _ := c.Fields().(string)
			process = aligned{process, func() bool { return shared.MayBeBranch(label) }}.run
		case "jq", "json_schema":
			process = refusingLongNumbers(process)
		case "dedupe":
			process = duplicates.around(process)
		case "catch":
			if process = catching(process); isEnforced {
				process = keepingHandlerErrors(process)
			}
		}
		if does.HidesFlags || c.Name == "sync_response" && isEnforced {
			process = SkippingFlagged(process)
		}
		if isEnforced {
			process = keepingFailedMessages(does.ReadsFlag, process)
		}
		process = keepingFirstError(place.Name(), process)
		if !place.IsOutermostProcessor() {
			return process
		}
		_, inPipeline := place.PipelineIndex()
		return outermost{process, place, s, does.ParsesJSON, inPipeline}.run
	}, nil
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
