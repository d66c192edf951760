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
	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

type output struct {
	connection kafkaconn.Settings
	options    []kgo.Opt
	template   *recordTemplate
	client     *kgo.Client

	// rejectsToInput is false where another output may take or drop what this one rejects.
	rejectsToInput bool
}

var errHeldBack = errors.New("held back behind an earlier record of its partition")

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
	_, path := private.Place(res)
	out.rejectsToInput = slices.Index(path, "output") == 0 && !slices.Contains(path, "fallback") && !slices.Contains(path, "drop_on")
	return out, policy, maxInFlight, kgo.ValidateOpts(connection.Options(options...)...)
}

// Connect is called until it first succeeds. From then on the client mends its own connections.
func (out *output) Connect(ctx context.Context) (err error) {
	out.client, err = out.connection.Connect(ctx, out.options...)
	return err
}

func (out *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	var (
		records  = make([]kgo.Record, len(batch))
		sendable = make([]*kgo.Record, 0, len(batch))
		failures = map[*kgo.Record]error{}
		fill     = out.template.forBatch(batch)
		halted   []*flight
	)
	for i, msg := range batch {
		if len(halted) > 0 {
			if from := originOf(msg); from != nil && slices.Contains(halted, from.flight) {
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
			halted = append(halted, from.flight)
		}
	}

	var replaced []string
	for _, result := range out.client.ProduceSync(ctx, sendable...) {
		if result.Err == nil {
			continue
		}
		topic := result.Record.Topic
		failures[result.Record] = fmt.Errorf("cannot write to topic %s: %w", topic, result.Err)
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

func (out *output) Close(context.Context) error {
	if out.client != nil {
		out.client.Close()
	}
	return nil
}
