package amqp

import (
	"context"
	"slices"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// arrival is a delivery that is not yet settled.
type arrival struct {
	amqp091.Delivery
	from *subscription
	// failingSince is when it first failed, if it is being tried again without a return to its queue.
	failingSince time.Time
}

// manyReturns is well short of a quorum queue's default delivery limit.
const manyReturns = 3

// returns is how often a message has gone back to a queue that counts that.
func (a *arrival) returns() int64 {
	if !a.Redelivered { // The header would be its publisher's.
		return 0
	}
	count, _ := engineValue(a.Headers[headerDeliveryCount]).(int64)
	return count
}

// batch is some arrivals that were given to the pipeline together.
type batch struct {
	arrivals []*arrival
	number   int
	bytes    int
	state    batchState
}

type batchState int

const (
	working batchState = iota
	// held is a batch that something downstream keeps until more has come.
	held
	ended
)

// inbox keeps a session's arrivals, and gives them to the pipeline at its pace.
type inbox struct {
	*session
	readable signal
	// onChange is called after each change, under mu.
	onChange func()

	mu      sync.Mutex
	pace    *pace
	arrived []*arrival
	bytes   int // Of arrived, and of the batches that are working.
	held    int
	// isLast is true once no more will arrive.
	isLast bool
}

// signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newInbox(s *session) *inbox {
	return &inbox{session: s, readable: newSignal(), onChange: func() {}, pace: newPace()}
}

// update runs a change under mu, and wakes those whom it concerns.
func (in *inbox) update(change func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change()
	if in.bytes < maxBytes {
		in.throttle.resume()
	}
	in.readable.send()
	in.onChange()
}

// add needs mu.
func (in *inbox) add(a *arrival) {
	in.arrived = append(in.arrived, a)
	in.pace.limit.NoteSize(1, len(a.Body))
	if in.bytes += len(a.Body); in.bytes >= maxBytes {
		in.throttle.pause()
	}
}

// unfinished counts the messages that the pipeline has yet to take or to finish. It needs mu.
func (in *inbox) unfinished() int { return len(in.arrived) + in.pace.inFlight }

// receive waits until the pipeline has room for an arrival, and returns it with those behind it.
func (in *inbox) receive(ctx context.Context) (*batch, error) {
	var gathering <-chan time.Time
	for mayWait := true; ; {
		if in.isLost() {
			return nil, service.ErrNotConnected // What had arrived is back in the queue.
		}
		b, wait, err := in.take(mayWait)
		if b != nil || err != nil {
			return b, err
		}
		if wait > 0 && gathering == nil {
			gathering = time.After(wait)
		}
		select {
		case <-in.readable:
		case <-gathering:
			mayWait = false
		case <-in.lost:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// take returns a batch, or else how long a larger one is worth waiting for, which is 0 if there could be none now.
func (in *inbox) take(mayWait bool) (*batch, time.Duration, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	room, wait := in.pace.room()
	switch {
	case len(in.arrived) == 0 && in.isLast:
		return nil, 0, service.ErrEndOfInput
	case len(in.arrived) == 0 || room == 0:
		return nil, 0, nil
	case len(in.arrived) < room && wait > 0 && mayWait:
		return nil, wait, nil
	}
	b, count := &batch{}, 0
	for ; count < min(room, len(in.arrived)) && b.bytes < mostBytes; count++ {
		b.bytes += len(in.arrived[count].Body)
	}
	b.arrivals, b.number = slices.Clone(in.arrived[:count]), in.pace.give(count)
	clear(in.arrived[:count])
	in.arrived = in.arrived[count:]
	return b, 0, nil
}

// advance moves a batch on to a later state, unless it is there already. It needs mu.
func (in *inbox) advance(b *batch, state batchState) {
	if state <= b.state {
		return
	}
	if b.state == working {
		in.pace.finish(b.number, len(b.arrivals), state == held)
		in.bytes -= b.bytes
	} else {
		in.countHeld(b, -1)
	}
	if b.state = state; state == held {
		in.countHeld(b, 1)
	}
}

func (in *inbox) countHeld(b *batch, change int) {
	for _, a := range b.arrivals {
		in.held += change
		a.from.setAside += change
	}
}

// hold reads on past a batch. If its messages keep coming back, it has them sent on at once: earlier runs may have gathered
// more than they could write before they stopped.
func (in *inbox) hold(b *batch, release func()) {
	if release != nil && slices.ContainsFunc(b.arrivals, func(a *arrival) bool { return a.returns() >= manyReturns }) {
		release()
	}
	in.update(func() { in.advance(b, held) })
}
