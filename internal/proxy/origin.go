package proxy

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

// origin decides where each partition of a subscription starts. A partition whose leader is down holds back
// the others only if the group has no offset in it, and must know its end.
type origin struct {
	admin *kadm.Client
	topic string
	log   *service.Logger
	// fromStart says that a partition with no commit is read whole.
	fromStart atomic.Bool
	// newest is where the partitions ended at the first call: joining takes seconds, and a new group must get what is
	// written meanwhile. If complete, a partition that is not there was made later, and is read whole.
	newest   map[int32]int64
	complete bool
	// commits passes from noteCommits to open, which the client calls in turn.
	commits map[int32]position
}

func newOrigin(ctx context.Context, c *cluster, topic string, log *service.Logger) (*origin, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	newest, err := listOffsets(ctx, c.admin.ListCommittedOffsets, topic)
	o := &origin{admin: c.admin, topic: topic, log: log, newest: newest, complete: err == nil || isUnknownTopic(err)}
	if !o.complete && len(newest) == 0 {
		return nil, err
	}
	o.fromStart.Store(c.settings.StartAtEarliest)
	return o, nil
}

func (o *origin) noteCommits(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	o.commits = map[int32]position{}
	for _, topic := range response.Groups[0].Topics {
		for _, p := range topic.Partitions {
			o.commits[p.Partition] = position{p.Offset, *cmp.Or(p.Metadata, new(string))}
		}
	}
	return nil
}

func (o *origin) open(ctx context.Context, ids []int32) ([]*partition, error) {
	ask := func(list lister) func() (map[int32]int64, error) {
		return sync.OnceValues(func() (map[int32]int64, error) {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			return listOffsets(ctx, list, o.topic)
		})
	}
	askBegins, askEnds := ask(o.admin.ListStartOffsets), ask(o.admin.ListEndOffsets)

	var partitions []*partition
	for _, id := range ids {
		stored := o.commits[id]
		acks := stored.acks(math.MaxInt64)
		newest, existed := o.newest[id]
		end, endKnown := int64(0), false
		if stored.offset > newest { // Only then can it be past the end.
			ends, _ := askEnds()
			end, endKnown = ends[id]
		}
		switch {
		case endKnown && stored.offset > end:
			begins, _ := askBegins()
			acks = ackSet{floor: begins[id]}
			warnOfReset(o.log, id, kafkaconn.PastTheEnd(stored.offset, end), acks.floor)
		case len(acks.above) > 0:
			ends, _ := askEnds() // With no end to check them against, the spans are dropped: messages repeat.
			acks = stored.acks(ends[id])
		case stored.offset >= 0:
		case stored.offset == offsetOldest || o.fromStart.Load() || o.complete && !existed:
			begins, _ := askBegins() // Offset 0 leads to the start too, only less exactly.
			acks.floor = begins[id]
		case existed:
			acks.floor = newest
		default:
			ends, err := askEnds()
			if acks.floor, existed = ends[id]; !existed {
				return nil, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
			}
		}
		partitions = append(partitions, newPartition(id, acks, stored))
	}
	if ctx.Err() != nil { // A rebalance cut the questions short, and will bring them back.
		return nil, ctx.Err()
	}
	return partitions, nil
}

func warnOfReset(log *service.Logger, id int32, fault string, logStart int64) {
	log.Warnf("Partition %d: %s. Going on from the log's start, %d", id, fault, logStart)
}
