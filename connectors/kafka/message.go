package kafka

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

// messages makes a message of each record, with the record's key, headers and place as its metadata.
func (f *flight) messages() service.MessageBatch {
	var (
		batch   = make(service.MessageBatch, len(f.records))
		origins = make([]origin, len(f.records))

		// Boxing a value allocates, so those that repeat are boxed once.
		topic, partition any = f.partition.id.topic, int64(f.partition.id.number)
		millis, seconds  any
	)
	for i, r := range f.records {
		if i == 0 || !r.Timestamp.Equal(f.records[i-1].Timestamp) {
			millis, seconds = r.Timestamp.UnixMilli(), r.Timestamp.Unix()
		}
		origins[i] = origin{Context: context.Background(), record: r, flight: f}
		msg := service.NewMessage(r.Value).WithContext(&origins[i])
		for _, header := range r.Headers {
			if header.Value == nil {
				msg.MetaSetMut(header.Key, nil)
			} else {
				msg.MetaSetMut(header.Key, string(header.Value))
			}
		}
		if r.Key == nil {
			msg.MetaDelete(kafkamsg.Key)
		} else {
			msg.MetaSetMut(kafkamsg.Key, string(r.Key))
		}
		msg.MetaSetMut(metaTopic, topic)
		msg.MetaSetMut(metaPartition, partition)
		msg.MetaSetMut(metaOffset, r.Offset)
		msg.MetaSetMut(metaTimestampMs, millis)
		msg.MetaSetMut(metaTimestampUnix, seconds)
		msg.MetaSetMut(metaLag, max(0, f.highWatermark-r.Offset-1))
		msg.MetaSetMut(kafkamsg.Tombstone, r.Value == nil)
		batch[i] = msg
	}
	return batch
}
