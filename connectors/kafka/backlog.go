package kafka

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Fetching waits while this much is unacknowledged, however many partitions there are.
	maxBacklogBytes = 64 << 20
	// Stalled partitions are paused and counted apart, or some twenty of them would leave no room for the rest.
	maxStalledBytes = 256 << 20

	// Fetching also waits for a partition with this much waiting, but only for stallTime. After that
	// the partition is paused, so that a halted one does not hold up the rest. Pausing at once would be
	// slower, as a resumed partition has to sit out the fetch that is under way.
	fullPartitionBytes = 2 << 20
	stallTime          = time.Second
)

// consumer is what a backlog needs of a Kafka client.
type consumer interface {
	MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset)
	PauseFetchPartitions(map[string][]int32) map[string][]int32
	ResumeFetchPartitions(map[string][]int32)
}

// backlog stands between the fetch loop and the engine. It decides which records go next, which offsets
// may be committed, and when to fetch more. It calls the client with its lock held.
type backlog struct {
	client          consumer
	checkpointLimit checkpointLimit
	readOnly        bool // whether nothing is ever committed

	mu         sync.Mutex
	changed    *sync.Cond
	sizer      batchSizer
	partitions map[partitionID]*partition
	queue      []*partition // those that may have a batch to give, in turn
	complete   bool         // whether `partitions` is the whole assignment, and each has an end
	closed     error        // what `next` returns from now on
}

func newBacklog(limit checkpointLimit) *backlog {
	b := &backlog{checkpointLimit: limit, sizer: newBatchSizer(), partitions: map[partitionID]*partition{}}
	b.changed = sync.NewCond(&b.mu)
	return b
}

// change runs fn under the lock, and wakes all who wait.
func (b *backlog) change(fn func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fn()
	b.changed.Broadcast()
}

// await waits, with the lock held, for done to be true. It gives up when ctx ends or the backlog closes.
func (b *backlog) await(ctx context.Context, done func() bool) error {
	for watching := false; ; watching = true {
		switch {
		case b.closed != nil:
			return b.closed
		case ctx.Err() != nil:
			return ctx.Err()
		case done():
			return nil
		case !watching:
			defer context.AfterFunc(ctx, func() { b.change(func() {}) })()
		}
		b.changed.Wait()
	}
}

func (b *backlog) close(reason error) {
	b.change(func() { b.closed = reason })
}

func (b *backlog) partition(id partitionID) *partition {
	p := b.partitions[id]
	if p == nil {
		p = &partition{id: id, end: noEnd}
		b.partitions[id] = p
	}
	return p
}

// stopAt names every assigned partition with the span to read of it. Once all are read, the input ends.
func (b *backlog) stopAt(spans map[partitionID]span) {
	b.change(func() {
		for id, span := range spans {
			p := b.partition(id)
			p.end, p.fetchedAll = span.end, span.start >= span.end
		}
		b.complete = true
	})
}

func (b *backlog) add(id partitionID, highWatermark int64, records []*kgo.Record) {
	b.change(func() {
		p := b.partition(id)
		p.highWatermark = highWatermark
		p.add(records)
		if p.fetchedAll {
			b.pause(p)
		}
		b.schedule(p)
	})
}

func (b *backlog) pause(p *partition) {
	if !p.paused {
		p.paused = true
		b.client.PauseFetchPartitions(p.id.asMap())
	}
}

func (b *backlog) resume(p *partition) {
	if p.paused {
		p.paused = false
		b.client.ResumeFetchPartitions(p.id.asMap())
	}
}

func (b *backlog) resumeIfShort(p *partition) {
	if p.waitingBytes < fullPartitionBytes && !p.fetchedAll {
		b.resume(p)
	}
}

func (b *backlog) schedule(p *partition) {
	if !p.scheduled && p.room(b.checkpointLimit) > 0 {
		p.scheduled = true
		b.queue = append(b.queue, p)
	}
}

// awaitRoom returns when more records should be fetched.
func (b *backlog) awaitRoom(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()

	patience, cancel := context.WithTimeout(ctx, stallTime)
	defer cancel()
	_ = b.await(patience, func() bool { // One that has stalled already is not worth the wait.
		return !slices.ContainsFunc(b.full(), func(p *partition) bool { return !p.stalled() })
	})
	for _, p := range b.full() {
		b.pause(p)
	}
	for {
		recheck, cancel := context.WithTimeout(ctx, stallTime) // Nothing announces that a partition has stalled.
		err := b.await(recheck, b.makeRoom)
		if cancel(); err == nil || ctx.Err() != nil || b.closed != nil {
			return err
		}
	}
}

// makeRoom reports whether there is room to fetch. If the backlog is full, it first sets the stalled partitions aside.
func (b *backlog) makeRoom() bool {
	total, stalled := 0, 0
	for _, p := range b.partitions {
		total += p.waitingBytes + p.flyingBytes
	}
	if total < maxBacklogBytes {
		return true
	}
	for _, p := range b.partitions {
		if p.stalled() {
			b.pause(p)
			stalled += p.waitingBytes + p.flyingBytes
		}
	}
	return total-min(stalled, maxStalledBytes) < maxBacklogBytes
}

func (b *backlog) full() (full []*partition) {
	for _, p := range b.partitions {
		if !p.paused && p.waitingBytes >= fullPartitionBytes {
			full = append(full, p)
		}
	}
	return full
}

// next waits for a batch. Its caller must then call settle or awaitReplay, unless the input is closing.
func (b *backlog) next(ctx context.Context) (*flight, error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	var f *flight
	err := b.await(ctx, func() bool {
		if f = b.take(); f == nil {
			b.releaseAtEnd()
		}
		return f != nil || b.hasEnded(func(p *partition) bool { return len(p.flights) == 0 })
	})
	if err != nil {
		return nil, err
	}
	if f == nil {
		return nil, service.ErrEndOfInput
	}
	f.inPipeline = true
	b.changed.Broadcast()
	return f, nil
}

func (b *backlog) take() *flight {
	for len(b.queue) > 0 {
		p := b.queue[0]
		b.queue, p.scheduled = b.queue[1:], false
		room := min(p.room(b.checkpointLimit), b.sizer.Messages())
		if p.revoked || room <= 0 {
			continue
		}
		f := p.launch(room)
		f.backlog = b
		b.sizer.begin(f)
		b.resumeIfShort(p)
		b.schedule(p)
		return f
	}
	return nil
}

// hasEnded reports whether every partition has been handed out up to its end, and is done in the given sense.
func (b *backlog) hasEnded(isDone func(*partition) bool) bool {
	if !b.complete {
		return false
	}
	for _, p := range b.partitions {
		if p.end != noEnd && (!p.fetchedAll || len(p.waiting) > 0 || !isDone(p)) {
			return false
		}
	}
	return true
}

// settle records that all of a flight is dealt with.
func (b *backlog) settle(f *flight) {
	b.change(func() {
		p := f.partition
		b.sizer.end(f, b.sizer.NoteRoundTrip)
		if next, moved := p.settle(f); moved {
			b.mark(p, next)
		}
		b.markReached(p)
		b.releaseIfOvertaken(p)
		b.resumeIfShort(p)
		b.schedule(p)
	})
}

// progress records that a flight is dealt with before an offset.
func (b *backlog) progress(f *flight, epoch int32, offset int64) {
	b.change(func() {
		if offset > f.reached.Offset {
			f.reached = kgo.EpochOffset{Epoch: epoch, Offset: offset}
		}
		b.markReached(f.partition)
	})
}

func (b *backlog) markReached(p *partition) {
	if next, moved := p.reached(); moved {
		b.mark(p, next)
	}
}

func (b *backlog) mark(p *partition, next kgo.EpochOffset) {
	// Once the partition has gone, even if it has come back since, its offsets are another reader's.
	if b.partitions[p.id] == p && !b.readOnly {
		b.client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{p.id.topic: {p.id.number: next}})
	}
}

// awaitReplay records that a flight has left the pipeline, though not all of it is dealt with. It reports whether the
// flight is the first of its partition that is not.
func (b *backlog) awaitReplay(f *flight) (isFirst bool) {
	b.change(func() {
		b.sizer.end(f, nil)
		f.partition.setHeld(f, false)
		f.inPipeline, f.replayed = false, true
		isFirst = f.partition.flights[0] == f
	})
	return isFirst
}

// beginReplay reports whether a flight may enter the pipeline again. It may not once its partition is another reader's.
func (b *backlog) beginReplay(f *flight) (allowed bool) {
	b.change(func() {
		allowed = !f.partition.revoked && b.closed == nil
		f.inPipeline = allowed
	})
	return allowed
}

// revoke gives up partitions. Until ctx ends, it waits for their batches in the pipeline, so that those can be committed.
func (b *backlog) revoke(ctx context.Context, ids []partitionID) {
	b.change(func() {
		b.complete = false
		var flights []*flight
		for _, id := range ids {
			p := b.partition(id)
			p.revoked, p.waiting, p.waitingBytes = true, nil, 0
			flights = append(flights, p.flights...)
			p.release()
		}
		_ = b.await(ctx, func() bool { // What is still out is read again by the next owner.
			return !slices.ContainsFunc(flights, func(f *flight) bool { return f.inPipeline && !f.awaitsWindow() })
		})
		for _, id := range ids {
			b.partition(id).gone.Store(true)
			b.resume(b.partition(id))
			delete(b.partitions, id)
		}
	})
}

// forgetTopic drops what is waiting of a deleted topic. Its batches in the pipeline go on, but are never committed, since
// their offsets would skip records of a new topic with that name.
func (b *backlog) forgetTopic(topic string) {
	b.change(func() {
		for id, p := range b.partitions {
			if id.topic == topic {
				p.waiting, p.waitingBytes = nil, 0
				b.resume(p)
				delete(b.partitions, id)
			}
		}
	})
}
