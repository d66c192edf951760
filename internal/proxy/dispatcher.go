package proxy

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var (
	errClosed      = errors.New("the subscription is closed")
	errPollExpired = status.Error(codes.NotFound, "long polling timeout")
)

// dispatcher hands the fetched records of one group and topic to callers, and tracks their acknowledgements.
// It never talks to Kafka: a subscription feeds it and commits its positions.
type dispatcher struct {
	settings *Settings
	// setPaused stops or resumes the fetching of a partition. It is called with the lock held.
	setPaused func(partition int32, paused bool)

	mu         sync.Mutex
	partitions map[int32]*partition
	rotation   []*partition // those that may have a record to offer, served in turn
	turn       int
	offers     list.List     // of *offer, soonest due first
	changed    chan struct{} // closed to wake the waiting callers; nil if there are none
	drained    chan struct{} // signals that the rotation became empty
	waiting    int
	lastCall   time.Time
	failure    error // the last error from Kafka, which came at failedAt
	failedAt   time.Time
	closed     bool
}

func newDispatcher(settings *Settings, setPaused func(int32, bool)) *dispatcher {
	return &dispatcher{
		settings:   settings,
		setPaused:  setPaused,
		partitions: map[int32]*partition{},
		drained:    make(chan struct{}, 1),
		lastCall:   time.Now(),
	}
}

// next waits for a message, from the time `began` until the long poll expires.
func (d *dispatcher) next(ctx context.Context, began time.Time, autoAck bool) (*kgo.Record, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	expiry := began.Add(d.settings.LongPollTimeout)
	for {
		now := time.Now()
		d.lastCall = now
		if d.closed {
			return nil, errClosed
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if record := d.take(now, autoAck); record != nil {
			return record, nil
		}
		switch {
		case now.Before(expiry):
		case d.failedAt.After(began):
			return nil, d.failure
		default:
			return nil, errPollExpired
		}
		if d.waiting >= d.settings.MaxWaiting {
			return nil, status.Errorf(codes.ResourceExhausted,
				"%d calls are already waiting on this group and topic (max_waiting)", d.waiting)
		}
		until := expiry
		if first := d.firstOffer(); first != nil && first.due.Before(until) {
			until = first.due
		}
		d.waiting++
		d.sleep(ctx, until)
		d.waiting--
	}
}

// take returns an overdue message, else a new one, else nil.
func (d *dispatcher) take(now time.Time, autoAck bool) *kgo.Record {
	taken := d.firstOffer()
	if taken != nil && !taken.due.After(now) {
		d.offers.Remove(taken.from.pending[taken.record.Offset])
	} else if taken = d.takeNew(); taken == nil {
		return nil
	}
	taken.due = now.Add(d.settings.AckTimeout)
	p, offset := taken.from, taken.record.Offset
	p.pending[offset] = d.offers.PushBack(taken)
	if autoAck {
		d.settle(p, offset)
	}
	if !d.canOffer(p) {
		d.leaveRotation(p)
	}
	return taken.record
}

func (d *dispatcher) takeNew() *offer {
	if len(d.rotation) == 0 {
		return nil
	}
	d.turn = (d.turn + 1) % len(d.rotation)
	p := d.rotation[d.turn]
	taken := &offer{record: p.pop(), from: p}
	if len(p.ready) == 0 {
		d.pause(p, false)
	}
	return taken
}

func (d *dispatcher) firstOffer() *offer {
	for element := d.offers.Front(); element != nil; element = element.Next() {
		if first := element.Value.(*offer); !first.from.leaving {
			return first
		}
	}
	return nil
}

// ack does nothing unless the message is pending.
func (d *dispatcher) ack(id int32, offset int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastCall = time.Now()
	if p := d.partitions[id]; p != nil && p.pending[offset] != nil {
		d.settle(p, offset)
	}
}

func (d *dispatcher) settle(p *partition, offset int64) {
	wasFull := len(p.pending) >= d.settings.MaxPending
	d.offers.Remove(p.pending[offset])
	delete(p.pending, offset)
	p.acks.add(offset, offset+1)
	if wasFull || p.leaving {
		d.refresh(p)
	}
}

func (d *dispatcher) canOffer(p *partition) bool {
	return len(p.ready) > 0 && len(p.pending) < d.settings.MaxPending && !p.leaving
}

// refresh puts p in the rotation or out of it, and wakes those who wait.
func (d *dispatcher) refresh(p *partition) {
	if !d.canOffer(p) {
		d.leaveRotation(p)
	} else if !slices.Contains(d.rotation, p) {
		d.rotation = append(d.rotation, p)
	}
	d.wake()
}

func (d *dispatcher) leaveRotation(p *partition) {
	d.rotation = slices.DeleteFunc(d.rotation, func(other *partition) bool { return other == p })
	if len(d.rotation) == 0 {
		select {
		case d.drained <- struct{}{}:
		default:
		}
	}
}

func (d *dispatcher) pause(p *partition, paused bool) {
	if p.paused != paused {
		p.paused = paused
		d.setPaused(p.id, paused)
	}
}

// sleep releases the lock until something changes, the time comes, or ctx ends.
func (d *dispatcher) sleep(ctx context.Context, until time.Time) {
	if d.changed == nil {
		d.changed = make(chan struct{})
	}
	changed := d.changed
	d.mu.Unlock()
	defer d.mu.Lock()
	select {
	case <-changed:
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
}

func (d *dispatcher) wake() {
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}
