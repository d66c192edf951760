package registry

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/connectors/registry/internal/avro"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

const (
	fieldAvro          = "avro"
	fieldRawUnions     = "raw_unions"
	fieldLogicalTypes  = "preserve_logical_types"
	fieldCacheDuration = "cache_duration"

	metaSchemaID    = "schema_id"
	metaKeySchemaID = "key_schema_id"
	metaTopic       = "kafka_topic"
)

var errNotDecoded = errors.New("cannot decode")

func decodeSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Parsing", "Integration").
		Summary("Decodes Avro records with the schemas that they name in a Confluent-compatible registry.").
		Description(`
Python sees real `+"`bytes`, `datetime`, `date`, `time`, `Decimal` and `UUID`"+` values. Bloblang sees bytes and timestamps, and the rest as text. Under a top-level `+"`string` or `bytes`"+` schema, the content is the value itself. A tombstone or a null key passes as it is.

The schema's id or GUID is read from the header `+"`__value_schema_id` or `__key_schema_id`"+`, which is then removed, or else from the start of the record. It is put in the metadata `+"`schema_id`, or for a key `key_schema_id`"+`.

A record that cannot be decoded is flagged, and keeps its bytes. While the registry cannot be reached, messages wait.`).
		Fields(sharedFields()...).
		Fields(
			service.NewInterpolatedStringField(fieldSubject).
				Description("The subject in whose context ids are looked up, or just that context. By default it is the context that has the id under a subject named after the record's topic.").
				Optional().Example(":.prod:payments").Example(":.prod:").Advanced(),
			service.NewObjectField(fieldAvro,
				service.NewBoolField(fieldRawUnions).
					Description("Whether a union's value stands bare. If false, any but null is tagged with its type, as in `{\"string\": \"a\"}`.").
					Default(true).Example(false),
				service.NewBoolField(fieldLogicalTypes).
					Description("Whether logical types are converted. If false, dates and times stay the integers that are stored, and decimals and UUIDs are text.").
					Default(true).Example(false),
			).Description("The form of decoded values."),
			service.NewDurationField(fieldCacheDuration).
				Description("How long a schema is kept after it was last used.").
				Default("10m").Example("1h").Advanced(),
		).
		Example("Decode keys and values", "", `
pipeline:
  processors:
    - schema_registry_decode:
        url: http://localhost:8081
    - schema_registry_decode:
        url: http://localhost:8081
        part: key
`)
}

type decoder struct {
	client  *client
	onKey   bool
	subject *service.InterpolatedString // nil if it goes by the topic
	options avro.DecodeOptions
	schemas *cache[origin]
}

// origin is all that decides a record's schema.
type origin struct {
	id             schemaID
	subject, topic string // At most one is set.
}

func newDecoder(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
	client, onKey, sharedErr := sharedConfig(conf, res.Logger())
	rawUnions, rawUnionsErr := conf.FieldBool(fieldAvro, fieldRawUnions)
	logicalTypes, logicalTypesErr := conf.FieldBool(fieldAvro, fieldLogicalTypes)
	idle, idleErr := conf.FieldDuration(fieldCacheDuration)
	var (
		subject    *service.InterpolatedString
		subjectErr error
	)
	if conf.Contains(fieldSubject) {
		subject, subjectErr = conf.FieldInterpolatedString(fieldSubject)
	}
	return &decoder{
		client:  client,
		onKey:   onKey,
		options: avro.DecodeOptions{TagUnions: !rawUnions, Underlying: !logicalTypes},
		schemas: newCache[origin](idle),
		subject: subject,
	}, errors.Join(sharedErr, rawUnionsErr, logicalTypesErr, idleErr, subjectErr)
}

// ProcessBatch fails only when ctx ends. The engine then rejects the batch, so nothing passes undecoded.
func (d *decoder) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	var (
		last     origin
		known    schema
		subjects *service.MessageBatchInterpolationExecutor
	)
	if d.subject != nil {
		subjects = batch.InterpolationExecutor(d.subject)
	}
	for i, msg := range batch {
		data, present := d.read(msg)
		if !present {
			continue
		}
		id, body, err := unframe(msg, d.onKey, data)
		from := origin{id: id}
		if subjects == nil {
			from.topic, _ = msg.MetaGet(metaTopic)
		} else if err == nil {
			from.subject, err = subjects.TryString(i)
		}
		if err != nil {
			msg.SetError(fmt.Errorf("%w the %s: %w", errNotDecoded, partName(d.onKey), err))
			continue
		}
		if known.Schema == nil || from != last {
			last = from
			if known, err = d.schema(ctx, from); ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		if err == nil {
			batch[i], err = d.decode(msg, known, id, body)
		}
		if err != nil {
			msg.SetError(fmt.Errorf("%w the %s with schema %s: %w", errNotDecoded, partName(d.onKey), id, err))
		}
	}
	return []service.MessageBatch{batch}, nil
}

func partName(onKey bool) string {
	if onKey {
		return "key"
	}
	return "value"
}

// read returns the bytes to decode, unless they stand for null.
func (d *decoder) read(msg *service.Message) ([]byte, bool) {
	if d.onKey {
		key, _ := msg.MetaGet(kafkamsg.Key)
		value, found := msg.MetaGetMut(kafkamsg.Key)
		return []byte(key), found && value != nil
	}
	content, _ := msg.AsBytes()
	return content, !kafkamsg.IsTombstone(msg)
}

func (d *decoder) schema(ctx context.Context, from origin) (schema, error) {
	known, found := d.schemas.get(from)
	if found {
		return known.schema, known.err
	}
	fetched, err := d.client.persist(ctx, func() (schema, error) { return d.client.byID(ctx, from, partName(d.onKey)) })
	if ctx.Err() == nil {
		d.schemas.put(from, fetched, err)
	}
	return fetched, err
}

func (d *decoder) decode(msg *service.Message, s schema, id schemaID, body []byte) (*service.Message, error) {
	if s.IsBytes() { // Confluent's serialisers write top-level bytes without their length.
		body = append(binary.AppendVarint(nil, int64(len(body))), body...)
	}
	value, typed, err := s.Decode(body, d.options)
	if err != nil {
		return msg, err
	}

	slot, idSlot := logical.Content, metaSchemaID
	switch {
	case d.onKey:
		slot, idSlot = kafkamsg.Key, metaKeySchemaID
		msg.MetaSetMut(kafkamsg.Key, value)
	case s.IsText():
		content, _ := asBytes(value)
		msg.SetBytes(content)
		// The content alone does not say whether it is text.
		msg = logical.Attach(msg, logical.Content, content, func() any { return value })
	default:
		msg.SetStructured(value)
	}
	if id.guid != "" {
		msg.MetaSetMut(idSlot, id.guid)
	} else {
		msg.MetaSetMut(idSlot, int64(id.number))
	}
	dropIDHeader(msg, d.onKey)
	if typed != nil {
		msg = logical.Attach(msg, slot, value, typed)
	}
	return msg, nil
}

func asBytes(value any) ([]byte, bool) {
	if text, ok := value.(string); ok {
		return []byte(text), true
	}
	b, ok := value.([]byte)
	return b, ok
}

func (*decoder) Close(context.Context) error { return nil }
