package amqp

import (
	"fmt"
	"strconv"
	"strings"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// frameReserve is the part of a header frame kept for its framing and the fixed-width properties.
const frameReserve = 64

// unencodedMark is in the error flag of a message that rp_connect.rabbit:Encode failed on, which no consumer could read.
const unencodedMark = "InvalidRecordError"

// outgoing is a message on its way to the broker.
type outgoing struct {
	exchange, key string
	amqp091.Publishing
	err error // Why it was not delivered.
}

// textFields says where each of the output's interpolated fields goes.
var textFields = map[string]func(m *outgoing, text string) error{
	fieldExchange:        func(m *outgoing, text string) error { m.exchange = text; return nil },
	fieldKey:             func(m *outgoing, text string) error { m.key = text; return nil },
	fieldType:            func(m *outgoing, text string) error { m.Type = text; return nil },
	fieldContentType:     func(m *outgoing, text string) error { m.ContentType = text; return nil },
	fieldContentEncoding: func(m *outgoing, text string) error { m.ContentEncoding = text; return nil },
	fieldCorrelationID:   func(m *outgoing, text string) error { m.CorrelationId = text; return nil },
	fieldReplyTo:         func(m *outgoing, text string) error { m.ReplyTo = text; return nil },
	fieldMessageID:       func(m *outgoing, text string) error { m.MessageId = text; return nil },
	fieldPriority: func(m *outgoing, text string) error {
		priority, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return fmt.Errorf("expected a whole number from 0 to 255, got %q", text)
		}
		m.Priority = uint8(priority)
		return nil
	},
	fieldExpiration: func(m *outgoing, text string) error {
		if _, err := strconv.ParseUint(text, 10, 64); err != nil {
			return fmt.Errorf("expected a whole number of milliseconds, got %q", text)
		}
		m.Expiration = text
		return nil
	},
}

func setText(m *outgoing, field, text string) error {
	if text == "" {
		return nil
	}
	if len(text) > maxShortString {
		return fmt.Errorf("%s: %.40q... has %d bytes, and AMQP allows %d", field, text, len(text), maxShortString)
	}
	if err := textFields[field](m, text); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// template turns the engine's messages into AMQP ones.
type template struct {
	texts   map[string]*service.InterpolatedString
	headers *service.MetadataExcludeFilter
	base    outgoing // What is the same for every message.
}

func templateFromConfig(conf *service.ParsedConfig) (*template, error) {
	t := &template{texts: map[string]*service.InterpolatedString{}}
	persistent, err := conf.FieldBool(fieldPersistent)
	if err != nil {
		return nil, err
	}
	t.base.DeliveryMode = amqp091.Transient
	if persistent {
		t.base.DeliveryMode = amqp091.Persistent
	}
	if t.headers, err = conf.FieldMetadataExcludeFilter(fieldMetadata); err != nil {
		return nil, err
	}
	for field := range textFields {
		if t.texts[field], err = conf.FieldInterpolatedString(field); err != nil {
			return nil, err
		}
		if text, fixed := t.texts[field].Static(); fixed {
			if err := setText(&t.base, field, text); err != nil {
				return nil, err
			}
		}
	}
	return t, nil
}

// render gives a message for each of the batch's. One that the broker would hang up on gets its err set instead.
func (t *template) render(batch service.MessageBatch, frameSize int) []*outgoing {
	varying := map[string]*service.MessageBatchInterpolationExecutor{}
	for field, text := range t.texts {
		if _, fixed := text.Static(); !fixed {
			varying[field] = batch.InterpolationExecutor(text)
		}
	}
	messages := make([]*outgoing, len(batch))
	for i, msg := range batch {
		m := t.base
		messages[i] = &m
		if flag := msg.GetError(); flag != nil && strings.Contains(flag.Error(), unencodedMark) {
			m.err = fmt.Errorf("not publishing a message that could not be encoded: %w", flag)
			continue
		}
		if m.err = interpolate(&m, varying, i); m.err != nil {
			continue
		}
		if m.err = t.setHeaders(&m, msg, frameSize); m.err != nil {
			continue
		}
		m.Body, m.err = msg.AsBytes()
	}
	return messages
}

func interpolate(m *outgoing, fields map[string]*service.MessageBatchInterpolationExecutor, index int) error {
	for field, executor := range fields {
		text, err := executor.TryString(index)
		if err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		if err := setText(m, field, text); err != nil {
			return err
		}
	}
	return nil
}

func (t *template) setHeaders(m *outgoing, msg *service.Message, frameSize int) error {
	m.Headers = amqp091.Table{}
	size := len(m.Type) + len(m.ContentType) + len(m.ContentEncoding) + len(m.CorrelationId) + len(m.ReplyTo) + len(m.MessageId) + len(m.Expiration)
	err := t.headers.WalkMut(msg, func(name string, value any) error {
		if describesDelivery(name) {
			return nil
		}
		n, err := setTableField(m.Headers, name, value)
		size += n
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", fieldMetadata, err)
	}
	if limit := frameSize - frameReserve; frameSize > 0 && size > limit {
		return fmt.Errorf("the headers take %d bytes, and the broker allows %d: leave some out with %s.exclude_prefixes", size, limit, fieldMetadata)
	}
	return nil
}
