// Symptom: a plugin cannot wrap one of the engine's inputs or buffers, see it being told to stop, or abandon it.
// Engine: internal/component/input/interface.go and async_reader.go, internal/component/buffer/interface.go.
// Test: tests/streams/test_shutdown.py.

package enginefix

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Input is a source of transactions: one of the engine's inputs or buffers, or ours in its place.
type Input interface {
	// Run sends transactions, and returns once the input has closed. Ending ctx abandons the input.
	Run(ctx context.Context, send Send)
	// Stop asks the input to end once its transactions have their outcomes. It does not wait.
	Stop()
	Connections() []*Connection
}

// closer is the part of the engine's interfaces that names no internal type.
type closer interface {
	TriggerCloseNow()
	WaitForClose(context.Context) error
}

// InputOf returns an input that a config field made.
func InputOf(owned *service.OwnedInput) Input { return inputOf(fieldOf(owned, "i").Interface()) }

func inputOf(component any) Input {
	if ours, ok := component.(interface{ wrapped() Input }); ok {
		return ours.wrapped() // It has not started, so the two need no channel between them.
	}
	return &engineInput{component.(stoppable)}
}

type stoppable interface {
	closer
	TriggerStopConsuming()
}

// engineInput is one of the engine's inputs or buffers.
type engineInput struct{ component stoppable }

func (e *engineInput) Run(ctx context.Context, send Send) {
	defer context.AfterFunc(ctx, e.component.TriggerCloseNow)()
	for t := range internalTypes.transactionsOf(e.component) {
		send(ctx, t.public(ctx))
	}
	_ = e.component.WaitForClose(context.Background())
}

func (e *engineInput) Stop() { e.component.TriggerStopConsuming() }

func (e *engineInput) Connections() []*Connection { return internalTypes.connectionsOf(e.component) }

// AsPlugin returns what a plugin's constructor gives for the engine to use an Input as it is.
func AsPlugin(input Input) service.BatchInput {
	return internalTypes.inputPlugin(internalTypes.asInput(input))
}

// HasRunOut reports whether one of the engine's inputs has read its last message, and only waits for outcomes. It can
// tell for those that have `auto_replay_nacks`.
func HasRunOut(input Input) bool {
	engine, found := input.(*engineInput)
	if !found {
		return false
	}
	reader, found := optionalField(reflect.ValueOf(engine.component), "reader")
	for ; found; reader, found = optionalField(reader, "r") {
		if closed, has := optionalField(reader, "inputClosed"); has && atomic.LoadInt32(closed.Addr().Interface().(*int32)) != 0 {
			return true
		}
	}
	return false
}

// inputAdapter runs an Input for the engine, from the first time that the engine uses it.
type inputAdapter struct {
	input   Input
	start   func()
	abandon context.CancelFunc
	channel chan transaction
	closed  chan struct{}
}

func newInputAdapter(input Input) *inputAdapter {
	ctx, abandon := context.WithCancel(context.Background())
	a := &inputAdapter{input: input, abandon: abandon, channel: make(chan transaction), closed: make(chan struct{})}
	a.start = sync.OnceFunc(func() { go a.run(ctx) })
	return a
}

func (a *inputAdapter) run(ctx context.Context) {
	var sending sync.RWMutex // An abandoned input may return while one of its goroutines is still sending.
	ended := false
	a.input.Run(ctx, func(ctx context.Context, t Transaction) {
		sending.RLock()
		defer sending.RUnlock()
		if ended {
			t.Ack(context.Canceled)
		} else {
			sendTo(ctx, a.channel, t)
		}
	})
	sending.Lock()
	defer sending.Unlock()
	ended = true
	close(a.channel)
	close(a.closed)
}

func (a *inputAdapter) wrapped() Input { return a.input }

func (a *inputAdapter) TriggerStopConsuming() {
	a.input.Stop()
	a.start()
}

func (a *inputAdapter) TriggerCloseNow() {
	a.abandon()
	a.start()
}

func (a *inputAdapter) WaitForClose(ctx context.Context) error { return await(ctx, a.closed) }

func await(ctx context.Context, closed <-chan struct{}) error {
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
