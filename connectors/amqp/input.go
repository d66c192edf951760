package amqp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync/atomic"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

const (
	fieldQueue           = "queue"
	fieldQueueDeclare    = "queue_declare"
	fieldAutoDelete      = "auto_delete"
	fieldBindingsDeclare = "bindings_declare"
	fieldConsumerTag     = "consumer_tag"
	fieldPrefetchCount   = "prefetch_count"
	fieldRejectPatterns  = "nack_reject_patterns"
)

func inputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Consumes a RabbitMQ queue.").
		Description(`
A message is acknowledged once it is delivered, so none is lost when the broker restarts or the pipeline is killed; some may come twice.
One that is not delivered goes back to the queue after a delay, which doubles from 0.1 to 30 seconds while that message keeps failing.

A batch is whatever has arrived, up to what the pipeline has lately finished in a second or two, so slow work is acknowledged message by message.

Headers become metadata under their own names, with their types. These are added, where set: `+
			"`amqp_exchange`, `amqp_routing_key`, `amqp_redelivered`, `amqp_delivery_tag`, `amqp_consumer_tag`, `amqp_delivery_mode`, "+
			"`amqp_content_type`, `amqp_content_encoding`, `amqp_correlation_id`, `amqp_reply_to`, `amqp_message_id`, `amqp_priority`, "+
			"`amqp_expiration`, `amqp_timestamp`, `amqp_type`, `amqp_user_id` and `amqp_app_id`.").
		Fields(
			urlsField(),
			service.NewStringField(fieldQueue).Description("The queue to consume.").Example("samples"),
			service.NewObjectField(fieldQueueDeclare,
				service.NewBoolField(fieldEnabled).Description("Whether to declare the queue.").Example(true).Default(false),
				service.NewBoolField(fieldDurable).Description("Whether the queue outlives a restart of the broker.").Example(false).Default(true),
				service.NewBoolField(fieldAutoDelete).Description("Whether the queue goes with its last consumer.").Example(true).Default(false),
				argumentsField("queue", map[string]any{"x-queue-type": "quorum", "x-dead-letter-exchange": "dead-letters"}),
			).Description("Creates the queue if it is missing, and checks its settings if it is not."),
			service.NewObjectListField(fieldBindingsDeclare,
				service.NewStringField(fieldExchange).Description("An exchange that exists.").Example("lab").Default(""),
				service.NewStringField(fieldKey).Description("The binding key.").Example("sample.*").Default(""),
			).Description("Binds the queue to exchanges.").
				Example([]any{map[string]any{fieldExchange: "lab", fieldKey: "sample.*"}}).Default([]any{}),
			service.NewStringField(fieldConsumerTag).
				Description("The consumer's name on the broker. If empty, one is made up.").Example("billing-1").Default(""),
			service.NewIntField(fieldPrefetchCount).
				Description("How many messages the broker may send ahead of their acknowledgements; 0 is no limit. Lower it to share slow work "+
					"among several consumers. Up to 10,000 messages that wait to be requeued are not counted, so the rest keep flowing; "+
					"but 1 keeps the queue's strict order.").
				Example(10).Default(500).
				LintRule(`root = if this < 0 || this > 65535 { "must be from 0 to 65535" }`),
			service.NewStringListField(fieldRejectPatterns).
				Description("Regular expressions. A message whose error matches one is rejected without requeue: "+
					"the queue's dead-letter exchange gets it, and if there is none the broker drops it.").
				Example([]string{"InvalidMessageError"}).Default([]string{}),
			service.NewTLSToggledField(fieldTLS),
		).
		Example("Dead-letter what cannot be parsed", "Messages that are not JSON go to the queue's dead-letter exchange.", `
input:
  amqp_0_9:
    urls: [ "amqp://guest:guest@127.0.0.1:5672/" ]
    queue: samples
    nack_reject_patterns: [ "failed processing" ]
pipeline:
  processors:
    - mapping: root = this
output:
  reject_errored:
    stdout: {}
`)
}

func init() {
	service.MustRegisterBatchInput(componentName, inputSpec(),
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
			in, err := newInput(conf, res.Logger())
			if err != nil {
				return nil, err
			}
			return delivery.Adopt(in, res, delivery.Rules{Replay: true, Redelivers: true, Place: in.placeOf}), nil
		})
}

type input struct {
	dialer   *dialer
	queue    queueConfig
	rejects  []*regexp.Regexp
	delays   *requeueDelays
	log      *service.Logger
	consumer atomic.Pointer[consumer]
}

func newInput(conf *service.ParsedConfig, log *service.Logger) (*input, error) {
	in := &input{delays: newRequeueDelays(), log: log}
	var err error
	if in.dialer, err = dialerFromConfig(conf); err != nil {
		return nil, err
	}
	if in.queue, err = queueFromConfig(conf); err != nil {
		return nil, err
	}
	patterns, err := conf.FieldStringList(fieldRejectPatterns)
	if err != nil {
		return nil, err
	}
	for _, pattern := range patterns {
		reject, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", fieldRejectPatterns, err)
		}
		in.rejects = append(in.rejects, reject)
	}
	return in, nil
}

func queueFromConfig(conf *service.ParsedConfig) (q queueConfig, err error) {
	declare := conf.Namespace(fieldQueueDeclare)
	var errs [8]error
	var bindings []*service.ParsedConfig
	q.name, errs[0] = conf.FieldString(fieldQueue)
	q.consumerTag, errs[1] = conf.FieldString(fieldConsumerTag)
	q.prefetch, errs[2] = conf.FieldInt(fieldPrefetchCount)
	q.declare, errs[3] = declare.FieldBool(fieldEnabled)
	q.durable, errs[4] = declare.FieldBool(fieldDurable)
	q.autoDelete, errs[5] = declare.FieldBool(fieldAutoDelete)
	q.arguments, errs[6] = argumentsFromConfig(declare)
	bindings, errs[7] = conf.FieldObjectList(fieldBindingsDeclare)
	if err := errors.Join(errs[:]...); err != nil {
		return q, err
	}
	if q.prefetch < 0 || q.prefetch > math.MaxUint16 {
		return q, fmt.Errorf("%s must be from 0 to %d, not %d", fieldPrefetchCount, math.MaxUint16, q.prefetch)
	}
	q.bindings = make([]binding, len(bindings))
	for i, b := range bindings {
		if q.bindings[i].exchange, err = b.FieldString(fieldExchange); err != nil {
			return q, err
		}
		if q.bindings[i].key, err = b.FieldString(fieldKey); err != nil {
			return q, err
		}
	}
	return q, nil
}

func (in *input) Connect(ctx context.Context) error {
	conn, err := in.dialer.dial(ctx)
	if err != nil {
		return err
	}
	c, err := startConsumer(conn, in.queue, in.log)
	if err != nil {
		hangUp(conn)
		return err
	}
	in.consumer.Store(c)
	return nil
}

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	c := in.consumer.Load()
	deliveries, err := c.receive(ctx)
	if err != nil {
		return nil, nil, err
	}
	batch := make(service.MessageBatch, len(deliveries))
	for i, d := range deliveries {
		batch[i] = messageFromDelivery(d)
	}
	return batch, func(_ context.Context, nack error) error {
		in.settle(c.ledger, deliveries, delivery.Outcomes(nack, len(deliveries)))
		return nil
	}, nil
}

func (in *input) placeOf(msg *service.Message) string {
	tag, _ := msg.MetaGet("amqp_delivery_tag")
	return fmt.Sprintf("queue %s, delivery %s", in.queue.name, tag)
}

// settle takes the outcomes of a batch, which are nil if all of it was delivered.
func (in *input) settle(l *ledger, deliveries []*amqp091.Delivery, outcomes []delivery.Outcome) {
	delivered := make([]uint64, 0, len(deliveries))
	for i, d := range deliveries {
		switch {
		case outcomes == nil || outcomes[i].Fate == delivery.Delivered:
			delivered = append(delivered, d.DeliveryTag)
			in.delays.forget(d)
		case outcomes[i].Fate != delivery.Rejected: // The broker requeues it when the channel closes.
		case in.isRejection(outcomes[i].Cause):
			in.delays.forget(d)
			l.reject(d.DeliveryTag)
		default:
			l.requeueAfter(d.DeliveryTag, d.ConsumerTag, in.delays.next(d))
		}
	}
	l.acknowledge(delivered)
}

func (in *input) isRejection(failure error) bool {
	for _, pattern := range in.rejects {
		if pattern.MatchString(failure.Error()) {
			return true
		}
	}
	return false
}

func (in *input) Close(context.Context) error {
	if c := in.consumer.Load(); c != nil {
		c.close()
	}
	return nil
}
