package kafka

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

// input has one batch of each partition under way, unless it is `unordered_processing`, and so keeps their order. A
// batch that something downstream holds does not count.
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
	in := &input{conf: parsed, log: res.Logger()}
	rules := delivery.Rules{
		Replay: parsed.replay, Rewinds: parsed.group != "" || !parsed.fromLatest, Independent: true,
		Place: placeOf, OnWait: in.halt, MayReplay: mayReplay, OnHold: onHold, IsRevoked: isRevoked,
	}
	if parsed.checkpointLimit.records == 0 {
		rules.Key, rules.Partition = keyOf, partitionOf
	}
	return delivery.Adopt(in, res, rules), nil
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
		f.halts = in.conf.replay && in.conf.checkpointLimit.records == 0
		count := len(f.records)
		return f.messages(), func(_ context.Context, err error) error {
			in.acknowledge(f, delivery.Outcomes(err, count))
			return nil
		}, nil
	}
}

func (in *input) Close(context.Context) error {
	if in.session != nil {
		in.session.close()
		in.session = nil
	}
	return nil
}

// origin is a message's context, which its copies share. It leads back to a record.
type origin struct {
	context.Context
	record *kgo.Record
	flight *flight
}

type originKey struct{}

// originOf returns nil for a message that is no copy of a consumed one.
func originOf(msg *service.Message) *origin {
	o, _ := msg.Context().Value(originKey{}).(*origin)
	return o
}

func (o *origin) Value(key any) any {
	switch key.(type) {
	case originKey:
		return o
	case kafkamsg.ProgressKey:
		return func() { o.flight.backlog.progress(o.flight, o.record.LeaderEpoch, o.record.Offset+1) }
	}
	return o.Context.Value(key)
}
