package worker

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// spinLimit is about what it costs to put a thread to sleep and wake it.
const spinLimit = 60 * time.Microsecond

// untimedTurns covers most waits, for which reading the clock would be much of the cost.
const untimedTurns = 4

var (
	epoch       = time.Now()
	hasSpareCPU = runtime.GOMAXPROCS(0) > 1
)

func clock() time.Duration { return time.Since(epoch) }

// spinner waits without sleeping, but only while waits have been short. In batches of one, waking a thread would
// take longer than the message does. At a gentle rate, spinning would only waste a core.
type spinner struct{ shortWaits atomic.Int32 }

// observe records how long a wait had to be.
func (s *spinner) observe(wait time.Duration) {
	count := s.shortWaits.Load()
	if wait < spinLimit && count < 4 {
		s.shortWaits.Store(count + 1)
	} else if wait >= spinLimit && count > 0 {
		s.shortWaits.Store(count - 1)
	}
}

func (s *spinner) areShort() bool { return s.shortWaits.Load() >= 2 }

func (s *spinner) paysOff() bool { return hasSpareCPU && s.areShort() }

// until reports whether ready came true before it was time to sleep.
func (s *spinner) until(limit time.Duration, ready func() bool, meanwhile func()) bool {
	if !s.paysOff() {
		return false
	}
	var deadline time.Duration
	for turn := 0; !ready(); turn++ {
		if turn == untimedTurns {
			deadline = clock() + limit
		} else if turn > untimedTurns && clock() >= deadline {
			return false
		}
		meanwhile()
	}
	return true
}

// receive takes a token, unless ctx ends first. Mostly one is there, and then a select on both would cost twice as much.
func receive(ctx context.Context, tokens <-chan struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-tokens:
		return nil
	default:
	}
	select {
	case <-tokens:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
