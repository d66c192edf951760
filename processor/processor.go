// Package processor registers the `python` processor.
package processor

import (
	"context"
	"errors"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/component"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

// outputStopDelay is how long a cancelled batch is held. The engine stops the output just after the processors, and in
// between it would deliver and acknowledge the unprocessed messages that we must hand back.
const outputStopDelay = 50 * time.Millisecond

func init() {
	spec := component.Spec(component.Processor).
		Summary("Transforms each message with Python.").
		Description("An exception flags its own message, which keeps its content and metadata, for `catch` or `reject_errored`.").
		Example("Reshape", "Totals each order, and drops the cancelled ones.", `
pipeline:
  processors:
    - python:
        script: |
          if this["status"] == "cancelled":
              root = None
              return
          root.id = this["id"]
          root.total = sum(item["price"] for item in this["items"])
`)
	service.MustRegisterBatchProcessor("python", spec, newProcessor)
}

type processor struct{ *component.Step }

func newProcessor(conf *service.ParsedConfig, resources *service.Resources) (service.BatchProcessor, error) {
	settings, config, err := component.Parse(component.Processor, conf, resources)
	if err != nil {
		return nil, err
	}
	runner, err := component.NewRunner(config)
	if err != nil {
		return nil, err
	}
	return processor{component.NewStep(runner, settings, resources)}, nil
}

func (p processor) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	result, ahead, err := p.Run(ctx, batch)
	if err != nil {
		time.Sleep(outputStopDelay)
		return nil, err
	}
	var processed service.MessageBatch
	if result.Outcomes == nil {
		processed, err = newRows(batch, result.Rows)
	} else {
		processed, err = apply(batch, result.Outcomes)
	}
	if len(processed) == 0 {
		return nil, err
	}
	if ahead != nil {
		processed[0] = ahead.AttachTo(processed[0])
	}
	return []service.MessageBatch{processed}, nil
}

func apply(batch service.MessageBatch, outcomes []any) (service.MessageBatch, error) {
	processed := make(service.MessageBatch, 0, len(batch))
	for i, message := range batch {
		switch outcome := outcomes[i].(type) {
		case nil:
		case string:
			message.SetError(errors.New(outcome))
			processed = append(processed, message)
		case []any:
			for _, description := range outcome {
				emitted := message.Copy()
				if err := frame.Apply(emitted, description); err != nil {
					return nil, err
				}
				processed = append(processed, emitted)
			}
		default:
			if err := frame.Apply(message, outcome); err != nil {
				return nil, err
			}
			processed = append(processed, message)
		}
	}
	return processed, nil
}
