package delivery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/redpanda-data/benthos/v4/public/service"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// reader runs one of our own inputs, with the logs, metrics and spans of the engine's reader. That one starts before its
// stream is whole, discards a batch that it has read when it is told to stop, and starts a goroutine for every batch.
type reader struct {
	input     service.BatchInput
	rules     Rules
	name      string // The input's type.
	resources *service.Resources
	stream    *stream

	connection atomic.Pointer[enginefix.Connection]
	hasRunOut  atomic.Bool
	stopped    context.Context
	stop       context.CancelFunc

	mutex   sync.Mutex
	reading bool // Whether the input has connected, and so can be drained.
}

func newReader(input service.BatchInput, resources *service.Resources, rules Rules) *reader {
	r := &reader{input: input, rules: rules, resources: resources, stream: streamOf(resources)}
	r.stopped, r.stop = context.WithCancel(context.Background())
	r.setConnection(false, nil)
	r.stream.giving.Add(1)
	return r
}

func (r *reader) setConnection(connected bool, err error) {
	place := plan.PlaceOf(r.resources)
	r.connection.Store(&enginefix.Connection{Label: place.Label, Path: place.Path, Connected: connected, Err: err})
}

func (r *reader) Connections() []*enginefix.Connection {
	return []*enginefix.Connection{r.connection.Load()}
}

// Stop lets an input that holds messages give them first.
func (r *reader) Stop() {
	if r.rules.Drain != nil {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if r.reading {
			r.rules.Drain()
			return
		}
	}
	r.stop()
}

func (r *reader) Run(ctx context.Context, send enginefix.Send) {
	defer context.AfterFunc(ctx, r.stop)()
	var pending sync.WaitGroup
	if r.connect() {
		r.resources.Logger().Infof("Input type %s is now active", r.name)
		r.read(ctx, send, &pending)
	}
	r.hasRunOut.Store(true)
	r.stream.giving.Done()
	pending.Wait()
	_ = r.input.Close(context.Background()) // An input reports its own failure to close.
	r.setConnection(false, nil)
}

func retryDelays() backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
}

// pause waits for the next of some delays, or until the reader is stopped.
func (r *reader) pause(delays backoff.BackOff) {
	select {
	case <-time.After(delays.NextBackOff()):
	case <-r.stopped.Done():
	}
}

// connect tries until it succeeds, and reports false if the input ends first.
func (r *reader) connect() bool {
	for delays := retryDelays(); ; r.pause(delays) {
		err := r.connectOnce()
		_, isFatal := errors.AsType[fatalError](err)
		switch {
		case isFatal:
			r.setConnection(false, err)
			r.stream.failWith(r.resources.Logger(), err)
			return false
		case err == nil:
			r.resources.Metrics().NewCounter("input_connection_up").Incr(1)
			r.setConnection(true, nil)
			return true
		case r.stopped.Err() != nil, errors.Is(err, service.ErrEndOfInput):
			return false
		default:
			r.setConnection(false, err)
			r.resources.Logger().Errorf("Failed to connect to %s: %v", r.name, err)
			r.resources.Metrics().NewCounter("input_connection_failed").Incr(1)
		}
	}
}

func (r *reader) connectOnce() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.reading = false; r.stopped.Err() != nil {
		return r.stopped.Err()
	}
	// A stop waits for an input that connects at once, and may take data as it does. A queue's broker may be slow to answer.
	mayBeSlow := r.rules.Drain == nil || r.rules.Redelivers
	if mayBeSlow {
		r.mutex.Unlock()
	}
	err := r.input.Connect(r.stopped)
	if mayBeSlow {
		r.mutex.Lock()
	}
	r.reading = err == nil
	return err
}

func (r *reader) read(ctx context.Context, send enginefix.Send, pending *sync.WaitGroup) {
	metrics, delays := r.resources.Metrics(), retryDelays()
	received, lost := metrics.NewCounter("input_received"), metrics.NewCounter("input_connection_lost")
	latency := metrics.NewTimer("input_latency_ns")
	metrics.NewCounter("input_connection_failed").Incr(0)
	for r.stopped.Err() == nil {
		batch, ack, err := r.input.ReadBatch(r.stopped)
		if err == nil {
			received.Incr(int64(len(batch)))
			began, spans := time.Now(), r.startSpans(batch)
			pending.Add(1)
			send(ctx, enginefix.Transaction{Messages: batch, Ack: func(err error) {
				defer pending.Done()
				latency.Timing(time.Since(began).Nanoseconds())
				for _, span := range spans {
					span.End()
				}
				if err := ack(context.Background(), err); err != nil {
					r.resources.Logger().Errorf("Failed to acknowledge message: %v", err)
				}
			}})
			continue
		}
		_, isFatal := errors.AsType[fatalError](err)
		switch {
		case isFatal:
			r.stream.failWith(r.resources.Logger(), err)
			return
		case r.stopped.Err() != nil, errors.Is(err, service.ErrEndOfInput):
			return
		case errors.Is(err, service.ErrNotConnected):
			lost.Incr(1)
			if r.setConnection(false, err); !r.connect() {
				return
			}
		default:
			r.resources.Logger().Errorf("Failed to read message: %v", err)
			r.pause(delays)
		}
	}
}

func (r *reader) startSpans(batch service.MessageBatch) (spans []trace.Span) {
	provider := r.resources.OtelTracer()
	if _, isOff := provider.(noop.TracerProvider); isOff {
		return nil
	}
	for _, message := range batch {
		ctx, span := provider.Tracer("benthos").Start(message.Context(), "input_"+r.name)
		enginefix.SetContext(ctx, message)
		spans = append(spans, span)
	}
	return spans
}
