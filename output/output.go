// Package output registers the `python` output.
package output

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/batching"
	"github.com/rp-connect-python/rp-connect-python/internal/component"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

func init() {
	spec := component.Spec(component.Output).
		Summary("Hands each message to Python.").
		Description("A message is acknowledged when the code returns. An exception rejects that message alone, "+
			"or under `batch` its whole batch.").
		Fields(
			service.NewIntField("max_in_flight").
				Description("How many batches are written at once. The default is 1 for each worker, or `concurrency` for each "+
					"if the code uses `await`.").
				Example(4).Optional(),
			batching.Field(),
		).
		Example("SQLite", "Stores each message in a table.", `
output:
  python:
    init: |
      import sqlite3
      db = sqlite3.connect("events.db", isolation_level=None)
    script: db.execute("insert into event values (?, ?)", [this["id"], content()])
    close: db.close()
`)
	service.MustRegisterBatchOutput("python", spec, newOutput)
}

type output struct {
	*component.Runner
	isOnly        bool
	lastWasFailed atomic.Bool
}

func newOutput(conf *service.ParsedConfig, resources *service.Resources) (
	_ service.BatchOutput, policy service.BatchPolicy, maxInFlight int, err error,
) {
	settings, config, err := component.Parse(component.Output, conf, resources)
	if err != nil {
		return nil, policy, 0, err
	}
	if policy, err = batching.Policy(conf); err != nil {
		return nil, policy, 0, err
	}
	runner, err := component.NewRunner(config)
	if err != nil {
		return nil, policy, 0, err
	}
	maxInFlight = config.Workers
	if settings.MaxInFlight != nil {
		maxInFlight = *settings.MaxInFlight
	} else if runner.IsAsync() {
		maxInFlight *= settings.Concurrency
	}
	return &output{Runner: runner, isOnly: settings.IsOnlyOutput}, policy, maxInFlight, nil
}

func (o *output) Connect(context.Context) error { return nil }

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	err := o.write(ctx, batch)
	o.lastWasFailed.Store(err != nil)
	return err
}

func (o *output) write(ctx context.Context, batch service.MessageBatch) error {
	result, err := o.Run(ctx, batch)
	if err != nil {
		return err
	}
	var rejections *service.BatchError
	for i, outcome := range result.Outcomes {
		if text, failed := outcome.(string); failed {
			if len(batch) == 1 {
				return errors.New(text)
			}
			if rejections == nil {
				rejections = service.NewBatchError(batch, errors.New(text))
			}
			_ = rejections.Failed(i, errors.New(text))
		}
	}
	if rejections != nil {
		return rejections
	}
	return nil
}

func (o *output) Close(ctx context.Context) error {
	if o.isOnly && o.lastWasFailed.Load() && lifecycle.Signalled() {
		lifecycle.Fail("output: it was still rejecting messages at shutdown, so they are undelivered")
	}
	return o.Runner.Close(ctx)
}
