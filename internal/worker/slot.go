package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sync/singleflight"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/live"
)

// maxKeptFrame is the largest frame whose memory is used again.
const maxKeptFrame = 16 << 20

var writers = sync.Pool{New: func() any { return new(frame.Writer) }}

// slot is a place in a pool. If its child process dies, a new one takes the place.
type slot struct {
	pool     *Pool
	index    int
	worker   atomic.Pointer[Worker]
	inFlight atomic.Int64
	// Frames share this. One that is being rerun has it alone, so that a death has only one suspect.
	alone        sync.RWMutex
	reconnecting singleflight.Group
}

// run returns Python's reply to a frame of messages: see Pool.Run.
func (s *slot) run(ctx context.Context, batch service.MessageBatch) (any, error) {
	config := s.pool.config
	if config.Mode != Process {
		return s.send(ctx, batch)
	}
	if err := s.ensureAlive(ctx); err != nil {
		return nil, err
	}
	s.alone.RLock()
	reply, err := s.send(ctx, batch)
	s.alone.RUnlock()
	death := (*deathError)(nil)
	if !errors.As(err, &death) {
		return reply, err
	}

	s.alone.Lock()
	defer s.alone.Unlock()
	if isOneCall := config.Batch || len(batch) == 1; isOneCall {
		// Any other death may have come before this frame did.
		if death.timedOut && !s.pool.isAsync {
			return nil, errors.Join(err, s.replaceIfDead(ctx))
		}
		return s.rerun(ctx, batch)
	}
	outcomes := make([]any, len(batch))
	for i := range batch {
		reply, err := s.rerun(ctx, batch[i:i+1])
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if one, _ := reply.([]any); len(one) == 1 {
			outcomes[i] = one[0]
		} else {
			outcomes[i] = s.pool.failure(err)
		}
	}
	return outcomes, nil
}

func (s *slot) rerun(ctx context.Context, batch service.MessageBatch) (any, error) {
	if err := s.replaceIfDead(ctx); err != nil {
		return nil, err
	}
	reply, err := s.send(ctx, batch)
	if err != nil {
		// Now, so that no other frame meets a dead child and has its side effects repeated.
		return nil, errors.Join(err, s.replaceIfDead(ctx))
	}
	return reply, nil
}

func (s *slot) isDead() bool {
	select {
	case <-s.worker.Load().Died():
		return true
	default:
		return false
	}
}

// ensureAlive replaces a child that died through no fault of the next frame's: while idle, or whose replacement would
// not start.
func (s *slot) ensureAlive(ctx context.Context) error {
	if !s.isDead() {
		return nil
	}
	s.alone.Lock()
	defer s.alone.Unlock()
	return s.replaceIfDead(ctx)
}

// replaceIfDead needs the slot alone.
func (s *slot) replaceIfDead(ctx context.Context) error {
	if !s.isDead() {
		return nil
	}
	old, config := s.worker.Load(), s.pool.config
	config.Host.log("error", fmt.Sprintf("Starting a new worker: %v", old.backend.(*child).death()))
	replacement, err := Start(ctx, config, s.index)
	if err != nil {
		return &Rejection{Disconnected, "cannot replace the Python process: " + err.Error()}
	}
	s.worker.Store(replacement)
	_ = old.Close(ctx) // It can only say again that the child is dead.
	// The new child stays even if it cannot connect, so that `init` does not run again for each try.
	return s.connect(ctx)
}

// send runs the code on a frame of messages. With followers, see Pool.RunChain.
func (s *slot) send(ctx context.Context, batch service.MessageBatch, followers ...*Pool) (any, error) {
	worker, needs := s.worker.Load(), s.pool.needs
	needs.Live = s.pool.config.Mode == Global && live.InUse.Load()
	defer runtime.KeepAlive(batch) // And so its live objects.

	writer := writers.Get().(*frame.Writer)
	writer.Reset()
	writer.Begin()
	writer.String("run")
	writer.Int(worker.id)
	writer.Batch(batch, needs)
	for _, follower := range followers {
		writer.Int(follower.slots[0].worker.Load().id)
	}
	writer.EndTuple()
	request := writer.Finish()
	if len(request) > frame.MaxSize {
		return nil, fmt.Errorf("%d bytes is too much for one call to Python: the limit is 2 GiB", len(request))
	}

	reply, err := s.call(ctx, worker, request, len(batch))
	if err == nil && cap(request) <= maxKeptFrame {
		writers.Put(writer)
	}
	return decodeReply(reply, err)
}

func (s *slot) call(ctx context.Context, worker *Worker, request []byte, count int) ([]byte, error) {
	if worker.frames != nil {
		return worker.frames.call(ctx, request)
	}
	config := s.pool.config
	if config.Mode != Process || config.Timeout == 0 {
		return worker.backend.call(ctx, request)
	}
	// A child ends itself when a message runs out of time. This is for code that has taken its alarm signal.
	if config.Batch {
		count = 1
	}
	limited, cancel := context.WithTimeout(ctx, frameTimeLimit(config.Timeout, count))
	defer cancel()
	reply, err := worker.backend.call(limited, request)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		<-worker.Died()
		err = &deathError{timedOut: true}
	}
	return reply, err
}

// frameTimeLimit gives each call its timeout, and the frame a second more. A timeout of years must not overflow.
func frameTimeLimit(timeout time.Duration, calls int) time.Duration {
	return time.Duration(calls)*min(timeout, (math.MaxInt64-time.Second)/time.Duration(calls)) + time.Second
}

// awaitIfQuick gives a child that is about to be free a moment to be so.
func (s *slot) awaitIfQuick() {
	if process, ok := s.worker.Load().backend.(*child); ok && s.inFlight.Load() > 0 && process.isQuick() {
		process.replies.until(spinLimit, func() bool { return s.inFlight.Load() == 0 }, runtime.Gosched)
	}
}
