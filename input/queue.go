package input

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// The source reads ahead by what the pipeline takes in this time, so that a slow pipeline has little to drain.
const (
	readAheadTime     = 2 * time.Millisecond
	readAheadMessages = 256
)

// A batch that is rejected again and again waits longer each time, so that a failing output is not a busy loop.
const (
	promptReplays     = 2
	replayDelayGrowth = 1.1
	maxReplayDelay    = time.Second
	// lastRoundReplays take about a second. An update must not wait long for the broken output that it replaces.
	lastRoundReplays = 50
)

// queue holds the messages that the source has given, as descriptions for frame.NewBatch, until they have an outcome.
//
// It does its own replays, since draining and reloading need to know which messages are still undelivered.
type queue struct {
	batchSize    int
	batchTimeout time.Duration

	mutex     sync.Mutex
	changed   chan struct{} // Closed and replaced at each change that someone waits for.
	messages  []any
	taken     int64 // And so the number of the first message.
	loans     map[int64]*loan
	rejected  []*loan
	flushing  bool // A part batch does not wait for more.
	lastRound bool // The engine has stopped reading.
	ended     bool
	closed    bool
	chunkSize int
	lastPut   time.Time
}

// loan is a batch that the engine has taken.
type loan struct {
	first      int64 // The number of its first message.
	size       int
	messages   []any // Those that are not yet delivered.
	rejections int
	due        time.Time // When it may be replayed.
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

	affordable := int(readAheadTime * time.Duration(len(messages)) / max(time.Since(q.lastPut), 1))
	q.lastPut = time.Now()
	q.chunkSize = max(q.batchSize, min(affordable, 2*q.chunkSize, readAheadMessages))
	return q.chunkSize
}

// take returns the next batch. Replays come first, and hold back the source while they wait.
func (q *queue) take(ctx context.Context) (*loan, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var partDue time.Time
	for ctx.Err() == nil {
		var due time.Time
		switch {
		case q.closed, q.ended && len(q.messages)+len(q.loans) == 0:
			return nil, service.ErrEndOfInput
		case len(q.rejected) > 0:
			next := q.rejected[0]
			if q.lastRound && next.rejections > lastRoundReplays {
				return nil, service.ErrEndOfInput
			}
			if due = next.due; time.Until(due) <= 0 {
				q.rejected = slices.Delete(q.rejected, 0, 1)
				return next, nil
			}
		case len(q.messages) >= q.batchSize, len(q.messages) > 0 && (q.flushing || q.ended):
			return q.lend(), nil
		case len(q.messages) > 0:
			if partDue.IsZero() {
				partDue = time.Now().Add(q.batchTimeout)
			}
			if due = partDue; time.Until(due) <= 0 {
				return q.lend(), nil
			}
		}
		var timer <-chan time.Time
		if !due.IsZero() {
			timer = time.After(time.Until(due))
		}
		q.wait(ctx, timer)
	}
	return nil, ctx.Err()
}

func (q *queue) lend() *loan {
	size := min(len(q.messages), q.batchSize)
	if q.taken < 0 {
		size = min(size, int(-q.taken))
	}
	lent := &loan{first: q.taken, size: size, messages: slices.Clone(q.messages[:size])}
	q.loans[lent.first] = lent
	clear(q.messages[:size]) // Or the queue would keep live objects alive.
	q.messages, q.taken = q.messages[size:], q.taken+int64(size)
	if len(q.messages) < q.batchSize {
		q.announce()
	}
	return lent
}

// replay takes back the messages of a batch whose rejections are not nil.
func (q *queue) replay(lent *loan, rejections []any) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var again []any
	for i, rejection := range rejections {
		if rejection != nil {
			again = append(again, lent.messages[i])
		}
	}
	lent.messages = again
	if lent.rejections++; lent.rejections > promptReplays {
		delay := float64(time.Millisecond) * math.Pow(replayDelayGrowth, float64(lent.rejections-promptReplays))
		lent.due = time.Now().Add(time.Duration(min(delay, float64(maxReplayDelay))))
	}
	q.rejected = append(q.rejected, lent)
	q.announce()
}

// settle forgets a batch that has its final outcome.
func (q *queue) settle(lent *loan) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	delete(q.loans, lent.first)
	if len(q.loans) == 0 && (q.flushing || q.ended) {
		q.announce()
	}
}

// awaitEmpty waits, after flush, until every message has its outcome.
func (q *queue) awaitEmpty(ctx context.Context) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for len(q.messages)+len(q.loans) > 0 && !q.closed && ctx.Err() == nil {
		q.wait(ctx, nil)
	}
}

// flush lets part batches leave at once from now on.
func (q *queue) flush() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.flushing = true
	q.announce()
}

// beginLastRound is for when the engine has given every outcome that it will. It may have dropped a batch that it took.
func (q *queue) beginLastRound() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.lastRound, q.flushing, q.rejected = true, true, q.loansInOrder()
}

func (q *queue) loansInOrder() []*loan {
	return slices.SortedFunc(maps.Values(q.loans), func(a, b *loan) int { return cmp.Compare(a.first, b.first) })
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

// takeUndelivered empties a closed queue, and returns the messages that had no outcome, in order.
func (q *queue) takeUndelivered() (messages []any, anyRejected bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, lent := range q.loansInOrder() {
		messages, anyRejected = append(messages, lent.messages...), anyRejected || lent.rejections > 0
	}
	messages = append(messages, q.messages...)
	q.messages, q.loans, q.rejected = nil, nil, nil
	return messages, anyRejected
}
