package delivery

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// chain is the `processors` of an input or an output. It runs them on the goroutine that sends a batch, one batch at a time.
type chain struct {
	processors []enginefix.Processor
	running    sync.Mutex
	// divided, if set, is made true before the parts of a batch are sent.
	divided *atomic.Bool
}

// run sends on what the processors make of a transaction.
func (c *chain) run(ctx context.Context, t enginefix.Transaction, send enginefix.Send) {
	c.running.Lock()
	defer c.running.Unlock()
	results, err := c.process(ctx, t.Messages)
	switch len(results) {
	case 0:
		t.Ack(err)
	case 1:
		send(ctx, enginefix.Transaction{Messages: results[0], Ack: t.Ack})
	default:
		if c.divided != nil {
			c.divided.Store(true)
		}
		acks := NewAckGroup(t.Ack)
		for _, result := range results {
			send(ctx, enginefix.Transaction{Messages: result, Ack: acks.Add()})
		}
		acks.Done(nil)
	}
}

func (c *chain) process(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	batches := []service.MessageBatch{batch}
	for _, processor := range c.processors {
		var next []service.MessageBatch
		for _, each := range batches {
			made, err := processor.Process(ctx, each)
			if err = cmp.Or(ctx.Err(), err); err != nil {
				recordFailureToRun(ctx, batch, err, "")
				return nil, err
			}
			next = append(next, made...)
		}
		batches = next
	}
	return batches, nil
}

func (c *chain) close() {
	for _, processor := range c.processors {
		_ = processor.Close(context.Background()) // A processor reports its own failure to close.
	}
}

// processedInput is an input with `processors`.
type processedInput struct {
	enginefix.Input
	chain *chain
}

func (in processedInput) Run(ctx context.Context, send enginefix.Send) {
	defer in.chain.close()
	in.Input.Run(ctx, func(ctx context.Context, t enginefix.Transaction) { in.chain.run(ctx, t, send) })
}

// processedOutput is an output with `processors`.
type processedOutput struct {
	enginefix.Output
	chain *chain
	write enginefix.Send // The output's own Write.
}

func (out processedOutput) Write(ctx context.Context, t enginefix.Transaction) {
	out.chain.run(ctx, t, out.write)
}

func (out processedOutput) Close() {
	out.chain.close()
	out.Output.Close()
}

// concurrent gives an output a goroutine of its own, so that its processors do not hold up the outputs beside it.
type concurrent struct {
	enginefix.Output
	incoming chan enginefix.Transaction
	closing  chan struct{}
}

func newConcurrent(output enginefix.Output) concurrent {
	return concurrent{output, make(chan enginefix.Transaction), make(chan struct{})}
}

func (c concurrent) Open(ctx context.Context) error {
	go func() {
		for {
			select {
			case t := <-c.incoming:
				c.Output.Write(ctx, t)
			case <-c.closing:
				return
			}
		}
	}()
	return c.Output.Open(ctx)
}

func (c concurrent) Write(ctx context.Context, t enginefix.Transaction) {
	handOver(ctx, t, c.incoming, c.closing)
}

func (c concurrent) Close() {
	close(c.closing)
	c.Output.Close()
}

// handOver is a Send to another goroutine, which may have closed.
func handOver(ctx context.Context, t enginefix.Transaction, to chan<- enginefix.Transaction, closed <-chan struct{}) {
	select {
	case to <- t:
	case <-closed:
		t.Ack(context.Canceled)
	case <-ctx.Done():
		t.Ack(ctx.Err())
	}
}
