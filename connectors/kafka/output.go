package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/batching"
	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

type output struct {
	connection kafkaconn.Settings
	options    []kgo.Opt
	template   *recordTemplate
	client     *kgo.Client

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
func (out *output) Connect(ctx context.Context) (err error) {
	out.client, err = out.connection.Connect(ctx, out.options...)
	return err
}

// OnQueued implements delivery.Queuer.
func (out *output) OnQueued(queued func()) { out.queued = queued }

func (out *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	var (
		records  = make([]kgo.Record, len(batch))
		sendable = make([]*kgo.Record, 0, len(batch))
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
			sendable = append(sendable, &records[i])
			continue
		}
		failures[&records[i]] = err
		if from := originOf(msg); from != nil && from.flight.halts && out.rejectsToInput {
			halted = append(halted, from.flight.partition)
		}
	}

	var replaced []string
	refused := out.produce(ctx, sendable)
	for _, result := range refused {
		topic := result.Record.Topic
		failures[result.Record] = out.classify(fmt.Errorf("cannot write to topic %s: %w", topic, result.Err), len(refused))
		if errors.Is(result.Err, kerr.UnknownTopicID) && !slices.Contains(replaced, topic) {
			replaced = append(replaced, topic)
		}
	}
	// A client keeps to the first topic that it saw under a name, until it is told to forget it.
	out.client.PurgeTopicsFromProducing(replaced...)

	if len(failures) == 0 {
		return nil
	}
	return batch.WalkWithBatchedErrors(func(i int, _ *service.Message) error { return failures[&records[i]] })
}

// produce sends records behind those of earlier writes, and returns the ones that were refused.
func (out *output) produce(ctx context.Context, records []*kgo.Record) (refused []kgo.ProduceResult) {
	if len(records) == 0 {
		out.queued()
		return nil
	}
	answered, finish := context.WithCancel(context.Background())
	remaining := len(records)
	note := func(record *kgo.Record, err error) { // The client makes one call at a time.
		if err != nil {
			refused = append(refused, kgo.ProduceResult{Record: record, Err: err})
		}
		if remaining--; remaining == 0 {
			finish()
		}
	}
	for _, record := range records {
		out.client.Produce(ctx, record, note)
	}
	out.queued()
	_ = out.client.Flush(answered) // It ends the client's lingering, and would wait for later writes too.
	<-answered.Done()
	return refused
}

// classify says whose fault it is that a record was refused. A broker refuses all the records of a request together.
func (out *output) classify(err error, refused int) error {
	_, hasOneTopic := out.template.topic.Static()
	isAboutTopic := errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.TopicAuthorizationFailed) ||
		errors.Is(err, kerr.InvalidTopicException)
	isAboutRecord := errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) ||
		errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) || errors.Is(err, kerr.CorruptMessage)
	_, isFromBroker := errors.AsType[*kerr.Error](err)
	isAboutPartition := out.template.partition != nil && !isFromBroker && !errors.Is(err, kgo.ErrRecordTimeout)
	switch {
	case isAboutTopic && !hasOneTopic, isAboutPartition:
		return err
	case !isAboutRecord:
		return delivery.Transient(err)
	case refused > 1:
		return delivery.Shared(err)
	}
	return err
}

func (out *output) Close(context.Context) error {
	if out.client != nil {
		out.client.Close()
	}
	return nil
}
