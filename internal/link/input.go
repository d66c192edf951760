package link

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/inflight"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

// An input is read ahead by what Python takes in readAheadTime, so that batches of one cross to it together.
const (
	readAheadTime     = 250 * time.Millisecond
	readAheadMessages = 1024
	readAheadBytes    = 8 << 20
)

// received is one of the engine's batches, awaiting its outcome.
type received struct {
	enginefix.Transaction
	first int // The index of its first message, in the read that gave it.
}

type input struct {
	engine    enginefix.Input
	resources *service.Resources
	abandon   context.CancelFunc
	closed    chan struct{}
	failures  *readFailures

	mu                      sync.Mutex
	changed                 sync.Cond
	waiting                 []received
	messages, bytes         int // in waiting
	started, drained, ended bool
	unsettled               map[int64][]received
	lastNumber              int64

	readAhead inflight.Limit
	// These describe the last read, until Python comes back for the next.
	given   int
	givenAt time.Time
}

func newInput(engine enginefix.Input, resources *service.Resources, failures *readFailures) *input {
	ctx, abandon := delivery.Standalone(resources, engine)
	in := &input{
		engine: engine, resources: resources, abandon: abandon, closed: make(chan struct{}), failures: failures,
		unsettled: map[int64][]received{},
	}
	in.changed.L = &in.mu
	in.readAhead = inflight.Limit{Target: readAheadTime, Most: readAheadMessages}
	failures.watch(in.wake)
	go func() {
		defer close(in.closed)
		defer in.end()
		engine.Run(ctx, in.add)
	}()
	return in
}

// add queues a batch, and returns once there is room for another.
func (in *input) add(_ context.Context, t enginefix.Transaction) {
	in.failures.succeeded()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ended {
		go t.Ack(context.Canceled)
		return
	}
	in.started = true
	in.waiting = append(in.waiting, received{Transaction: t})
	in.messages += len(t.Messages)
	for _, message := range t.Messages {
		if message.HasBytes() {
			content, _ := message.AsBytes()
			in.bytes += len(content)
		}
	}
	in.changed.Broadcast()
	for !in.ended && (in.messages >= in.readAhead.Messages() || in.bytes >= readAheadBytes) {
		in.changed.Wait()
	}
}

func (in *input) end() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.started, in.ended = true, true
	in.changed.Broadcast()
}

// drain has the input take no more data, and reads end once they have given the rest. What they gave can still be settled.
func (in *input) drain() {
	delivery.DrainStandalone(in.resources)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.drained = true
	in.changed.Broadcast()
}

func (in *input) wake() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.changed.Broadcast()
}

// read waits for messages, and returns all that have arrived under a number for settle, or nil at the end.
// A program that gathers may be keeping earlier reads unsettled until more has come.
func (in *input) read(gathers bool) (int64, service.MessageBatch, error) {
	if kept := in.finishLastRead(); gathers {
		for _, d := range kept {
			delivery.Hold(d.Messages, func() {}) // Only the program knows when it has gathered enough.
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.waiting) == 0 {
		if err := in.failures.err(); in.ended || in.drained || err != nil {
			return 0, nil, err
		}
		in.changed.Wait()
	}
	batch := make(service.MessageBatch, 0, in.messages)
	for i, d := range in.waiting {
		in.waiting[i].first = len(batch)
		batch = append(batch, d.Messages...)
	}
	in.lastNumber++
	in.unsettled[in.lastNumber] = in.waiting
	in.waiting, in.messages, in.bytes = nil, 0, 0
	in.given, in.givenAt = len(batch), time.Now()
	in.changed.Broadcast()
	return in.lastNumber, batch, nil
}

// finishLastRead notes Python's pace, now that it wants more. It returns the batches of the last read that Python holds.
func (in *input) finishLastRead() []received {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.given == 0 {
		return nil
	}
	in.readAhead.NotePace(in.given, time.Since(in.givenAt))
	in.given = 0
	return in.unsettled[in.lastNumber]
}

// settle rejects the messages of one read that failures names by index, and acknowledges the others.
// It leaves for a later call any of the engine's batches that is not wholly among the first upTo messages.
func (in *input) settle(number int64, failures map[int]error, upTo int) {
	in.mu.Lock()
	batches := in.unsettled[number]
	delete(in.unsettled, number)
	if i := slices.IndexFunc(batches, func(d received) bool { return d.first+len(d.Messages) > upTo }); i >= 0 {
		batches, in.unsettled[number] = batches[:i], batches[i:]
	}
	in.mu.Unlock()

	for _, d := range batches {
		var err error
		for i, message := range d.Messages {
			if cause, failed := failures[d.first+i]; failed {
				err = cause
				delivery.Reject(message, err)
			}
		}
		d.Ack(err)
	}
}

// progress tells the source that the first count messages of a read are dealt with.
func (in *input) progress(number int64, count int) {
	in.mu.Lock()
	batches := in.unsettled[number]
	in.mu.Unlock()
	for _, d := range batches {
		if done := min(count-d.first, len(d.Messages)); done > 0 {
			kafkamsg.MarkDone(d.Messages[done-1])
		}
	}
}

func (in *input) connectionError() error {
	return connectionError(in.engine.Connections())
}

// ready also passes a short input that connected and ended between two looks.
func (in *input) ready() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.started || in.failures.err() != nil { // The first read then has the news.
		return nil
	}
	return in.connectionError()
}

// close leaves unsettled messages as they are. It does not reject them, which could mean a dead letter or a commit.
func (in *input) close(ctx context.Context, _ time.Duration) error {
	in.end()
	in.abandon()
	in.mu.Lock()
	open := slices.Concat(append(slices.Collect(maps.Values(in.unsettled)), in.waiting)...)
	in.waiting = nil
	clear(in.unsettled)
	in.mu.Unlock()
	for _, d := range open {
		d.Ack(context.Canceled) // The input's processors may be waiting for an outcome before they close.
	}
	return await(ctx, in.closed)
}
