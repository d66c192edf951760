// Package input registers the `python` input.
package input

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/component"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/live"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

func init() {
	spec := component.Spec(component.Input).
		Summary("Reads messages from Python.").
		Description("Each message is delivered at least once. A source with `ack(item)` or `nack(item, error)` is told each "+
			"final outcome. If an iterator raises, what it gave is delivered, and `run` exits non-zero.").
		Example("A generator", "Makes a message of each item.", `
input:
  python:
    script: |
      def read():
          for n in range(3):
              yield {"n": n}
`)
	service.MustRegisterBatchInput("python", spec, newInput)
}

type input struct {
	config  *worker.Config
	path    []string
	replays bool
	worker  *worker.Worker
	queue   queue
	settler *settler // Nil unless the source wants outcomes.
	part    *lifecycle.Part

	undelivered atomic.Int64
	delivered   chan struct{} // Has a token after undelivered falls to 0.
	closing     chan struct{}
}

func newInput(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
	settings, config, err := component.Parse(component.Input, conf, resources)
	if err != nil {
		return nil, err
	}
	in := &input{
		config:    config,
		path:      settings.Path,
		queue:     queue{batchSize: settings.BatchSize, batchTimeout: settings.BatchWait.Value()},
		delivered: make(chan struct{}, 1),
		closing:   make(chan struct{}),
	}
	if in.replays, err = conf.FieldBool(service.AutoRetryNacksToggleFieldName); err != nil {
		return nil, err
	}
	config.Host.Emit, config.Host.End = in.emit, in.end
	if in.worker, err = worker.Start(context.Background(), config, 0); err != nil {
		return nil, err
	}
	if in.worker.Opened == true {
		in.settler = &settler{worker: in.worker}
	}
	in.part = lifecycle.Register(in.drain, in.close)
	return service.AutoRetryNacksBatchedToggled(conf, in)
}

// Connect starts the source, once the rest of its stream is there to take what it gives. The engine calls it only once.
func (in *input) Connect(ctx context.Context) error {
	if !lifecycle.AwaitStream(ctx, in.path) {
		return service.ErrEndOfInput
	}
	if _, signalled := lifecycle.Signalled(); signalled { // Too late to be drained.
		return nil
	}
	if _, err := in.worker.Ask(context.Background(), "start"); err != nil {
		in.end(err.Error())
	} else if in.worker.Died() != nil {
		go in.watchChild()
	}
	return nil
}

// watchChild ends the input if its process dies. A new one would read the source again from its start.
func (in *input) watchChild() {
	<-in.worker.Died()
	select {
	case <-in.closing:
	default:
		_, death := in.worker.Ask(context.Background(), "stop") // The error says how it died.
		in.end(death.Error())
	}
}

func (in *input) emit(descriptions []any) (int, error) {
	messages, err := frame.NewBatch(descriptions)
	if err != nil {
		return 0, err
	}
	in.undelivered.Add(int64(len(messages)))
	next := in.queue.put(messages)
	if in.config.MakesLiveObjects {
		live.Relieve()
	}
	return next, nil
}

func (in *input) end(failure string) {
	if failure != "" {
		component.RecordFailure(in.config, errors.New("the source failed, so the input ends early: "+failure))
	}
	// A source that a signal stopped has not run out: a `sequence` must not go on to its next input.
	if _, signalled := lifecycle.Signalled(); signalled {
		in.queue.flush()
	} else {
		in.queue.end()
	}
}

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	batch, first, err := in.queue.take(ctx)
	if err != nil {
		return nil, nil, err
	}
	count, settle := int64(len(batch)), func(error) {}
	if in.settler != nil {
		settle = in.settler.track(batch, first)
	}
	return batch, func(_ context.Context, err error) error {
		settle(err)
		if in.undelivered.Add(-count) == 0 {
			select {
			case in.delivered <- struct{}{}:
			default:
			}
		}
		return nil
	}, nil
}

// drain stops the source, and waits until all that it gave is delivered.
func (in *input) drain(ctx context.Context) {
	in.queue.flush()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_, _ = in.worker.Ask(context.Background(), "stop") // With ctx, its end would kill a child before `close`.
	}()
	for stopping := stopped; stopping != nil || in.undelivered.Load() > 0; {
		select {
		case <-stopping:
			stopping = nil
		case <-in.delivered:
		case <-in.closing:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (in *input) Close(context.Context) error {
	in.part.Close()
	return nil
}

func (in *input) close(ctx context.Context) {
	close(in.closing)
	in.queue.close()
	if in.settler != nil {
		in.settler.wait(ctx)
		if !in.replays {
			_, _ = in.worker.Ask(ctx, "reject_the_rest") // Close meets the same failure.
		}
	}
	component.RecordFailure(in.config, in.worker.Close(ctx))
	if count := in.undelivered.Load(); count > 0 {
		err := fmt.Errorf("%d messages that the source gave were not delivered", count)
		if _, signalled := lifecycle.Signalled(); signalled {
			component.RecordFailure(in.config, err)
		} else { // The config asked for the end: a reload, `read_until`, or a stream's deletion.
			in.config.Host.Resources.Logger().Warnf("%v", err)
		}
	}
}
