package output

import (
	"cmp"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// errorsOf returns an error for each message that was rejected and nil for the others, or no slice if all were written.
// inOneCall says that the code was given several messages at once.
func errorsOf(outcomes []any, inOneCall bool) (errs []error) {
	for i, outcome := range outcomes {
		if rejection, ok := outcome.(*worker.Rejection); ok {
			if errs == nil {
				errs = make([]error, len(outcomes))
			}
			errs[i] = errorOf(rejection, inOneCall)
		}
	}
	return errs
}

// errorOf tells delivery whether the message is at fault.
func errorOf(rejection *worker.Rejection, inOneCall bool) error {
	switch {
	case rejection.Kind == worker.Disconnected:
		return delivery.Transient(rejection)
	case rejection.Kind == worker.BrokenStdout:
		return delivery.Fatal(rejection)
	case inOneCall && rejection.Kind != worker.Refused:
		return delivery.Shared(rejection)
	default:
		return rejection
	}
}

func isKind(err error, kinds ...worker.RejectionKind) bool {
	rejection, ok := errors.AsType[*worker.Rejection](err)
	return ok && slices.Contains(kinds, rejection.Kind)
}

// batchError returns what WriteBatch does, given each message's error.
func batchError(batch service.MessageBatch, errs []error) error {
	first := cmp.Or(errs...)
	if first == nil || len(batch) == 1 {
		return first
	}
	// The headline may be taken for the error of the whole write, so it must blame no message, and hide nothing fatal.
	headline := first
	if i := slices.IndexFunc(errs, func(err error) bool { return isKind(err, worker.BrokenStdout) }); i >= 0 {
		headline = errs[i]
	} else if isKind(first, worker.Raised, worker.Refused, worker.Aborted) {
		headline = delivery.Shared(errors.New(first.Error()))
	}
	rejections := service.NewBatchError(batch, headline)
	for i, err := range errs {
		if err != nil {
			_ = rejections.Failed(i, err)
		}
	}
	return rejections
}
