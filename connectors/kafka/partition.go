package kafka

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

const noEnd = math.MaxInt64

// partition tracks one assigned partition's records from fetch to commit. Its backlog's lock guards it.
type partition struct {
	id            partitionID
	highWatermark int64
	end           int64 // records from here on are left unread
	fetchedAll    bool  // whether `end` has been reached

	waiting      []*kgo.Record
	waitingBytes int

	// flights were handed out and cannot be committed yet, oldest first. Later ones may be settled already.
	flights      []*flight
	flying       int // the records in flights
	active       int // those of them that are neither settled nor held
	held         int // the flights, not the records
	flyingBytes  int // of the active records
	settledBytes int // of those that wait for an earlier flight to be settled

	scheduled bool // whether it is in the backlog's queue
	paused    bool
	revoked   bool
	gone      atomic.Bool // whether another reader may have begun on it
}

// flight is one batch, from when it is first handed out until all of it is acknowledged.
type flight struct {
	backlog       *backlog
	partition     *partition
	records       []*kgo.Record
	highWatermark int64
	next          kgo.EpochOffset // what to commit once it is settled
	reached       kgo.EpochOffset // what to commit meanwhile, if its first records are done
	count, bytes  int
	launched      time.Time
	meanCount     int // of the batches that share the pipeline with it, or 0 once its pace has been noted

	halts      bool // whether a rejection holds up the partition, to keep its order
	rejections int
	inPipeline bool // false once settled, and while it waits to be replayed
	settled    bool

	held     bool     // whether something downstream holds it until more has come
	replayed bool     // whether it has had to wait for a replay, after which it is never held
	releases []func() // These ask its holders to send it on. A window has none.
}

func recordSize(r *kgo.Record) int {
	size := kafkaconn.RecordOverhead + len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}

func (p *partition) add(records []*kgo.Record) {
	for _, r := range records {
		p.fetchedAll = p.fetchedAll || r.Offset+1 >= p.end
		if r.Offset >= p.end {
			return
		}
		p.waiting = append(p.waiting, r)
		p.waitingBytes += recordSize(r)
	}
}

// room is how many records may be handed out now.
func (p *partition) room(limit checkpointLimit) int {
	switch {
	case limit.records == 0 && p.active > 0:
		return 0
	case limit.records == 0:
		return len(p.waiting)
	case limit.countsHeld || p.held == 0:
		return min(len(p.waiting), limit.records-p.flying)
	default:
		return min(len(p.waiting), limit.records-p.active)
	}
}

// launch hands out up to `room` records.
func (p *partition) launch(room int) *flight {
	f := &flight{partition: p, highWatermark: p.highWatermark, records: make([]*kgo.Record, 0, room), launched: time.Now()}
	for ; f.count < room && f.bytes < maxBatchBytes; f.count++ {
		r := p.waiting[f.count]
		if !r.Attrs.IsControl() {
			f.records = append(f.records, r)
		}
		f.bytes += recordSize(r)
		f.next = kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}
	}
	clear(p.waiting[:f.count])
	p.waiting = p.waiting[f.count:]
	p.waitingBytes -= f.bytes

	p.flights = append(p.flights, f)
	p.flying += f.count
	p.flyingBytes += f.bytes
	p.active += f.count
	return f
}

// setHeld takes a flight out of what counts against the limits, or puts it back.
func (p *partition) setHeld(f *flight, held bool) {
	sign := 1
	switch {
	case f.held == held:
		return
	case !held:
		sign = -1
	}
	f.held = held
	p.active, p.flyingBytes, p.held = p.active-sign*f.count, p.flyingBytes-sign*f.bytes, p.held+sign
}

// settle finishes a flight, and returns the offset to commit if that has moved.
func (p *partition) settle(f *flight) (next kgo.EpochOffset, moved bool) {
	p.setHeld(f, false)
	f.settled, f.inPipeline, f.records, f.releases = true, false, nil, nil
	p.active, p.flyingBytes, p.settledBytes = p.active-f.count, p.flyingBytes-f.bytes, p.settledBytes+f.bytes
	for len(p.flights) > 0 && p.flights[0].settled {
		next, moved = p.flights[0].next, true
		p.flying, p.settledBytes = p.flying-p.flights[0].count, p.settledBytes-p.flights[0].bytes
		p.flights[0], p.flights = nil, p.flights[1:]
	}
	return next, moved
}

// reached returns the offset that the leading records of unsettled flights have come to, if any have.
func (p *partition) reached() (next kgo.EpochOffset, moved bool) {
	for _, f := range p.flights {
		reached := f.reached
		if f.settled {
			reached = f.next
		}
		if reached.Offset > 0 {
			next, moved = reached, true
		}
		if reached != f.next {
			break
		}
	}
	return next, moved
}

// stalled reports whether a batch waits to be replayed, or has been out for long without being held.
func (p *partition) stalled() bool {
	return p.active > 0 && slices.ContainsFunc(p.flights, func(f *flight) bool {
		return !f.settled && !f.held && (!f.inPipeline || time.Since(f.launched) > stallTime)
	})
}

// release asks whatever holds the partition's batches to send them on.
func (p *partition) release() {
	for _, f := range p.flights {
		for _, release := range f.releases {
			release()
		}
	}
}
