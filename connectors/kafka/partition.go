package kafka

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// A batch is large enough to hide the engine's cost for each, and small enough to drain at shutdown.
	// Each also waits for a round trip to the output, so batches grow for as long as they are quick.
	baseBatchRecords = 500
	maxBatchBytes    = 1 << 20
	maxBatchGrowth   = 3 // doublings
	quickBatch       = 250 * time.Millisecond

	// recordOverhead is about what a record costs in memory beside its own bytes.
	recordOverhead = 256

	noEnd = math.MaxInt64
)

// partition tracks one assigned partition's records from fetch to commit. Its backlog's lock guards it.
type partition struct {
	id            partitionID
	highWatermark int64
	end           int64 // records from here on are left unread
	fetchedAll    bool  // whether `end` has been reached

	waiting      []*kgo.Record
	waitingBytes int

	// flights were handed out and cannot be committed yet, oldest first. Later ones may be settled already.
	flights     []*flight
	flying      int // the records in flights
	flyingBytes int
	growth      int // how many times baseBatchRecords is doubled

	scheduled bool // whether it is in the backlog's queue
	paused    bool
	revoked   bool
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

	halts      bool // whether a rejection holds up the partition, to keep its order
	rejections int
	inPipeline bool // false once settled, and while it waits to be replayed
	settled    bool
}

func recordSize(r *kgo.Record) int {
	size := recordOverhead + len(r.Key) + len(r.Value)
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

// room is how many records may be handed out now. A checkpointLimit of 0 allows one batch at a time.
func (p *partition) room(checkpointLimit int) int {
	switch {
	case checkpointLimit > 0:
		return min(len(p.waiting), baseBatchRecords, checkpointLimit-p.flying)
	case len(p.flights) > 0:
		return 0
	default:
		return min(len(p.waiting), baseBatchRecords<<p.growth)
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
	return f
}

// settle finishes a flight, and returns the offset to commit if that has moved.
func (p *partition) settle(f *flight) (next kgo.EpochOffset, moved bool) {
	f.settled, f.inPipeline, f.records = true, false, nil
	p.flyingBytes -= f.bytes
	if time.Since(f.launched) > quickBatch {
		p.growth = 0
	} else if f.count == baseBatchRecords<<p.growth {
		p.growth = min(p.growth+1, maxBatchGrowth)
	}
	for len(p.flights) > 0 && p.flights[0].settled {
		next, moved = p.flights[0].next, true
		p.flying -= p.flights[0].count
		p.flights = p.flights[1:]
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

// stalled reports whether the oldest batch waits to be replayed, or has been out for long.
func (p *partition) stalled() bool {
	return len(p.flights) > 0 && (!p.flights[0].inPipeline || time.Since(p.flights[0].launched) > stallTime)
}

func (p *partition) finished() bool {
	return p.fetchedAll && len(p.waiting) == 0 && len(p.flights) == 0
}
