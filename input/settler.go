package input

import (
	"context"
	"sync"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// settler tells a source that has `ack` or `nack` the outcomes of its items, many to a call, without ever making the
// engine wait.
type settler struct {
	worker *worker.Worker

	mutex    sync.Mutex
	outcomes []any         // Each (the item's number, the text of its rejection or None).
	idle     chan struct{} // Closed once the current run of calls is over, and nil between runs.
}

// add takes the outcomes of a batch, which are nil if all of it was delivered. The source is told only the final ones.
func (s *settler) add(first int64, size int, outcomes []delivery.Outcome) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for i := range size {
		if outcomes == nil || outcomes[i].Fate == delivery.Delivered {
			s.outcomes = append(s.outcomes, frame.Tuple{first + int64(i), nil})
		} else if outcomes[i].Fate == delivery.Rejected {
			s.outcomes = append(s.outcomes, frame.Tuple{first + int64(i), outcomes[i].Cause.Error()})
		}
	}
	if s.idle == nil {
		s.idle = make(chan struct{})
		go s.tell()
	}
}

func (s *settler) tell() {
	for {
		s.mutex.Lock()
		outcomes := s.outcomes
		if s.outcomes = nil; outcomes == nil {
			close(s.idle)
			s.idle = nil
			s.mutex.Unlock()
			return
		}
		s.mutex.Unlock()
		// Python logs what `ack` raises, and the input notices a dead child.
		_, _ = s.worker.Ask(context.Background(), "settle", outcomes)
	}
}

// wait returns once the source has been given every outcome so far.
func (s *settler) wait(ctx context.Context) {
	s.mutex.Lock()
	idle := s.idle
	s.mutex.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
}
