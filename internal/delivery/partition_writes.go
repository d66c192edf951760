package delivery

import (
	"context"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// An input with partitions sends one batch of each at a time, and that alone keeps their order. But a batch may be split
// into several writes, and several batches are in flight while something gathers them. So an output writes the messages of
// a partition in turn.

// partitionWrites knows the latest write of each partition to one output.
type partitionWrites struct {
	mutex  sync.Mutex
	latest map[any]*partitionWrite
}

type partitionWrite struct {
	batches []*trackedBatch
	// These are closed once the output has answered, and once that answer has been passed on.
	done, acknowledged chan struct{}
}

// begin returns a new write, and the earlier ones that it must follow.
func (p *partitionWrites) begin(batches []*trackedBatch) (own *partitionWrite, earlier []*partitionWrite) {
	own = &partitionWrite{batches, make(chan struct{}), make(chan struct{})}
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
	close(own.acknowledged)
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
		g.write(ctx, g.withoutKeptBack(messages, batches), func(err error) {
			if err != nil && g.rejectsToInput {
				g.noteRejected(messages)
			}
			close(own.done)
			for _, each := range earlier { // An acknowledgement may lead to a write to the next output of a broker.
				awaitClosed(ctx, each.acknowledged)
			}
			ack(err)
			g.partitions.end(own)
		})
	}
	awaitAndWrite := func() {
		for _, each := range earlier {
			awaitClosed(ctx, each.done)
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

// awaitClosed also returns when the output is abandoned, which then rejects every write.
func awaitClosed(ctx context.Context, channel <-chan struct{}) {
	select {
	case <-channel:
	case <-ctx.Done():
	}
}
