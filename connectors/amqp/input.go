package amqp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync"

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
	fieldStreamOffset    = "stream_offset"
	fieldRejectPatterns  = "nack_reject_patterns"
)

func inputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Consumes a RabbitMQ queue.").
		Description(`
A message is acknowledged once it is delivered, so none is lost when the broker restarts or the pipeline is killed; some may come twice.
One that is not delivered goes back to the queue after a delay, which doubles from 0.1 to 30 seconds while that message keeps failing.

The input starts with one message, and then fetches ahead what the pipeline finishes in about a second, up to 1,000 messages or 16 MiB.
Messages that a `+"`batching`"+` policy or a window holds are not counted. A batch is whatever has arrived. A stop finishes what has been fetched.

Headers become metadata under their own names, with their types, except that `+"`CC` becomes `amqp_cc`"+`, so that an output does not route by it again.
These are added, where set: `+
			"`amqp_exchange`, `amqp_routing_key`, `amqp_redelivered`, `amqp_delivery_tag`, `amqp_consumer_tag`, `amqp_delivery_mode`, "+
			"`amqp_content_type`, `amqp_content_encoding`, `amqp_correlation_id`, `amqp_reply_to`, `amqp_message_id`, `amqp_priority`, "+
			"`amqp_expiration`, `amqp_timestamp`, `amqp_type`, `amqp_user_id` and `amqp_app_id`.").
		Fields(
			urlsField(),
			service.NewStringField(fieldQueue).Description("The queue to consume.").Example("samples"),
			service.NewObjectField(fieldQueueDeclare,
				service.NewBoolField(fieldEnabled).Description("Whether to declare the queue.").Example(true).Default(false),
				service.NewBoolField(fieldDurable).
					Description("Whether the queue outlives a restart of the broker. Where the broker allows only durable queues, "+
						"as RabbitMQ 4.3 does by default, the input warns and declares a durable one.").
					Example(false).Default(true),
				service.NewBoolField(fieldAutoDelete).Description("Whether the queue goes with its last consumer.").Example(true).Default(false),
				argumentsField("queue", map[string]any{"x-queue-type": "quorum", "x-dead-letter-exchange": "dead-letters"}),
			).Description("Creates the queue if it is missing, and checks its settings if it is not."),
			service.NewObjectListField(fieldBindingsDeclare,
				service.NewStringField(fieldExchange).Description("An exchange that exists.").Example("lab").Default(""),
				service.NewStringField(fieldKey).Description("The binding key.").Example("sample.*").Default(""),
			).Description("Binds the queue to exchanges.").
				Example([]any{map[string]any{fieldExchange: "lab", fieldKey: "sample.*"}}).Default([]any{}),
			service.NewStringField(fieldConsumerTag).
				Description("The consumer's name on the broker, which gains a number each time the prefetch changes. If empty, one is made up.").
				Example("billing-1").Default(""),
			service.NewIntField(fieldPrefetchCount).
				Description("A ceiling on the messages that are fetched ahead of their acknowledgements, held ones included; 0 is none. "+
					"Up to 10,000 messages that wait to be requeued are not counted, so the rest keep flowing; but 1 keeps the queue's strict order.").
				Example(10).Default(0).
				LintRule(`root = if this < 0 || this > 65535 { "must be from 0 to 65535" }`),
			service.NewStringField(fieldStreamOffset).
				Description("Where each run starts, if the queue is a stream: `first`, `last` (its last chunk), `next`, an offset, an RFC 3339 time, "+
					"or an age such as `12h` or `7D`. A stream is refused without it. Each message's offset is in its metadata, as `x-stream-offset`. "+
					"A stream takes no message back, so the input itself replays one that is rejected.").
				Example("first").Default(""),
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
			return delivery.Adopt(in, res, delivery.Rules{
				Replay: true, Redelivers: in.offset == nil, Rewinds: in.offset != nil && in.offset != "next" && in.offset != "last",
				Place: in.placeOf, Drain: in.drain, OnHold: noteHold,
			}), nil
		})
}

// receiver is a consumer or a streamReader.
type receiver interface {
	receive(context.Context) (*batch, error)
	hold(b *batch, release func())
	settle(*batch, []delivery.Outcome)
	drain()
	stop()
}

type input struct {
	dialer  *dialer
	queue   queueConfig
	offset  any // Nil unless the queue is a stream.
	rejects []*regexp.Regexp
	delays  *requeueDelays
	log     *service.Logger

	mu       sync.Mutex
	receiver receiver
	draining bool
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
	offset, err := conf.FieldString(fieldStreamOffset)
	if err != nil || offset == "" {
		return in, err
	}
	if len(patterns) > 0 {
		return nil, fmt.Errorf("%s cannot be used with %s, as a stream has no dead letters: use on_error", fieldRejectPatterns, fieldStreamOffset)
	}
	in.offset, err = parseStreamOffset(offset)
	return in, err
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
	if _, isDraining := in.state(); isDraining {
		return service.ErrEndOfInput
	}
	r, err := in.connect(ctx)
	if !in.queue.durable && brokerMentions(err, "transient_nonexcl_queues") {
		in.log.Warnf("The broker allows no queue that is not durable, so queue %q will be durable", in.queue.name)
		in.queue.durable = true
		r, err = in.connect(ctx)
	}
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.receiver = r; in.draining {
		r.drain()
	}
	return nil
}

func (in *input) connect(ctx context.Context) (r receiver, err error) {
	t := &throttle{}
	conn, err := in.dialer.dial(ctx, t)
	if err != nil {
		return nil, err
	}
	s, err := openSession(conn, t, in.queue, in.log)
	switch {
	case err != nil:
	case in.offset != nil:
		r, err = startStreamReader(s, &in.offset)
	default:
		r, err = startConsumer(s, in.rejects, in.delays)
	}
	if err != nil {
		hangUp(conn)
	}
	return r, err
}

func (in *input) state() (r receiver, isDraining bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.receiver, in.draining
}

// holdKey leads from the first message of a batch to the function that notes its being held.
type holdKey struct{}

func noteHold(first *service.Message, release func()) {
	if hold, ok := first.Context().Value(holdKey{}).(func(release func())); ok {
		hold(release)
	}
}

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	r, _ := in.state()
	b, err := r.receive(ctx)
	if _, isDraining := in.state(); isDraining && errors.Is(err, service.ErrNotConnected) {
		return nil, nil, service.ErrEndOfInput
	} else if err != nil {
		return nil, nil, err
	}
	messages := make(service.MessageBatch, len(b.arrivals))
	for i, a := range b.arrivals {
		messages[i] = messageFromDelivery(&a.Delivery)
	}
	messages[0] = messages[0].WithContext(context.WithValue(context.Background(), holdKey{}, func(release func()) { r.hold(b, release) }))
	return messages, func(_ context.Context, nack error) error {
		r.settle(b, delivery.Outcomes(nack, len(b.arrivals)))
		return nil
	}, nil
}

func (in *input) placeOf(msg *service.Message) string {
	if offset, ok := msg.MetaGet(headerStreamOffset); ok {
		return fmt.Sprintf("stream %s, offset %s", in.queue.name, offset)
	}
	tag, _ := msg.MetaGet("amqp_delivery_tag")
	return fmt.Sprintf("queue %s, delivery %s", in.queue.name, tag)
}

func (in *input) drain() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.draining = true; in.receiver != nil {
		in.receiver.drain()
	}
}

func (in *input) Close(context.Context) error {
	if r, _ := in.state(); r != nil {
		r.stop()
	}
	return nil
}
