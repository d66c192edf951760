package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

const (
	firstReplayDelay = 10 * time.Millisecond
	maxReplayDelay   = 2 * time.Second
)

// input replays rejected messages itself. The engine's wrapper would hold up every partition while it backs
// off for one, and go on replaying the records of a partition that the group has taken away.
//
// The engine calls Connect, ReadBatch and Close from one goroutine.
type input struct {
	conf    inputConfig
	log     *service.Logger
	session *session
}

func newInput(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
	parsed, err := parseInputConfig(conf)
	if err != nil {
		return nil, err
	}
	return &input{conf: parsed, log: res.Logger()}, nil
}

func (in *input) Connect(ctx context.Context) (err error) {
	_ = in.Close(ctx)
	in.session, err = openSession(ctx, in.conf, in.log)
	return err
}

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	backlog := in.session.backlog
	for {
		f, err := backlog.next(ctx)
		if err != nil {
			return nil, nil, err
		}
		if len(f.records) == 0 { // It held only transaction markers.
			backlog.settle(f)
			continue
		}
		return f.messages(), func(_ context.Context, err error) error {
			in.acknowledge(backlog, f, err)
			return nil
		}, nil
	}
}

func (in *input) acknowledge(backlog *backlog, f *flight, err error) {
	if err == nil {
		backlog.settle(f)
		return
	}
	rejected := f.rejected(err)
	id, offset := f.partition.id, rejected[0].Offset
	if !in.conf.replay {
		in.log.Errorf("Skipping %d rejected records of partition %s, the first at offset %d: %v", len(rejected), id, offset, err)
		backlog.settle(f)
		return
	}
	f.rejections++
	if f.rejections&(f.rejections-1) == 0 { // Ever more rarely: the 1st, 2nd, 4th, 8th...
		in.log.Errorf("Partition %s is halted at offset %d until that record is delivered (attempt %d): %v", id, offset, f.rejections, err)
	}
	backlog.replay(f, rejected, min(firstReplayDelay<<min(f.rejections-1, 10), maxReplayDelay))
}

func (in *input) Close(context.Context) error {
	if in.session != nil {
		in.session.close()
		in.session = nil
	}
	return nil
}

// origin is a message's context, which its copies share. It traces a rejection back to a record.
type origin struct {
	context.Context
	record *kgo.Record
	flight *flight
}

type originKey struct{}

func (o *origin) Value(key any) any {
	switch key.(type) {
	case originKey:
		return o.record
	case kafkamsg.ProgressKey:
		return func() { o.flight.backlog.progress(o.flight, o.record) }
	}
	return o.Context.Value(key)
}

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
		origins[i] = origin{context.Background(), r, f}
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

// rejected returns the records that an error is about. That is all of them, unless each failed message can be traced.
func (f *flight) rejected(err error) []*kgo.Record {
	batchErr, ok := errors.AsType[*service.BatchError](err)
	if !ok {
		return f.records
	}
	failed := map[*kgo.Record]bool{}
	//nolint:staticcheck // Its successor passes over failed messages that it cannot trace, which would lose them.
	batchErr.WalkMessages(func(_ int, msg *service.Message, err error) bool {
		if err != nil {
			record, _ := msg.Context().Value(originKey{}).(*kgo.Record)
			failed[record] = true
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
