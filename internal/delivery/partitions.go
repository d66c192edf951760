package delivery

import (
	"context"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// An input with partitions sends one batch of each at a time, and that alone keeps their order. But a batch may be split
// into several writes, and several batches are in flight while something gathers them. So an output writes the messages of
// a partition in turn, and none that would overtake a rejected batch.

// partitionWrites knows the latest write of each partition to one output.
type partitionWrites struct {
	mutex  sync.Mutex
	latest map[any]*partitionWrite
}

type partitionWrite struct {
	batches []*trackedBatch
	done    chan struct{}
}

// begin returns a new write, and the earlier ones that it must follow.
func (p *partitionWrites) begin(batches []*trackedBatch) (own *partitionWrite, earlier []*partitionWrite) {
	own = &partitionWrite{batches, make(chan struct{})}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.latest == nil {
		p.latest = map[any]*partitionWrite{}
	}
	for _, b := range batches {
		if b.partition == nil {
			continue
		}
		if latest := p.latest[b.partition]; latest != nil && latest != own {
			earlier = append(earlier, latest)
		}
		p.latest[b.partition] = own
	}
	return own, earlier
}

func (p *partitionWrites) end(own *partitionWrite) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	close(own.done)
	for _, b := range own.batches {
		if p.latest[b.partition] == own {
			delete(p.latest, b.partition)
		}
	}
}

// writeInTurn is write for messages that may belong to partitions.
func (g *guard) writeInTurn(ctx context.Context, messages service.MessageBatch, ack func(error)) {
	batches := sourceBatches(messages)
	own, earlier := g.partitions.begin(batches)
	write := func() {
		g.write(ctx, withoutKeptBack(messages, batches), func(err error) {
			if err != nil && g.rejectsToInput {
				noteRejected(messages)
			}
			g.partitions.end(own)
			ack(err)
		})
	}
	awaitAndWrite := func() {
		for _, each := range earlier {
			select {
			case <-each.done:
			case <-ctx.Done(): // The output rejects the write.
			}
		}
		write()
	}
	// The parts of one batch wait without holding up other partitions. A later batch blocks, or inputs would read for ever.
	switch isPart := len(earlier) == 1 && slices.Equal(earlier[0].batches, batches); {
	case isPart && g.queuing == nil:
		go awaitAndWrite()
	case isPart: // The output keeps their order itself.
		write()
	default:
		awaitAndWrite()
	}
}

// noteRejected marks the batches whose messages a write did not deliver. A `retry` may not tell their inputs for long.
func noteRejected(written service.MessageBatch) {
	for _, b := range sourceBatches(slices.DeleteFunc(slices.Clone(written), func(m *service.Message) bool { return !hasRejection(m) })) {
		b.rejected.Store(true)
	}
}

// withoutKeptBack leaves out the messages that are made of any batch that must not be written now. A revoked batch is left
// to its next reader, and all else that was left out is sent again.
func withoutKeptBack(messages service.MessageBatch, batches []*trackedBatch) service.MessageBatch {
	keptBack, rejected := map[*trackedBatch]bool{}, map[any]*trackedBatch{}
	for _, b := range batches {
		first, isKnown := rejected[b.partition]
		if !isKnown {
			first = b.replayer.firstRejected(b.partition, batches)
			rejected[b.partition] = first
		}
		if b.isRevoked() || first != nil && first.origins[0].number < b.origins[0].number {
			keptBack[b] = true
		}
	}
	if len(keptBack) == 0 {
		return messages
	}
	return slices.DeleteFunc(slices.Clone(messages), oncePerMerge(func(message *service.Message) bool {
		origins := nearest(message, feedsPipeline)
		if !slices.ContainsFunc(origins, func(o *origin) bool { return keptBack[o.batch] }) {
			return false
		}
		for _, o := range origins {
			o.change(func() { o.postponed = true })
			o.batch.rejected.Store(true)
		}
		return true
	}))
}

func (b *trackedBatch) isRevoked() bool {
	isRevoked := b.replayer.rules.IsRevoked
	return isRevoked != nil && isRevoked(b.origins[0].message)
}

// firstRejected returns the earliest batch of a partition that is yet to be replayed, and is not among those being written.
func (r *replayer) firstRejected(partition any, written []*trackedBatch) *trackedBatch {
	if partition == nil || !r.rules.Replay {
		return nil
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, b := range r.recent[partition] {
		if b.rejected.Load() && !b.finished.Load() && !slices.Contains(written, b) {
			return b
		}
	}
	return nil
}

// awaitEarlier waits until the earlier batches of the same partition have ended. It reports whether the partition has others.
func (r *replayer) awaitEarlier(ctx context.Context, b *trackedBatch) (hasOthers bool) {
	if b.partition == nil {
		return false
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer context.AfterFunc(ctx, func() { r.update(func() {}) })()
	hasOthers = len(r.recent[b.partition]) > 1
	for slices.Index(r.recent[b.partition], b) > 0 && !r.gaveUp && ctx.Err() == nil {
		r.changed.Wait()
	}
	return hasOthers
}
