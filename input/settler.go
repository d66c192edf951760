package input

import (
	"context"
	"errors"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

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

// track returns the function that takes the outcome of a batch, whose items are numbered from first.
func (s *settler) track(batch service.MessageBatch, first int64) func(error) {
	count, index := len(batch), batch.Index()
	return func(err error) {
		outcomes := make([]any, count)
		for i, rejection := range rejections(err, index, count) {
			outcomes[i] = frame.Tuple{first + int64(i), rejection}
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.outcomes = append(s.outcomes, outcomes...)
		if s.idle == nil {
			s.idle = make(chan struct{})
			go s.tell()
		}
	}
}

// rejections returns, for each message, the text of its rejection or nil.
func rejections(err error, index *service.Indexer, count int) []any {
	texts := make([]any, count)
	if err == nil {
		return texts
	}
	if partial := (*service.BatchError)(nil); errors.As(err, &partial) && partial.IndexedErrors() > 0 {
		traced := 0
		partial.WalkMessagesIndexedBy(index, func(i int, _ *service.Message, err error) bool {
			if err != nil {
				texts[i] = err.Error()
				traced++
			}
			return true
		})
		if traced == partial.IndexedErrors() { // Otherwise a new message was rejected, which any of them may have made.
			return texts
		}
	}
	for i := range texts {
		texts[i] = err.Error()
	}
	return texts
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
