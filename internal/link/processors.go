package link

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type processors struct {
	chain  []*service.OwnedProcessor
	ctx    context.Context
	cancel context.CancelFunc
	idle   chan struct{} // closed once the latest batch is done
}

func newProcessors(chain []*service.OwnedProcessor) *processors {
	ctx, cancel := context.WithCancel(context.Background())
	idle := make(chan struct{})
	close(idle)
	return &processors{chain: chain, ctx: ctx, cancel: cancel, idle: idle}
}

// process runs batches after the earlier ones, without waiting, and gives what each became. One goroutine makes all
// the calls.
func (p *processors) process(batches []service.MessageBatch, done func([]service.MessageBatch, error)) {
	turn, finished := p.idle, make(chan struct{})
	p.idle = finished
	go func() {
		defer close(finished)
		<-turn
		results := make([]service.MessageBatch, len(batches))
		for i, batch := range batches {
			made, err := service.ExecuteProcessors(p.ctx, p.chain, batch)
			if err = errors.Join(err, p.ctx.Err()); err != nil {
				done(nil, err)
				return
			}
			results[i] = slices.Concat(made...)
		}
		done(results, nil)
	}()
}

func (p *processors) connectionError() error { return nil }

func (p *processors) ready() error { return nil }

func (p *processors) close(ctx context.Context, grace time.Duration) error {
	select {
	case <-p.idle:
	case <-time.After(grace):
	}
	p.cancel()
	var errs []error
	for _, processor := range p.chain {
		errs = append(errs, processor.Close(ctx))
	}
	return errors.Join(errs...)
}
