package kafka

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/replay"
)

const (
	firstReplayDelay = 10 * time.Millisecond
	maxReplayDelay   = 2 * time.Second
)

func (in *input) acknowledge(f *flight, err error) {
	switch {
	case err != nil:
		in.reject(f, err)
	case len(f.overtakers) > 0:
		again := f.overtakers
		f.overtakers = nil
		slices.SortFunc(again, byOffset)
		f.backlog.replay(f, again, 0)
	default:
		f.backlog.settle(f)
	}
}

func byOffset(a, b *kgo.Record) int { return cmp.Compare(a.Offset, b.Offset) }

func (in *input) reject(f *flight, err error) {
	rejected := f.rejected(err)
	id, offset := f.partition.id, rejected[0].Offset
	if !in.conf.replay {
		in.log.Errorf("Skipping %d rejected records of partition %s, the first at offset %d: %v", len(rejected), id, offset, err)
		f.backlog.settle(f)
		return
	}
	if f.halts {
		f.overtakers = append(f.overtakers, overtakers(f.records, rejected)...)
	}
	// A halt may outlast the process, which should not then repeat the records before it.
	if first := slices.MinFunc(append(rejected[:1:1], f.overtakers...), byOffset); first != f.records[0] {
		f.backlog.progress(f, first.LeaderEpoch, first.Offset)
	}
	f.rejections++
	if f.rejections&(f.rejections-1) == 0 { // Ever more rarely: the 1st, 2nd, 4th, 8th...
		in.log.Errorf("Partition %s is halted at offset %d until that record is delivered (attempt %d): %v", id, offset, f.rejections, err)
	}
	f.backlog.replay(f, rejected, min(firstReplayDelay<<min(f.rejections-1, 10), maxReplayDelay))
}

// rejected returns the records that an error is about. That is all of them, unless each failed message can be traced.
// Unlike replay.Failures it goes by origins, which need no index of the batch.
func (f *flight) rejected(err error) []*kgo.Record {
	batchErr, ok := errors.AsType[*service.BatchError](err)
	if !ok {
		return f.records
	}
	failed, seen := map[*origin]bool{}, map[*origin]bool{}
	//nolint:staticcheck // Its successor passes over failed messages that it cannot trace, which would lose them.
	batchErr.WalkMessages(func(_ int, msg *service.Message, err error) bool {
		from := originOf(msg)
		if replay.IsUntraceable(msg) {
			from = nil
		}
		if seen[from] = true; err != nil {
			failed[from] = true
		}
		return true
	})
	// Messages that all lead back to one record may have been made of the whole batch.
	if seen[nil] || len(seen) == 1 {
		return f.records
	}
	var rejected []*kgo.Record
	for i := range f.origins {
		if from := &f.origins[i]; failed[from] {
			rejected = append(rejected, from.record)
		}
	}
	if len(rejected) == 0 {
		return f.records
	}
	return rejected
}

// overtakers returns each key's newest record, if that was delivered and an older one was not. Such a record is
// delivered again after the older one, or a table or a compacted topic would be left with a stale value.
func overtakers(records, rejected []*kgo.Record) (found []*kgo.Record) {
	lastRejected := map[string]int64{}
	for _, r := range rejected {
		if r.Key != nil {
			lastRejected[string(r.Key)] = r.Offset
		}
	}
	for _, r := range slices.Backward(records) {
		if offset, behind := lastRejected[string(r.Key)]; behind && r.Key != nil {
			delete(lastRejected, string(r.Key))
			if r.Offset > offset {
				found = append(found, r)
			}
		}
	}
	return found
}
