package input

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/inflight"
)

// The source reads ahead by what the pipeline takes in this time, so that a slow pipeline has little to drain.
const (
	readAheadTime     = 2 * time.Millisecond
	readAheadMessages = 256
)

// queue holds the messages that the source has given, as descriptions for frame.NewBatch, until they have an outcome.
type queue struct {
	batchSize    int
	batchTimeout time.Duration

	mutex     sync.Mutex
	changed   chan struct{} // Closed and replaced at each change that someone waits for.
	messages  []any
	taken     int64           // And so the number of the first message.
	unsettled map[int64][]any // What the engine has taken and not delivered, by the number of each batch's first message.
	flushing  bool            // A part batch does not wait for more.
	ended     bool
	closed    bool
	readAhead inflight.Limit
	lastPut   time.Time
}

func newQueue(batchSize int, batchTimeout time.Duration) *queue {
	return &queue{
		batchSize: batchSize, batchTimeout: batchTimeout, unsettled: map[int64][]any{},
		readAhead: inflight.Limit{Target: readAheadTime, Most: readAheadMessages},
	}
}

// wait gives up the mutex until a change, the timer, or the end of ctx.
func (q *queue) wait(ctx context.Context, timer <-chan time.Time) {
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	changed := q.changed
	q.mutex.Unlock()
	defer q.mutex.Lock()
	select {
	case <-changed:
	case <-timer:
	case <-ctx.Done():
	}
}

func (q *queue) announce() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// inherit starts the queue with another source's messages. Their numbers are negative, and they share no batch with
// this source's.
func (q *queue) inherit(messages []any) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.messages, q.taken = messages, -int64(len(messages))
}

// put adds messages once less than a batch is waiting. It returns how many the source should gather next, or 0
// if it should stop.
func (q *queue) put(messages []any) int {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for len(q.messages) >= q.batchSize && !q.closed {
		q.wait(context.Background(), nil)
	}
	q.messages = append(q.messages, messages...)
	if q.closed {
		return 0
	}
	q.announce()

	q.readAhead.NotePace(len(messages), time.Since(q.lastPut))
	q.lastPut = time.Now()
	return max(q.batchSize, q.readAhead.Messages())
}

// take returns the next batch, and the number of its first message.
func (q *queue) take(ctx context.Context) (first int64, messages []any, err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var partDue time.Time
	for ctx.Err() == nil {
		if len(q.messages) > 0 && len(q.messages) < q.batchSize && partDue.IsZero() {
			partDue = time.Now().Add(q.batchTimeout)
		}
		switch {
		case q.closed, q.ended && len(q.messages) == 0:
			return 0, nil, service.ErrEndOfInput
		case len(q.messages) == 0:
			q.wait(ctx, nil)
		case len(q.messages) >= q.batchSize || q.flushing || q.ended || time.Until(partDue) <= 0:
			first, messages = q.takeBatch()
			return first, messages, nil
		default:
			q.wait(ctx, time.After(time.Until(partDue)))
		}
	}
	return 0, nil, ctx.Err()
}

func (q *queue) takeBatch() (first int64, messages []any) {
	size := min(len(q.messages), q.batchSize)
	if q.taken < 0 {
		size = min(size, int(-q.taken))
	}
	first, messages = q.taken, slices.Clone(q.messages[:size])
	q.unsettled[first] = messages
	clear(q.messages[:size]) // Or the queue would keep live objects alive.
	q.messages, q.taken = q.messages[size:], q.taken+int64(size)
	if len(q.messages) < q.batchSize {
		q.announce()
	}
	return first, messages
}

// settle forgets a batch that has its outcome, but for any of its messages that were not delivered.
func (q *queue) settle(first int64, undelivered []any) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(undelivered) == 0 {
		delete(q.unsettled, first)
	} else {
		q.unsettled[first] = undelivered
	}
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

// close gives out no more messages, and lets the source go.
func (q *queue) close() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.closed = true
	q.announce()
}

// takeUndelivered empties a closed queue, and returns the messages that were not delivered, in order.
func (q *queue) takeUndelivered() (messages []any) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, first := range slices.Sorted(maps.Keys(q.unsettled)) {
		messages = append(messages, q.unsettled[first]...)
	}
	messages, q.messages = append(messages, q.messages...), nil
	clear(q.unsettled)
	return messages
}
