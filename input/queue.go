package input

import (
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// The source reads ahead by what the pipeline takes in this time, so that a slow pipeline has little to drain.
const (
	readAheadTime     = 2 * time.Millisecond
	readAheadMessages = 256
)

// queue holds the messages that the source has given and the engine has not yet taken.
type queue struct {
	batchSize    int
	batchTimeout time.Duration

	mutex     sync.Mutex
	changed   chan struct{} // Closed and replaced at each change that someone waits for.
	messages  service.MessageBatch
	taken     int64 // And so the number of the first message.
	flushing  bool  // A part batch does not wait for more.
	ended     bool
	closed    bool
	chunkSize int
	lastPut   time.Time
}

// wait gives up the mutex until a change, and reports false if the timer or ctx came first.
func (q *queue) wait(ctx context.Context, timer <-chan time.Time) bool {
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	changed := q.changed
	q.mutex.Unlock()
	defer q.mutex.Lock()
	select {
	case <-changed:
		return true
	case <-timer:
	case <-ctx.Done():
	}
	return false
}

func (q *queue) announce() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// put adds messages once less than a batch is waiting. It returns how many the source should gather next.
func (q *queue) put(messages service.MessageBatch) int {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for len(q.messages) >= q.batchSize && !q.closed {
		q.wait(context.Background(), nil)
	}
	if q.closed {
		return q.batchSize
	}
	q.messages = append(q.messages, messages...)
	q.announce()

	affordable := int(readAheadTime * time.Duration(len(messages)) / max(time.Since(q.lastPut), 1))
	q.lastPut = time.Now()
	q.chunkSize = max(q.batchSize, min(affordable, 2*q.chunkSize, readAheadMessages))
	return q.chunkSize
}

func (q *queue) isReady() bool {
	return len(q.messages) >= q.batchSize || (q.flushing && len(q.messages) > 0) || q.ended || q.closed
}

// take returns the next batch, and the number of its first message.
func (q *queue) take(ctx context.Context) (service.MessageBatch, int64, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var timer <-chan time.Time
	for !q.isReady() {
		if timer == nil && len(q.messages) > 0 {
			timer = time.After(q.batchTimeout)
		}
		if !q.wait(ctx, timer) {
			if ctx.Err() != nil {
				return nil, 0, ctx.Err()
			}
			break
		}
	}
	if len(q.messages) == 0 {
		return nil, 0, service.ErrEndOfInput
	}
	size, first := min(len(q.messages), q.batchSize), q.taken
	batch := append(service.MessageBatch(nil), q.messages[:size]...)
	clear(q.messages[:size]) // Or the queue would keep live objects alive.
	q.messages, q.taken = q.messages[size:], first+int64(size)
	if len(q.messages) < q.batchSize {
		q.announce()
	}
	return batch, first, nil
}

// flush lets part batches leave at once from now on.
func (q *queue) flush() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.flushing = true
	q.announce()
}

// end says that no more messages will come.
func (q *queue) end() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.ended = true
	q.announce()
}

// close discards the messages, and lets the source go.
func (q *queue) close() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.closed, q.messages = true, nil
	q.announce()
}
