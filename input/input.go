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
	"github.com/rp-connect-python/rp-connect-python/internal/replay"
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
	config   *worker.Config
	settings *component.Settings
	worker   *worker.Worker
	queue    queue
	heir     string
	replays  bool
	settler  *settler // Nil unless the source wants outcomes.
	part     *lifecycle.Part
	closing  chan struct{}
	started  bool
	stopped  atomic.Pointer[chan struct{}] // Closed once deliverTheRest has stopped the source, and nil if it does not.
	finish   atomic.Pointer[func(context.Context)]
}

func newInput(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
	settings, config, err := component.Parse(component.Input, conf, resources)
	if err != nil {
		return nil, err
	}
	in := &input{
		config:   config,
		settings: settings,
		heir:     heirOf(settings, resources.Label()),
		replays:  bool(settings.Replays),
		queue:    queue{batchSize: settings.BatchSize, batchTimeout: settings.BatchWait.Value(), loans: map[int64]*loan{}},
		closing:  make(chan struct{}),
	}
	config.Host.Emit, config.Host.End = in.emit, in.end
	if in.worker, err = worker.Start(lifecycle.StartContext(), config, 0); err != nil {
		return nil, err
	}
	if in.worker.Opened == true {
		in.settler = &settler{worker: in.worker}
	}
	in.part = lifecycle.Register(in.drain, in.close)
	return in, nil
}

// Connect starts the source, once the rest of its stream is there to take what it gives. The engine calls it only once.
func (in *input) Connect(ctx context.Context) error {
	if !lifecycle.AwaitStream(ctx, in.settings.Path) {
		return service.ErrEndOfInput
	}
	if _, signalled := lifecycle.Signalled(); signalled { // Too late to be drained.
		return nil
	}
	in.queue.inherit(claimLeftovers(in.heir)) // No sooner, or a stream that fails to start would take the leftovers.
	in.started = true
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
	next := in.queue.put(descriptions)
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
	lent, err := in.queue.take(ctx)
	if err != nil {
		return nil, nil, err
	}
	batch, err := frame.NewBatch(lent.messages)
	if err != nil {
		in.queue.settle(lent)
		component.RecordFailure(in.config, err)
		return nil, nil, err
	}
	count, index := len(batch), (*service.Indexer)(nil)
	if count > 1 {
		index = batch.Index()
	}
	return batch, func(_ context.Context, err error) error {
		var texts []any
		if err != nil {
			if texts = rejections(err, index, count); in.replays {
				in.queue.replay(lent, texts)
				return nil
			}
		}
		if in.settler != nil && lent.first >= 0 {
			in.settler.add(lent, texts)
		}
		in.queue.settle(lent)
		return nil
	}, nil
}

// rejections returns, for each message of a rejected batch, the text of its rejection or nil.
func rejections(err error, index *service.Indexer, count int) []any {
	texts := make([]any, count)
	for i, failure := range replay.Failures(err, index, count) {
		if failure != nil {
			texts[i] = failure.Error()
		}
	}
	return texts
}

// drain stops the source, and waits until all that it gave is delivered.
func (in *input) drain(ctx context.Context) {
	in.queue.flush()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_, _ = in.worker.Ask(context.Background(), "stop") // With ctx, its end would kill a child before `close`.
	}()
	select {
	case <-stopped:
		in.queue.awaitEmpty(ctx)
	case <-in.closing:
	case <-ctx.Done():
	}
}

// CanFinish implements replay.Finisher.
func (in *input) CanFinish(finish func(context.Context)) { in.finish.Store(&finish) }

// deliverTheRest does for a stream that is deleted or updated what drain does for a signal.
func (in *input) deliverTheRest() {
	finish := in.finish.Load()
	if _, signalled := lifecycle.Signalled(); signalled || finish == nil || !in.started || !lifecycle.IsReadWhileClosing(in.settings.Path) {
		return
	}
	in.queue.beginLastRound()
	stopped := make(chan struct{})
	in.stopped.Store(&stopped)
	go func() {
		defer close(stopped)
		_, _ = in.worker.Ask(context.Background(), "stop")
		in.queue.end()
	}()
	ctx, cancel := context.WithTimeout(context.Background(), lifecycle.DrainTime())
	defer cancel()
	(*finish)(ctx)
}

func (in *input) Close(context.Context) error {
	in.deliverTheRest()
	in.part.Close()
	return nil
}

func (in *input) close(ctx context.Context) {
	close(in.closing)
	in.queue.close()
	if stopped := in.stopped.Load(); stopped != nil {
		select {
		case <-*stopped:
		case <-ctx.Done():
		}
	}
	if in.settler != nil {
		in.settler.wait(ctx)
		if !in.replays {
			_, _ = in.worker.Ask(ctx, "reject_the_rest") // Close meets the same failure.
		}
	}
	component.RecordFailure(in.config, in.worker.Close(ctx))
	undelivered, anyRejected := in.queue.takeUndelivered()
	if len(undelivered) == 0 {
		return
	}
	err := fmt.Errorf("%d messages that the source gave were not delivered", len(undelivered))
	switch _, signalled := lifecycle.Signalled(); {
	case signalled:
		component.RecordFailure(in.config, err)
	case in.settler == nil && lifecycle.IsReloadable(in.settings.Path):
		keepLeftovers(in.heir, in.settings.Stream != "", undelivered, func() {
			if in.settings.Stream == "" {
				component.RecordFailure(in.config, err)
			} else {
				in.config.Host.Resources.Logger().Warnf("The stream was deleted or given another source: %v", err)
			}
		})
	case in.settler == nil && anyRejected:
		component.RecordFailure(in.config, err)
	default: // The source knows that they were not acknowledged, or a parent like `read_until` wants no more.
		in.config.Host.Resources.Logger().Warnf("%v", err)
	}
}
