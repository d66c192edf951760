package worker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/live"
)

// Larger frames gain no speed, and cost memory and cache misses.
const (
	frameMessages = 512
	frameBytes    = 1 << 20
)

// Pool is the workers of a processor or an output.
type Pool struct {
	Facts
	config   *Config
	slots    []*slot
	isAsync  bool
	isOutput bool
	// idle has a token for each slot that is free. It is nil if workers queue or overlap frames for themselves.
	idle chan struct{}
}

// Open starts the workers, side by side. An output's also run `connect`.
func Open(ctx context.Context, config *Config) (*Pool, error) {
	p := &Pool{config: config, slots: make([]*slot, config.Workers), isOutput: config.Spec["kind"] == "output"}
	errs := make([]error, config.Workers)
	var starting sync.WaitGroup
	for i := range p.slots {
		p.slots[i] = &slot{pool: p, index: i}
		starting.Go(func() {
			var worker *Worker
			worker, errs[i] = Start(ctx, config, i)
			p.slots[i].worker.Store(worker)
			if errs[i] == nil {
				errs[i] = p.slots[i].connect(ctx)
			}
		})
	}
	starting.Wait()
	if err := cmp.Or(errs...); err != nil { // Workers mostly fail alike.
		_ = p.Close(ctx)
		return nil, err
	}
	worker := p.slots[0].worker.Load()
	p.Facts, p.isAsync = factsFrom(worker.Opened), worker.frames != nil
	if !p.isAsync && (len(p.slots) > 1 || config.Mode == Process) {
		p.idle = make(chan struct{}, len(p.slots))
		for range p.slots {
			p.idle <- struct{}{}
		}
	}
	return p, nil
}

// IsAsync reports whether the code awaits, so that a worker has many messages in flight.
func (p *Pool) IsAsync() bool { return p.isAsync }

// Result is what the code made of a batch.
type Result struct {
	// Outcomes has one for each message: nil to drop it, a string for an error, a description (see frame.Apply), or
	// a []any of descriptions to fan it out. It is nil if the code made Rows.
	//
	// In an output, each is nil or a *Rejection, and the slice may be nil if every message was written.
	Outcomes []any
	// Rows describes new messages, which replace the whole batch.
	Rows []any
}

// Run shares a batch among the workers, and fails only if ctx ends.
func (p *Pool) Run(ctx context.Context, batch service.MessageBatch) (Result, error) {
	if p.config.MakesLiveObjects {
		defer live.Relieve()
	}
	if len(batch) == 1 || p.config.Batch {
		return p.runFrame(ctx, batch)
	}
	bounds := p.split(batch)
	outcomes := make([]any, len(batch))
	var next atomic.Int64
	runFrames := func() {
		for i := int(next.Add(1)); i < len(bounds) && ctx.Err() == nil; i = int(next.Add(1)) {
			result, _ := p.runFrame(ctx, batch[bounds[i-1]:bounds[i]])
			copy(outcomes[bounds[i-1]:], result.Outcomes)
		}
	}
	var others sync.WaitGroup
	for range min(len(p.slots), len(bounds)-1) - 1 {
		others.Go(runFrames)
	}
	runFrames()
	others.Wait()
	return Result{Outcomes: outcomes}, ctx.Err()
}

// split returns the bounds of a batch's frames, from 0 to its length: at least one frame for each worker.
func (p *Pool) split(batch service.MessageBatch) []int {
	count, maxBytes := len(p.slots), frameBytes
	if p.isAsync {
		maxBytes *= 64 // A frame's last messages leave most of `concurrency` unused, so frames should be few.
	} else if p.isOutput { // It has one batch at a time, so nothing hides a frame's wake-ups.
		count = max(count, (len(batch)-1)/(4*frameMessages)+1)
	} else {
		count = max(count, (len(batch)+frameMessages-1)/frameMessages)
	}
	count = min(count, len(batch))
	bounds := make([]int, 1, count+1)
	for part := 1; part <= count; part++ {
		size, end := 0, len(batch)*part/count
		for i := bounds[len(bounds)-1]; i < end; i++ {
			if size >= maxBytes {
				bounds, size = append(bounds, i), 0
			}
			if batch[i].HasBytes() {
				content, _ := batch[i].AsBytes()
				size += len(content)
			}
		}
		bounds = append(bounds, end)
	}
	return bounds
}

func (p *Pool) runFrame(ctx context.Context, batch service.MessageBatch) (Result, error) {
	s, err := p.take(ctx)
	if err != nil {
		return Result{}, err
	}
	result, err := s.result(ctx, batch)
	if p.connects && err == nil {
		err = s.retryDisconnected(ctx, batch, result.Outcomes)
	}
	p.giveBack(s)
	return result, err
}

// result runs a frame once and reads the reply. It fails only if ctx ends.
func (s *slot) result(ctx context.Context, batch service.MessageBatch) (Result, error) {
	p := s.pool
	reply, err := s.run(ctx, batch)
	if outcomes, ok := reply.([]any); ok && len(outcomes) == len(batch) {
		if p.isOutput {
			readRejections(outcomes)
		}
		return Result{Outcomes: outcomes}, nil
	}
	if rows, ok := reply.(frame.Tuple); ok && p.config.Batch {
		return Result{Rows: frame.Item[[]any](rows, 0)}, nil
	}
	outcomes, err := p.allFailed(ctx, batch, err)
	return Result{Outcomes: outcomes}, err
}

// allFailed returns the outcomes of a frame that got no proper reply, unless that is because ctx ended.
func (p *Pool) allFailed(ctx context.Context, batch service.MessageBatch, err error) ([]any, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return slices.Repeat([]any{p.failure(err)}, len(batch)), nil
}

// take returns the first of the least busy slots, so that a light load leaves the others asleep.
func (p *Pool) take(ctx context.Context) (*slot, error) {
	if p.idle != nil {
		p.slots[0].awaitIfQuick()
		if err := receive(ctx, p.idle); err != nil {
			return nil, err
		}
	}
	for {
		leastBusy, least := p.slots[0], p.slots[0].inFlight.Load()
		for _, s := range p.slots[1:] {
			if load := s.inFlight.Load(); load < least {
				leastBusy, least = s, load
			}
		}
		if (least == 0 || p.idle == nil) && leastBusy.inFlight.CompareAndSwap(least, least+1) {
			return leastBusy, nil
		}
	}
}

func (p *Pool) giveBack(s *slot) {
	s.inFlight.Add(-1)
	if p.idle != nil {
		p.idle <- struct{}{}
	}
}

// Close closes the workers, side by side.
func (p *Pool) Close(ctx context.Context) error {
	errs := make([]error, len(p.slots))
	var closing sync.WaitGroup
	for i, s := range p.slots {
		if worker := s.worker.Load(); worker != nil {
			closing.Go(func() {
				if err := worker.Close(ctx); !worker.diedInConnect.Load() {
					errs[i] = err
				}
			})
		}
	}
	closing.Wait()
	return cmp.Or(errs...)
}
