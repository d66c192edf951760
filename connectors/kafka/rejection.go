package kafka

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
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
		slices.SortFunc(again, func(a, b *kgo.Record) int { return cmp.Compare(a.Offset, b.Offset) })
		f.backlog.replay(f, again, 0)
	default:
		f.backlog.settle(f)
	}
}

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
	f.rejections++
	if f.rejections&(f.rejections-1) == 0 { // Ever more rarely: the 1st, 2nd, 4th, 8th...
		in.log.Errorf("Partition %s is halted at offset %d until that record is delivered (attempt %d): %v", id, offset, f.rejections, err)
	}
	f.backlog.replay(f, rejected, min(firstReplayDelay<<min(f.rejections-1, 10), maxReplayDelay))
}

// rejected returns the records that an error is about. That is all of them, unless each failed message can be traced.
func (f *flight) rejected(err error) []*kgo.Record {
	batchErr, ok := errors.AsType[*service.BatchError](err)
	if !ok {
		return f.records
	}
	failed := map[*kgo.Record]bool{}
	//nolint:staticcheck // Its successor passes over failed messages that it cannot trace, which would lose them.
	batchErr.WalkMessages(func(_ int, msg *service.Message, err error) bool {
		if err == nil {
			return true
		}
		if from := originOf(msg); from != nil {
			failed[from.record] = true
		} else {
			failed[nil] = true
		}
		return true
	})
	var rejected []*kgo.Record
	for _, r := range f.records {
		if failed[r] {
			rejected = append(rejected, r)
		}
	}
	if len(rejected) == 0 || failed[nil] {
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
