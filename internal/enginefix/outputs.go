// Symptom: a plugin cannot wrap one of the engine's outputs, stand between it and its `batching`, or abandon it.
// Engine: internal/component/output/interface.go, async_writer.go and batcher/batcher.go.
// Test: tests/delivery/test_on_error.py.

package enginefix

import (
	"context"
	"reflect"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Output is a receiver of transactions: one of the engine's outputs, or ours in its place.
type Output interface {
	// Open starts the output. Ending ctx abandons it, and it may then leave transactions without an outcome.
	Open(ctx context.Context) error
	// Write is a Send.
	Write(ctx context.Context, t Transaction)
	// Close is called once every transaction has its outcome, or the output is abandoned. It waits for the output's end.
	Close()
	Connections() []*Connection
}

// OutputOf returns an output that a config field made.
func OutputOf(owned *service.OwnedOutput) Output { return outputOf(fieldOf(owned, "o").Interface()) }

func outputOf(component any) Output {
	if ours, ok := component.(interface{ wrapped() Output }); ok {
		return ours.wrapped() // It has not started, so the two need no channel between them.
	}
	return &engineOutput{component: component.(closer), channel: make(chan transaction)}
}

// engineOutput is one of the engine's outputs.
type engineOutput struct {
	component closer
	channel   chan transaction
	writing   sync.RWMutex // Close may come during a Write if the output is abandoned.
	closed    bool
}

func (e *engineOutput) Open(ctx context.Context) error {
	context.AfterFunc(ctx, e.component.TriggerCloseNow)
	return internalTypes.consume(e.component, e.channel)
}

func (e *engineOutput) Write(ctx context.Context, t Transaction) {
	e.writing.RLock()
	defer e.writing.RUnlock()
	if e.closed {
		t.Ack(context.Canceled)
	} else {
		sendTo(ctx, e.channel, t)
	}
}

func (e *engineOutput) Close() {
	e.writing.Lock()
	e.closed = true
	close(e.channel)
	e.writing.Unlock()
	e.component.TriggerCloseNow() // Nothing is left to write, and an output that cannot connect would try for ever.
	_ = e.component.WaitForClose(context.Background())
}

func (e *engineOutput) Connections() []*Connection { return internalTypes.connectionsOf(e.component) }

// WithoutBatching parts one of the engine's outputs from its `batching`, which is nil if it has none.
func WithoutBatching(output Output) (Output, *service.Batcher) {
	if engine, ok := output.(*engineOutput); ok {
		if policy, found := optionalField(reflect.ValueOf(engine.component), "batcher"); found {
			batcher := new(service.Batcher)
			fieldOf(batcher, "p").Set(policy)
			return outputOf(fieldOf(engine.component, "child").Interface()), batcher
		}
	}
	return output, nil
}

// OutputPlugin returns the service.BatchOutput inside one of the engine's outputs, or nil if it has none.
func OutputPlugin(output Output) any {
	if engine, ok := output.(*engineOutput); ok {
		if writer, found := optionalField(reflect.ValueOf(engine.component), "writer"); found {
			if plugin, found := optionalField(writer, "w"); found {
				return plugin.Interface()
			}
		}
	}
	return nil
}

// outputAdapter runs an Output for the engine.
type outputAdapter struct {
	output  Output
	ctx     context.Context
	abandon context.CancelFunc
	closed  chan struct{}
}

func newOutputAdapter(output Output) *outputAdapter {
	ctx, abandon := context.WithCancel(context.Background())
	return &outputAdapter{output: output, ctx: ctx, abandon: abandon, closed: make(chan struct{})}
}

func (a *outputAdapter) consume(channel <-chan transaction) error {
	if err := a.output.Open(a.ctx); err != nil {
		return err
	}
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		a.write(channel)
	}()
	go func() {
		_ = await(a.ctx, finished)
		a.output.Close()
		close(a.closed)
	}()
	return nil
}

// write returns once the channel is closed and each transaction has its outcome. It goes on reading when the output is
// abandoned, since the sender may be waiting for an outcome before it can close.
func (a *outputAdapter) write(channel <-chan transaction) {
	var pending sync.WaitGroup
	for received := range channel {
		t := received.public(a.ctx)
		pending.Add(1)
		a.output.Write(a.ctx, Transaction{t.Messages, func(err error) {
			t.Ack(err)
			pending.Done()
		}})
	}
	if a.ctx.Err() == nil {
		pending.Wait()
	}
}

func (a *outputAdapter) wrapped() Output { return a.output }

func (a *outputAdapter) TriggerCloseNow() { a.abandon() }

func (a *outputAdapter) WaitForClose(ctx context.Context) error { return await(ctx, a.closed) }
