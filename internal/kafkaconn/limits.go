package kafkaconn

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	minBatchBytes = 512 // the least that the client accepts

	// The most that the protocol adds to a record that is alone in its batch, and to each of its headers.
	recordFraming = 90
	headerFraming = 10
)

// Limits are the sizes, before compression, of a topic's largest batch and largest record.
type Limits struct{ Batch, Record int32 }

// topicLimits is a topic's Limits as they stand, after what its brokers have refused.
type topicLimits struct {
	batch  atomic.Int32
	record int32
}

func newTopicLimits(given Limits) *topicLimits {
	limits := &topicLimits{record: given.Record}
	limits.setBatch(given.Batch)
	return limits
}

func batchLimit(l *topicLimits) int32  { return l.batch.Load() }
func recordLimit(l *topicLimits) int32 { return l.record }

// setBatch makes every record go alone if the client cannot make batches so small.
func (l *topicLimits) setBatch(size int32) {
	if size < minBatchBytes {
		size = 0
	}
	l.batch.Store(size)
}

// refuse notes that a batch of at most this size was too large.
func (l *topicLimits) refuse(size int) {
	l.setBatch(int32(min(size, int(l.batch.Load())) / 2))
}

// BatchBytes is the most that a batch of just this record takes, before compression.
func BatchBytes(r *kgo.Record) int {
	size := recordFraming + len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += headerFraming + len(header.Key) + len(header.Value)
	}
	return size
}

// MaxMessageBytes returns a topic's max.message.bytes. One may be allowed to write to a topic, and not to read that.
func MaxMessageBytes(ctx context.Context, admin *kadm.Client, topic string) (limit int32, known bool) {
	described, _ := admin.DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, config := range resource.Configs {
			if config.Key == "max.message.bytes" {
				n, err := strconv.ParseInt(config.MaybeValue(), 10, 32)
				return int32(n), err == nil
			}
		}
	}
	return 0, false
}
