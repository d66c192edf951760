// Package input registers the `python` input.
package input

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/component"
	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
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
	config   *worker.Config
	settings *component.Settings
	worker   *worker.Worker
	queue    *queue
	heir     string
	settler  *settler // Nil unless the source wants outcomes.
	part     *lifecycle.Part
	closing  chan struct{}
	stopping sync.WaitGroup
	// These say whether any message was left undelivered after a rejection, or withheld after a failure.
	anyRejected, anyWithheld atomic.Bool
}

func newInput(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
	settings, config, err := component.Parse(component.Input, conf, resources)
	if err != nil {
		return nil, err
	}
	in := &input{
		config:   config,
		settings: settings,
		heir:     heirOf(settings),
		queue:    newQueue(settings.BatchSize, settings.BatchWait.Value()),
		closing:  make(chan struct{}),
	}
	config.Host.Emit, config.Host.End = in.emit, in.end
	if in.worker, err = worker.Start(lifecycle.StartContext(), config, 0); err != nil {
		return nil, err
	}
	if in.worker.Opened == true {
		in.settler = &settler{worker: in.worker}
	}
	in.part = lifecycle.Register(in.close)
	rules := delivery.Rules{Replay: bool(settings.Replays), KeepsUndelivered: true, Drain: in.drain}
	return delivery.Adopt(in, resources, rules), nil
}

// Connect starts the source. It is called only once, when the rest of the stream is there to take what that gives.
func (in *input) Connect(context.Context) error {
	in.queue.inherit(claimLeftovers(in.heir)) // No sooner, or a stream that fails to start would take the leftovers.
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
	in.queue.end()
}

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	first, descriptions, err := in.queue.take(ctx)
	if err != nil {
		return nil, nil, err
	}
	batch, err := frame.NewBatch(descriptions)
	if err != nil {
		return nil, nil, delivery.Fatal(err)
	}
	return batch, func(_ context.Context, err error) error {
		in.settle(first, descriptions, delivery.Outcomes(err, len(descriptions)))
		return nil
	}, nil
}

// settle takes the outcomes of a batch, which are nil if all of it was delivered.
func (in *input) settle(first int64, descriptions []any, outcomes []delivery.Outcome) {
	var undelivered []any
	for i, outcome := range outcomes {
		switch outcome.Fate {
		case delivery.Withheld:
			in.anyWithheld.Store(true)
		case delivery.Undelivered:
			in.anyRejected.CompareAndSwap(false, outcome.Cause != nil)
		default:
			continue
		}
		undelivered = append(undelivered, descriptions[i])
	}
	if in.settler != nil && first >= 0 {
		in.settler.add(first, len(descriptions), outcomes)
	}
	in.queue.settle(first, undelivered)
}

// drain stops the source. The input ends once all that it gave has been read.
func (in *input) drain() {
	in.queue.flush()
	in.stopping.Go(func() {
		_, _ = in.worker.Ask(context.Background(), "stop") // The end of a context would kill a child before `close`.
		in.queue.end()
	})
}

func (in *input) Close(context.Context) error {
	in.part.Close()
	return nil
}

func (in *input) close(ctx context.Context) {
	close(in.closing)
	in.queue.close()
	stopped := make(chan struct{})
	go func() {
		in.stopping.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-ctx.Done():
	}
	if in.settler != nil {
		in.settler.wait(ctx)
		if !bool(in.settings.Replays) && (!in.anyWithheld.Load() || in.settings.Place.IsInside("read_until")) {
			_, _ = in.worker.Ask(ctx, "reject_the_rest") // Close meets the same failure.
		}
	}
	component.RecordFailure(in.config, in.worker.Close(ctx))
	if undelivered := in.queue.takeUndelivered(); len(undelivered) > 0 {
		in.handOn(undelivered)
	}
}

// handOn keeps undelivered messages for the input that may replace this one, or reports them.
func (in *input) handOn(undelivered []any) {
	err := fmt.Errorf("%d messages that the source gave were not delivered", len(undelivered))
	place := in.settings.Place
	switch {
	case lifecycle.Signalled():
		component.RecordFailure(in.config, err)
	case in.settler == nil && lifecycle.CanReload() && !place.IsInside("read_until"):
		keepLeftovers(in.heir, place.Stream != "", undelivered, func() {
			if place.Stream == "" {
				component.RecordFailure(in.config, err)
			} else {
				in.config.Host.Resources.Logger().Warnf("The stream was deleted or given another source: %v", err)
			}
		})
	case in.settler == nil && in.anyRejected.Load():
		component.RecordFailure(in.config, err)
	default: // The source knows that they were not acknowledged, or a parent like `read_until` wants no more.
		in.config.Host.Resources.Logger().Warnf("%v", err)
	}
}
