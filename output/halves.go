package output

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// maxSplits bounds the calls for one batch, at two for each split. It is enough for any 7 bad rows among 500.
const maxSplits = 64

// halving finds the messages that made a call under `batch: true` raise, by calling the code again on halves.
//
// Each half is sent to Python anew, so it does not show what an earlier call did to its values.
type halving struct {
	run        func(context.Context, service.MessageBatch) (worker.Result, error)
	splitsLeft int
	// stop is the error of a half that failed for a cause that the later ones would meet too, so they are not tried.
	stop error
}

// shouldSplit reports whether the outcomes of a call are those of an exception, with more than one message to suspect.
func shouldSplit(outcomes []any) bool {
	if len(outcomes) < 2 {
		return false
	}
	rejection, ok := outcomes[0].(*worker.Rejection)
	return ok && rejection.Kind == worker.Raised
}

// writeHalves writes the first half of a batch and then the second. It returns each message's error, or nil.
func (h *halving) writeHalves(ctx context.Context, batch service.MessageBatch) []error {
	h.splitsLeft--
	middle := len(batch) / 2
	return slices.Concat(h.write(ctx, batch[:middle]), h.write(ctx, batch[middle:]))
}

func (h *halving) write(ctx context.Context, batch service.MessageBatch) []error {
	if h.stop != nil {
		return slices.Repeat([]error{h.stop}, len(batch))
	}
	result, err := h.run(ctx, batch)
	if err != nil {
		h.stop = delivery.Transient(err)
		return h.write(ctx, batch)
	}
	if shouldSplit(result.Outcomes) && h.splitsLeft > 0 {
		return h.writeHalves(ctx, batch)
	}
	errs := errorsOf(result.Outcomes, len(batch) > 1)
	if errs == nil {
		return make([]error, len(batch))
	}
	if isKind(errs[0], worker.Disconnected, worker.BrokenStdout) {
		h.stop = errs[0]
	}
	return errs
}
