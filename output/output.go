// Package output registers the `python` output.
package output

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/batching"
	"github.com/rp-connect-python/rp-connect-python/internal/component"
)

func init() { service.MustRegisterBatchOutput("python", spec(), newOutput) }

func spec() *service.ConfigSpec {
	return component.Spec(component.Output).
		Summary("Hands each message to Python.").
		Description("A message is acknowledged when the code returns. An exception rejects that message alone: under `batch`, "+
			"the code is called again on halves of the batch to find it. After a connection error, `connect` runs and the "+
			"message is tried again.").
		Fields(
			component.Scalar("max_in_flight").
				Description("How many batches are written at once. The default is 1 for each worker, or `concurrency` for each "+
					"if the code uses `await`.").
				Example(4).Optional(),
			batching.Field(),
		).
		Example("SQLite", "Stores each message in a table.", `
output:
  python:
    connect: |
      import sqlite3
      db = sqlite3.connect("events.db", isolation_level=None)
      db.execute("create table if not exists event (id, body)")
    script: db.execute("insert into event values (?, ?)", [this["id"], content()])
    close: db.close()
`)
}

type output struct {
	*component.Runner
	log *service.Logger
	// takesBatches is `batch: true`.
	takesBatches bool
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
	return &output{Runner: runner, log: resources.Logger(), takesBatches: config.Batch}, policy, maxInFlight, nil
}

func (o *output) Connect(context.Context) error { return nil }

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	result, err := o.Run(ctx, batch)
	if err != nil {
		return err
	}
	if o.takesBatches && shouldSplit(result.Outcomes) {
		o.log.Warnf("Writing a batch of %d messages again in halves, after %v", len(batch), result.Outcomes[0])
		halves := halving{run: o.Run, splitsLeft: maxSplits}
		return batchError(batch, halves.writeHalves(ctx, batch))
	}
	return batchError(batch, errorsOf(result.Outcomes, o.takesBatches && len(batch) > 1))
}
