// Package processor registers the `python` processor.
package processor

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/component"
	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

func init() {
	spec := component.Spec(component.Processor).
		Summary("Transforms each message with Python.").
		Description("An exception flags its own message, which keeps its content and metadata. Unless a `catch` handles it, "+
			"`on_error` says what becomes of it.").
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

type processor struct {
	*component.Step
	process enginefix.Process
	batch   bool
	// skipsBlankLines is true if the code takes each message for JSON, and no other processor counts its results.
	skipsBlankLines bool
}

func newProcessor(conf *service.ParsedConfig, resources *service.Resources) (service.BatchProcessor, error) {
	settings, config, err := component.Parse(component.Processor, conf, resources)
	if err != nil {
		return nil, err
	}
	runner, err := component.NewRunner(config)
	if err != nil {
		return nil, err
	}
	p := &processor{Step: component.NewStep(runner, settings, resources), batch: config.Batch}
	p.skipsBlankLines = runner.ParsesEveryMessage() && settings.Place.IsOutermostProcessor()
	if p.process = p.run; runner.MakesRows() && !runner.ReadsFlag() {
		p.process = delivery.SkippingFlagged(p.run)
	}
	return p, nil
}

func (p *processor) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if p.skipsBlankLines {
		batch = delivery.WithoutBlankLines(batch)
	}
	if len(batch) == 0 {
		return nil, nil
	}
	if p.ReadsFlag() {
		delivery.NoteFlagsRead(batch)
	}
	return p.process(ctx, batch)
}

func (p *processor) run(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	cameFlagged := p.batch && delivery.AllFlagged(batch)
	result, ahead, err := p.Run(ctx, batch)
	if err != nil {
		return nil, err
	}
	var processed service.MessageBatch
	if result.Outcomes == nil {
		processed, err = newRows(ctx, batch, result.Rows)
	} else if processed, err = apply(batch, result.Outcomes); p.batch {
		// The code may have put the messages that it dropped into the others, or raised because of any one of them.
		failedWhole := !cameFlagged && delivery.AllFlagged(processed)
		if failedWhole || len(processed) < len(batch) {
			markMerged(ctx, batch, processed, failedWhole)
		}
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
