package proxy

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file is the side of a dispatcher that its subscription calls.

func (d *dispatcher) assign(p *partition) {
	d.drop([]int32{p.id})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.partitions[p.id] = p
}

func (d *dispatcher) assigned() []int32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.partitions))
}

// awaitDemand returns true once there is no new record to offer, or false if ctx ends. Polling only then bounds
// memory, and costs no time, as the Kafka client holds the next fetch ready.
func (d *dispatcher) awaitDemand(ctx context.Context) bool {
	for ctx.Err() == nil {
		d.mu.Lock()
		empty := len(d.rotation) == 0
		d.mu.Unlock()
		if empty {
			return true
		}
		select {
		case <-d.drained:
		case <-ctx.Done():
		}
	}
	return false
}

// feed returns the offset that the records were expected to start at, or offsetNone.
func (d *dispatcher) feed(id int32, records []*kgo.Record) (expected int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.partitions[id]
	if p == nil || len(records) == 0 {
		return offsetNone
	}
	expected = p.fetched
	if first := records[0].Offset; first < p.fetched {
		p.rewind(first, &d.offers)
	}
	// Records left from the last fetch mean that the partition is stuck at its limit of pending messages.
	d.pause(p, len(p.ready) > 0)
	p.push(records)
	d.refresh(p)
	return expected
}

// fail reports err to the calls now waiting, should they expire without a message.
func (d *dispatcher) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure, d.failedAt = err, time.Now()
}

// uncommitted returns the positions that have moved since they were stored.
func (d *dispatcher) uncommitted(metadataBytes int) map[int32]position {
	d.mu.Lock()
	defer d.mu.Unlock()
	moved := map[int32]position{}
	for id, p := range d.partitions {
		if now := p.acks.position(metadataBytes); now != p.stored {
			moved[id] = now
		}
	}
	return moved
}

func (d *dispatcher) markStored(id int32, stored position) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.partitions[id]; p != nil {
		p.stored = stored
	}
}

// retire stops offering from the partitions, and waits up to grace for their pending messages to be acknowledged.
func (d *dispatcher) retire(ids []int32, grace time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var leaving []*partition
	for _, id := range ids {
		if p := d.partitions[id]; p != nil {
			p.leaving = true
			d.refresh(p)
			leaving = append(leaving, p)
		}
	}
	until := time.Now().Add(grace)
	for _, p := range leaving {
		for len(p.pending) > 0 && time.Now().Before(until) {
			d.sleep(context.Background(), until)
		}
	}
}

// drop forgets the partitions. Their next owner repeats whatever was not committed.
func (d *dispatcher) drop(ids []int32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, id := range ids {
		if p := d.partitions[id]; p != nil {
			p.rewind(0, &d.offers)
			d.pause(p, false)
			d.refresh(p)
			delete(d.partitions, id)
		}
	}
}

// close ends every wait for a message. Acknowledgements are still taken.
func (d *dispatcher) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.wake()
}

// idle says whether the callers are gone. An overdue message does not count as pending here:
// it would keep its partition from the proxies that do have callers.
func (d *dispatcher) idle(now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := d.offers.Back(); last != nil && last.Value.(*offer).due.After(now) {
		return false
	}
	return d.waiting == 0 && now.Sub(d.lastCall) >= d.settings.IdleTimeout
}
