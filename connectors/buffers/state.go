package buffers

import (
	"context"
	"sync"
	"time"
)

// state is what a buffer's reader and writer share.
type state struct {
	mutex   sync.Mutex
	changed chan struct{} // Closed and replaced at each change that someone waits for.
	ended   bool
}

// wait gives up the mutex until a change, the timer, or the end of ctx.
func (s *state) wait(ctx context.Context, timer <-chan time.Time) error {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	changed := s.changed
	s.mutex.Unlock()
	defer s.mutex.Lock()
	select {
	case <-changed:
	case <-timer:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s *state) announce() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// EndOfInput implements service.BatchBuffer.
func (s *state) EndOfInput() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.ended = true
	s.announce()
}
