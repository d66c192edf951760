package amqp

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

const (
	fieldExchangeDeclare = "exchange_declare"
	fieldType            = "type"
	fieldContentType     = "content_type"
	fieldContentEncoding = "content_encoding"
	fieldCorrelationID   = "correlation_id"
	fieldReplyTo         = "reply_to"
	fieldMessageID       = "message_id"
	fieldPriority        = "priority"
	fieldExpiration      = "expiration"
	fieldMetadata        = "metadata"
	fieldPersistent      = "persistent"
	fieldMandatory       = "mandatory"
	fieldTimeout         = "timeout"
)

func outputSpec() *service.ConfigSpec {
	property := func(name, description, example string) *service.ConfigField {
		return service.NewInterpolatedStringField(name).Description(description).Example(example).Default("")
	}
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Publishes to a RabbitMQ exchange.").
		Description(`
A message counts as delivered once the broker confirms it. One that no queue takes is an error, for that message alone.
If the connection is lost, the batch is sent again on the next, so a message may arrive twice.
A message that `+"`rp_connect.rabbit:Encode`"+` has flagged is refused, until `+"`catch`"+` clears the flag.

Metadata becomes headers, with names and types unchanged, except for the `+"`amqp_*`"+` keys that the input adds, and the broker's own
`+"`x-delivery-count`, `x-acquired-count` and `x-stream-offset`. A list in `CC` or `BCC`"+` gives further routing keys.
While the broker has a memory or disk alarm, the output warns and waits.
A batch keeps its order; set `+"`max_in_flight: 1`"+` to keep the order between batches too.`).
		Fields(
			urlsField(),
			service.NewInterpolatedStringField(fieldExchange).
				Description("The exchange. The empty name is the default exchange, which routes to the queue that `key` names.").Example("lab"),
			service.NewObjectField(fieldExchangeDeclare,
				service.NewBoolField(fieldEnabled).Description("Whether to declare the exchange.").Example(true).Default(false),
				service.NewStringField(fieldType).Description("`direct`, `fanout`, `topic`, `headers`, or a plugin's type.").Example("topic").Default("direct"),
				service.NewBoolField(fieldDurable).Description("Whether the exchange outlives a restart of the broker.").Example(false).Default(true),
				argumentsField("exchange", map[string]any{"alternate-exchange": "unrouted"}),
			).Description("Creates the exchange if it is missing, and checks its settings if it is not."),
			property(fieldKey, "The routing key.", "sample.${! this.site }"),
			property(fieldType, "The `type` property.", "sample.created"),
			property(fieldContentType, "The `content_type` property.", "application/json").Default("application/octet-stream"),
			property(fieldContentEncoding, "The `content_encoding` property.", "gzip"),
			property(fieldCorrelationID, "The `correlation_id` property.", `${! @amqp_correlation_id.or("") }`),
			property(fieldReplyTo, "The `reply_to` property.", "replies"),
			property(fieldMessageID, "The `message_id` property.", "${! uuid_v4() }"),
			property(fieldPriority, "The priority, from 0 to 255.", "5"),
			property(fieldExpiration, "How long the message may wait in a queue, in milliseconds.", "60000"),
			service.NewMetadataExcludeFilterField(fieldMetadata).Description("Metadata to leave out of the headers."),
			service.NewBoolField(fieldPersistent).
				Description("Whether messages outlive a restart of the broker, in a durable queue.").Example(false).Default(true),
			service.NewBoolField(fieldMandatory).
				Description("Whether a message that no queue takes is an error. If false, the broker drops it.").Example(false).Default(true),
			service.NewOutputMaxInFlightField(),
			service.NewStringField(fieldTimeout).
				Description("How long to wait for a batch to be confirmed before failing it. If empty, there is no limit.").Example("30s").Default(""),
			service.NewTLSToggledField(fieldTLS),
		).
		Example("Route by a field", "Each line goes to a topic exchange, under a key taken from it.", `
input:
  stdin: {}
output:
  amqp_0_9:
    urls: [ "amqp://guest:guest@127.0.0.1:5672/" ]
    exchange: lab
    exchange_declare: { enabled: true, type: topic }
    key: sample.${! this.site }
    content_type: application/json
`)
}

func init() {
	service.MustRegisterBatchOutput(componentName, outputSpec(),
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			maxInFlight, err := conf.FieldMaxInFlight()
			if err != nil {
				return nil, service.BatchPolicy{}, 0, err
			}
			out, err := newOutput(conf, res.Logger())
			return out, service.BatchPolicy{}, maxInFlight, err
		})
}

type output struct {
	dialer    *dialer
	template  *template
	exchange  exchangeConfig
	mandatory bool
	timeout   time.Duration
	log       *service.Logger
	publisher atomic.Pointer[publisher]
}

func newOutput(conf *service.ParsedConfig, log *service.Logger) (*output, error) {
	out := &output{log: log}
	declare := conf.Namespace(fieldExchangeDeclare)
	var errs [8]error
	var timeout string
	out.dialer, errs[0] = dialerFromConfig(conf)
	out.template, errs[1] = templateFromConfig(conf)
	out.mandatory, errs[2] = conf.FieldBool(fieldMandatory)
	out.exchange.declare, errs[3] = declare.FieldBool(fieldEnabled)
	out.exchange.kind, errs[4] = declare.FieldString(fieldType)
	out.exchange.durable, errs[5] = declare.FieldBool(fieldDurable)
	out.exchange.arguments, errs[6] = argumentsFromConfig(declare)
	if timeout, errs[7] = conf.FieldString(fieldTimeout); timeout != "" {
		out.timeout, errs[7] = conf.FieldDuration(fieldTimeout)
	}
	return out, errors.Join(errs[:]...)
}

func (out *output) Connect(ctx context.Context) error {
	if p := out.publisher.Load(); p != nil && !p.conn.IsClosed() {
		return nil
	}
	conn, err := out.dialer.dial(ctx, nil)
	if err != nil {
		return err
	}
	p := &publisher{conn: conn, exchange: out.exchange, mandatory: out.mandatory}
	go p.watchAlarms(conn.NotifyBlocked(make(chan amqp091.Blocking, 1)), out.log)
	// A fixed exchange is declared now, so that queues can bind to it before the first message.
	if name, fixed := out.template.texts[fieldExchange].Static(); fixed {
		if err := p.declare(name); err != nil {
			hangUp(conn)
			return err
		}
	}
	out.publisher.Store(p)
	return nil
}

func (out *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	p := out.publisher.Load()
	if p.conn.IsClosed() {
		return service.ErrNotConnected
	}
	if out.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, out.timeout, delivery.Transient(fmt.Errorf("the broker did not confirm the message within %v", out.timeout)))
		defer cancel()
	}

	messages := out.template.render(batch, p.conn.Config.FrameSize)
	// A broker that is short of memory or disk stops reading, and the library's calls then block whatever the context says.
	published := make(chan struct{})
	go func() {
		defer close(published)
		p.publish(ctx, messages)
	}()
	select {
	case <-published:
	case <-ctx.Done():
		if alarm := p.alarm.Load(); alarm != nil {
			return fmt.Errorf("%w, as it has an alarm: %s", context.Cause(ctx), *alarm)
		}
		return context.Cause(ctx)
	}

	var batchErr *service.BatchError
	for i, m := range messages {
		switch {
		case m.err == nil:
			continue
		case p.conn.IsClosed():
			return service.ErrNotConnected
		case len(batch) == 1:
			return m.err
		case batchErr == nil:
			batchErr = service.NewBatchError(batch, m.err)
		}
		batchErr = batchErr.Failed(i, m.err)
	}
	if batchErr != nil {
		return batchErr
	}
	return nil
}

func (out *output) Close(context.Context) error {
	if p := out.publisher.Load(); p != nil {
		hangUp(p.conn)
	}
	return nil
}
