// Symptom: a plugin cannot wrap one of the engine's processors without counting each message twice in the metrics.
// Engine: internal/component/processor/interface.go and auto_observed.go.
// Test: tests/delivery/test_flags.py.

package enginefix

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Process is a processor's work on one batch.
type Process func(context.Context, service.MessageBatch) ([]service.MessageBatch, error)

// Close closes a component.
type Close func(context.Context) error

// Processor is one of the engine's processors, or ours in its place.
type Processor struct {
	Process Process
	Close   Close
}

func convertEach[From, To any](batches []From, convert func(From) To) []To {
	if len(batches) == 0 {
		return nil
	}
	converted := make([]To, len(batches))
	for i := range batches {
		converted[i] = convert(batches[i])
	}
	return converted
}
