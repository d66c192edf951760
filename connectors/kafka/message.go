package kafka

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

// logAppendTime is the type of a timestamp that the broker set, in place of the producer's.
const logAppendTime = 1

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
		if len(r.Headers) > 0 {
			setHeaders(msg, r.Headers)
		}
		if r.Attrs.TimestampType() == logAppendTime {
			msg.MetaSetMut(metaTimestampType, "LogAppendTime")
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

// setHeaders makes metadata of a record's headers. A name that is repeated gets a list of its values, in order.
func setHeaders(msg *service.Message, headers []kgo.RecordHeader) {
	for _, header := range headers {
		if header.Key == metaTimestampType { // The input's other metadata are always set, or removed, afterwards.
			continue
		}
		var value any
		if header.Value != nil {
			value = string(header.Value)
		}
		if earlier, repeated := msg.MetaGetMut(header.Key); repeated {
			list, isList := earlier.([]any)
			if !isList {
				list = []any{earlier}
			}
			value = append(list, value)
		}
		msg.MetaSetMut(header.Key, value)
	}
}
