package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/batching"
	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// describeTimeout bounds the question of a topic's limit, which writing can do without.
const describeTimeout = 5 * time.Second

type output struct {
	connection kafkaconn.Settings
	options    []kgo.Opt
	template   *recordTemplate
	admin      *kadm.Client
	producer   *kafkaconn.Producer

	// rejectsToInput is false where another output may take or drop what this one rejects.
	rejectsToInput bool
	queued         func()
}

var errHeldBack = delivery.Transient(errors.New("held back behind an earlier record of its partition"))

func newOutput(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
	connection, connectionErr := kafkaconn.FromConfig(conf)
	options, optionsErr := producerOptions(conf)
	template, templateErr := newRecordTemplate(conf)
	policy, policyErr := batching.Policy(conf)
	maxInFlight, maxInFlightErr := conf.FieldMaxInFlight()
	if err := errors.Join(connectionErr, cmp.Or(optionsErr, templateErr), policyErr, maxInFlightErr); err != nil {
		return nil, policy, 0, err
	}
	out := &output{connection: connection, options: append(options, kafkaconn.WithLogger(res.Logger())), template: template}
	out.rejectsToInput, out.queued = plan.PlaceOf(res).RejectsToInput(), func() {}
	return out, policy, maxInFlight, kgo.ValidateOpts(connection.Options(options...)...)
}

// Connect is called until it first succeeds. From then on the client mends its own connections.
func (out *output) Connect(ctx context.Context) error {
	client, err := out.connection.Connect(ctx)
	if err != nil {
		return err
	}
	out.admin = kadm.NewClient(client)
	out.producer, err = out.connection.NewProducer(out.limitsOf, out.options...)
	return err
}

func (out *output) limitsOf(topic string) kafkaconn.Limits {
	ctx, cancel := context.WithTimeout(context.Background(), describeTimeout)
	defer cancel()
	limits := kafkaconn.Limits{Batch: out.template.maxBytes, Record: out.template.maxBytes}
	if limit, known := kafkaconn.MaxMessageBytes(ctx, out.admin, topic); known {
		limits.Batch = min(limits.Batch, limit)
	}
	return limits
}

// OnQueued implements delivery.Queuer.
func (out *output) OnQueued(queued func()) { out.queued = queued }

func (out *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	var (
		records  = make([]kgo.Record, len(batch))
		write    = newWrite(ctx, out.producer)
		failures = map[*kgo.Record]error{}
		fill     = out.template.forBatch(batch)
		halted   []*partition
	)
	for i, msg := range batch {
		if len(halted) > 0 {
			if from := originOf(msg); from != nil && slices.Contains(halted, from.flight.partition) {
				failures[&records[i]] = errHeldBack
				continue
			}
		}
		err := fill(i, &records[i])
		if err == nil {
			if err = write.add(&records[i]); err == nil {
				continue
			}
		}
		failures[&records[i]] = err
		if from := originOf(msg); from != nil && from.flight.halts && out.rejectsToInput {
			halted = append(halted, from.flight.partition)
		}
	}

	out.queued()

	var replaced []string
	refused := write.wait()
	for _, result := range refused {
		failures[result.Record] = out.classify(result.Record, result.Err, len(refused))
		if topic := result.Record.Topic; errors.Is(result.Err, kerr.UnknownTopicID) && !slices.Contains(replaced, topic) {
			replaced = append(replaced, topic)
			out.producer.Forget(topic)
		}
	}

	if len(failures) == 0 {
		return nil
	}
	return batch.WalkWithBatchedErrors(func(i int, _ *service.Message) error { return failures[&records[i]] })
}

// classify says whose fault it is that a record was refused. A broker refuses all the records of a request together.
func (out *output) classify(record *kgo.Record, err error, refused int) error {
	err = fmt.Errorf("cannot write to topic %s: %w", record.Topic, err)
	_, hasOneTopic := out.template.topic.Static()
	isAboutTopic := errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.TopicAuthorizationFailed) ||
		errors.Is(err, kerr.InvalidTopicException)
	isAboutRecord := errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) || errors.Is(err, kerr.CorruptMessage)
	_, isFromBroker := errors.AsType[*kerr.Error](err)
	isAboutPartition := out.template.partition != nil && !isFromBroker && !errors.Is(err, kgo.ErrRecordTimeout)
	switch {
	case isAboutTopic && !hasOneTopic, isAboutPartition, kafkaconn.IsTooLarge(err):
		return err
	case !isAboutRecord:
		return delivery.Transient(err)
	case refused > 1:
		return delivery.Shared(err)
	}
	return err
}

func (out *output) Close(context.Context) error {
	if out.producer != nil {
		out.producer.Close()
		out.admin.Close()
	}
	return nil
}
