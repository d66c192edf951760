package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

func placeOf(msg *service.Message) string {
	record := originOf(msg).record
	return fmt.Sprintf("topic %s, partition %d, offset %d", record.Topic, record.Partition, record.Offset)
}

// partitionKey is a record's key, among those of its partition.
type partitionKey struct {
	partition partitionID
	key       string
}

func keyOf(msg *service.Message) any {
	from := originOf(msg)
	if from.record.Key == nil {
		return nil
	}
	return partitionKey{from.flight.partition.id, string(from.record.Key)}
}

// halt is for a batch that waits to be replayed from one of its records on.
func (in *input) halt(first *service.Message, cause error) {
	from := originOf(first)
	f := from.flight
	f.commitBefore(from.record) // A halt may outlast the process, which should not then repeat the records before it.
	if isFirst := f.backlog.awaitReplay(f); !isFirst || cause == nil || errors.Is(cause, context.Canceled) {
		return
	}
	if f.rejections++; f.rejections&(f.rejections-1) == 0 { // Ever more rarely: the 1st, 2nd, 4th, 8th...
		in.log.Errorf("Partition %s is halted at offset %d until that record is delivered (attempt %d): %v",
			f.partition.id, from.record.Offset, f.rejections, cause)
	}
}

func partitionOf(msg *service.Message) any { return originOf(msg).flight.partition }

func isRevoked(msg *service.Message) bool { return originOf(msg).flight.partition.gone.Load() }

func onHold(msg *service.Message, release func()) {
	f := originOf(msg).flight
	f.backlog.hold(f, release)
}

func mayReplay(msg *service.Message) bool {
	f := originOf(msg).flight
	return f.backlog.beginReplay(f)
}

// acknowledge takes the outcomes of a batch, which are nil if all of it was delivered.
func (in *input) acknowledge(f *flight, outcomes []delivery.Outcome) {
	open := slices.IndexFunc(outcomes, func(o delivery.Outcome) bool { return o.Fate == delivery.Undelivered || o.Fate == delivery.Withheld })
	if open >= 0 {
		f.commitBefore(f.records[open])
		f.backlog.awaitReplay(f) // By another run, or by the partition's next owner.
		return
	}
	isRejected := func(o delivery.Outcome) bool { return o.Fate == delivery.Rejected }
	if first := slices.IndexFunc(outcomes, isRejected); first >= 0 {
		cause, offset := outcomes[first].Cause, f.records[first].Offset
		count := len(outcomes) - len(slices.DeleteFunc(slices.Clone(outcomes), isRejected))
		in.log.Errorf("Skipping %d rejected records of partition %s, the first at offset %d: %v", count, f.partition.id, offset, cause)
	}
	f.backlog.settle(f)
}

// commitBefore lets the records of a batch that come before one of them be committed.
func (f *flight) commitBefore(record *kgo.Record) {
	if record != f.records[0] {
		f.backlog.progress(f, record.LeaderEpoch, record.Offset)
	}
}
