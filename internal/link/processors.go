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

// process runs a batch after the earlier ones, without waiting. One goroutine makes all the calls.
func (p *processors) process(batch service.MessageBatch, done func(service.MessageBatch, error)) {
	turn, finished := p.idle, make(chan struct{})
	p.idle = finished
	go func() {
		defer close(finished)
		<-turn
		if len(batch) == 0 {
			done(nil, nil)
			return
		}
		results, err := service.ExecuteProcessors(p.ctx, p.chain, batch)
		done(slices.Concat(results...), errors.Join(err, p.ctx.Err()))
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
