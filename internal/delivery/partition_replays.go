package delivery

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// A partition may have later batches in flight when one is rejected. Outputs then keep those back, and the replayer sends
// them again in their order.

// wholeOutput is the one partition of a replayer that stands before an output, where a batch may be made of several.
type wholeOutput struct{}

// partitionOf returns nil for a batch whose replays need keep no order.
func (r *replayer) partitionOf(b *trackedBatch) any {
	first := b.origins[0].message
	switch {
	case r.rules.Partition != nil:
		return r.rules.Partition(first)
	case !r.feedsPipeline && slices.ContainsFunc(nearest(first, feedsPipeline), func(o *origin) bool { return o.batch.partition != nil }):
		return wholeOutput{}
	}
	return nil
}

func isReplayed(o *origin) bool { return o.batch.replayer != nil }

// noteRejected marks the batches whose messages a write did not deliver, before the next write begins. Their replayer
// hears of it later, and behind a `retry` much later.
func (g *guard) noteRejected(written service.MessageBatch) {
	rejected := slices.DeleteFunc(slices.Clone(written), func(message *service.Message) bool { return !hasRejection(message) })
	if len(rejected) == 0 {
		return
	}
	isOutage := originsOf(rejected[0])[0].is(func(o *origin) bool { return o.rejection != nil && o.rejection.blame == transient })
	for _, b := range nearestBatches(rejected, isReplayed) {
		isFirstRejection := !b.rejected.Swap(true)
		// After an outage, the other parts of a split batch must wait. A `retry` with a limit would write all of it again,
		// and after later batches, so its first retry is left to the replayer if there are any.
		if isFirstRejection && g.isRetried && b.replayer.hasOthers(b) || isOutage && !g.isRetried {
			b.haltedAt.Store(g)
		}
	}
}

// withoutKeptBack leaves out the messages that must not be written now. sources are the batches that inputs gave them in.
func (g *guard) withoutKeptBack(messages service.MessageBatch, sources []*trackedBatch) service.MessageBatch {
	revoked := map[*trackedBatch]bool{}
	for _, b := range sources {
		if isRevoked := b.replayer.rules.IsRevoked; isRevoked != nil && isRevoked(b.origins[0].message) {
			revoked[b] = true
		}
	}
	messages = postpone(messages, revoked, feedsPipeline) // Their input then allows no replay.
	return postpone(messages, g.overtaking(nearestBatches(messages, isReplayed)), isReplayed)
}

// overtaking returns those of a write's batches that would go ahead of rejected messages of their partition.
func (g *guard) overtaking(written []*trackedBatch) map[*trackedBatch]bool {
	type partitionID struct {
		replayer  *replayer
		partition any
	}
	found, rejected := map[*trackedBatch]bool{}, map[partitionID][]*trackedBatch{}
	for _, b := range written {
		if b.partition == nil || !b.replayer.rules.Replay {
			continue
		}
		id := partitionID{b.replayer, b.partition}
		due, isKnown := rejected[id]
		if !isKnown {
			due = b.replayer.rejectedIn(b.partition)
		}
		switch {
		case len(due) == 0 || due[0].origins[0].number > b.origins[0].number:
		case due[0] == b && b.haltedAt.Load() != g:
			due = due[1:]
		default:
			found[b] = true
		}
		rejected[id] = due
	}
	return found
}

// postpone leaves out the messages that are made of any of some batches, and has all that they were made of sent again.
// level tells the origins that those batches consist of.
func postpone(messages service.MessageBatch, batches map[*trackedBatch]bool, level func(*origin) bool) service.MessageBatch {
	if len(batches) == 0 {
		return messages
	}
	return slices.DeleteFunc(slices.Clone(messages), oncePerMerge(func(message *service.Message) bool {
		origins := nearest(message, level)
		if !slices.ContainsFunc(origins, func(o *origin) bool { return batches[o.batch] }) {
			return false
		}
		for _, o := range origins {
			o.change(func() { o.postponed = true })
			o.batch.rejected.Store(true)
		}
		return true
	}))
}

// rejectedIn returns the batches of a partition that are yet to be replayed, in order.
func (r *replayer) rejectedIn(partition any) (rejected []*trackedBatch) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, b := range r.recent[partition] {
		if b.rejected.Load() && !b.finished.Load() {
			rejected = append(rejected, b)
		}
	}
	return rejected
}

// awaitEarlier waits until the earlier batches of the same partition have ended.
func (r *replayer) awaitEarlier(ctx context.Context, b *trackedBatch) {
	if b.partition == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer context.AfterFunc(ctx, func() { r.update(func() {}) })()
	for slices.Index(r.recent[b.partition], b) > 0 && !r.gaveUp && ctx.Err() == nil {
		r.changed.Wait()
	}
}

// hasOthers reports whether a batch has shared its time in flight with others of its partition.
func (r *replayer) hasOthers(b *trackedBatch) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return b.partition != nil && len(r.recent[b.partition]) > 1
}
