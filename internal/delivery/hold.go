package delivery

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// maxGatheredBytes bounds what one input reads on for batches that are being gathered. A policy with only a `period` would
// otherwise gather a whole backlog.
const maxGatheredBytes = 256 << 20

// Hold tells the inputs of some messages that these will not be acknowledged until more have come, so that an input which
// limits what it has in flight reads on.
//
// release asks the holder to send on what it has, and must not block. It is nil for a window of time, which cannot do so
// and must get all of its messages however many they are.
func Hold(messages service.MessageBatch, release func()) {
	for _, b := range sourceBatches(messages) {
		source := b.replayer.source
		if source.rules.OnHold == nil || b.rejected.Load() {
			continue
		}
		if release != nil && !source.reserveGathered(b) {
			release()
			continue
		}
		source.rules.OnHold(b.origins[0].message, release)
	}
}

// LeaveToNextRun keeps some held messages from being acknowledged to their inputs, if a later run would read all of them
// again, and reports whether it did. Their holder then acknowledges them as if they were delivered.
func LeaveToNextRun(messages service.MessageBatch) bool {
	origins := slices.DeleteFunc(ancestors(combinedOrigins(messages), feedsPipeline), func(o *origin) bool { return !feedsPipeline(o) })
	if len(origins) == 0 || slices.ContainsFunc(origins, func(o *origin) bool { return o.source() == nil || !o.source().rules.Rewinds }) {
		return false
	}
	withhold(origins)
	return true
}

// reserveGathered counts a batch towards maxGatheredBytes until it ends, and reports whether there was room.
func (s *source) reserveGathered(b *trackedBatch) bool {
	s.replayer.mutex.Lock()
	defer s.replayer.mutex.Unlock()
	if b.gatheredBytes == 0 && !b.finished.Load() {
		if s.replayer.gatheredBytes >= maxGatheredBytes {
			return false
		}
		for _, o := range b.origins { // All of it stays in memory, even if only a part is held.
			b.gatheredBytes += messageSize(o.message)
		}
		s.replayer.gatheredBytes += b.gatheredBytes
	}
	return true
}
