package registry

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/rp-connect-python/rp-connect-python/connectors/registry/internal/avro"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

const (
	fieldSubject       = "subject"
	fieldVersion       = "version"
	fieldSchema        = "schema"
	fieldRefreshPeriod = "refresh_period"
	fieldRawJSON       = "avro_raw_json"

	latestVersion = -1

	// subjectIdle is how long a subject is kept after it was last used.
	subjectIdle = time.Hour

	versionOrSchema = "only one of version and schema can be set"
)

func encodeSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Parsing", "Integration").
		Summary("Encodes messages as Avro, with a schema from a Confluent-compatible registry.").
		Description(`
It takes a structured value or JSON text. In JSON, `+"`bytes` and `fixed`"+` are base64, dates and times are ISO 8601, and a decimal is a string or a number. Under a top-level `+"`string` or `bytes`"+` schema, the content is the value itself. A tombstone or a null key passes as it is.

A missing field takes its default, or null if it can. Nothing is dropped or guessed: a message is flagged if it has a field that the schema lacks, a decimal with too many digits, or a value that suits two branches of a union equally. The `+"`redpanda`"+` output refuses a message while it has this flag.

While the registry cannot be reached, messages that need a new schema wait.`).
		Fields(sharedFields()...).
		Fields(
			service.NewInterpolatedStringField(fieldSubject).
				Description("The subject whose schema to use.").Example("invoices-value").Example("${! @kafka_topic }-value"),
			service.NewIntField(fieldVersion).
				Description("The version of the subject to use, instead of the latest.").Optional().Example(3),
			service.NewStringField(fieldSchema).
				Description("An Avro schema to use, as JSON text. It is registered under the subject when first needed.").
				Optional().Example(`{"type": "record", "name": "Invoice", "fields": [{"name": "id", "type": "long"}]}`),
			service.NewDurationField(fieldRefreshPeriod).
				Description("How often to look for a later version. A message that does not fit the version in hand prompts a look too.").
				Default("10m").Example("30s"),
			service.NewBoolField(fieldRawJSON).
				Description("Whether a union's value may stand bare. If false, any but null must be tagged with its type, as in `{\"string\": \"a\"}`.").
				Default(true).Example(false).Advanced(),
		).
		LintRule(fmt.Sprintf(`root = if this.exists("version") && this.exists("schema") { [ %q ] }`, versionOrSchema)).
		Example("Encode with the latest schema", "", `
pipeline:
  processors:
    - schema_registry_encode:
        url: http://localhost:8081
        subject: invoices-value
`)
}

type encoder struct {
	client    *client
	onKey     bool
	subject   *service.InterpolatedString
	version   int
	text      string // the schema to register, if any
	refresh   time.Duration
	tagUnions bool
	schemas   *cache[string]
}

func newEncoder(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
	client, onKey, sharedErr := sharedConfig(conf, res.Logger())
	subject, subjectErr := conf.FieldInterpolatedString(fieldSubject)
	refresh, refreshErr := conf.FieldDuration(fieldRefreshPeriod)
	raw, rawErr := conf.FieldBool(fieldRawJSON)
	err := errors.Join(sharedErr, subjectErr, refreshErr, rawErr)
	if err != nil {
		return nil, err
	}
	e := &encoder{
		client: client, onKey: onKey, subject: subject, version: latestVersion,
		refresh: refresh, tagUnions: !raw, schemas: newCache[string](subjectIdle),
	}

	switch {
	case conf.Contains(fieldVersion) && conf.Contains(fieldSchema):
		return nil, errors.New(versionOrSchema)
	case conf.Contains(fieldVersion):
		if e.version, err = conf.FieldInt(fieldVersion); err == nil && e.version < 1 {
			err = fmt.Errorf("%s must be at least 1, not %d", fieldVersion, e.version)
		}
	case conf.Contains(fieldSchema):
		if e.text, err = conf.FieldString(fieldSchema); err != nil {
			return nil, err
		}
		if _, err = avro.Parse(e.text); err != nil {
			err = fmt.Errorf("%s is not a valid Avro schema: %w", fieldSchema, err)
		}
	}
	return e, err
}

// ProcessBatch fails only when ctx ends. The engine then rejects the batch, so nothing passes unencoded.
func (e *encoder) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	var (
		subjects = batch.InterpolationExecutor(e.subject)
		last     string
		known    answer
		scratch  []byte
		direct   avro.Transcoder
	)
	for i, msg := range batch {
		source, present := e.read(msg)
		if !present {
			continue
		}
		subject, err := subjects.TryString(i)
		if err == nil && subject == "" {
			err = errors.New("the subject is empty")
		}
		if err == nil && (known.Schema == nil || subject != last) {
			last, known = subject, e.lookUp(ctx, subject, e.refresh)
			if known.err != nil {
				err = fmt.Errorf("no usable schema: %w", known.err) // rp_connect.kafka looks for these words.
			}
		}
		if err == nil && errors.Is(msg.GetError(), errNotDecoded) {
			err = errors.New("the message is still as it came")
		}
		if err == nil {
			if scratch, err = e.encode(scratch[:0], known.schema, source, &direct); err != nil {
				// It may have been made for a version that is newer than ours.
				if newer := e.lookUp(ctx, subject, retryAfter); newer.err == nil && newer.id != known.id {
					known = newer
					scratch, err = e.encode(scratch[:0], known.schema, source, &direct)
				}
			}
		}

		switch {
		case err == nil && e.onKey:
			msg.MetaSetMut(kafkamsg.Key, slices.Clone(scratch))
			dropIDHeader(msg, e.onKey)
		case err == nil:
			msg.SetBytes(slices.Clone(scratch))
			dropIDHeader(msg, e.onKey)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		default:
			e.flag(msg, subject, err)
		}
	}
	return []service.MessageBatch{batch}, nil
}

func (e *encoder) encode(buf []byte, s schema, from source, direct *avro.Transcoder) ([]byte, error) {
	buf, _ = new(sr.ConfluentHeader).AppendEncode(buf, s.id, nil) // It never fails.
	header := len(buf)
	buf, err := from.appendTo(buf, s.Schema, e.tagUnions, direct)
	if err == nil && s.IsBytes() { // Confluent's serialisers write top-level bytes without their length.
		_, size := binary.Varint(buf[header:])
		buf = slices.Delete(buf, header, header+size)
	}
	return buf, err
}

// flag keeps an earlier error in sight, as that is the likelier cause.
func (e *encoder) flag(msg *service.Message, subject string, err error) {
	err = fmt.Errorf("%w the %s for subject %s: %w", kafkamsg.ErrNotEncoded, partName(e.onKey), subject, err)
	if earlier := msg.GetError(); earlier != nil {
		err = fmt.Errorf("%w (it had already failed: %w)", err, earlier)
	}
	msg.SetError(err)
}

// lookUp returns a subject's schema. If that is the latest version, and older than maxAge, it asks again.
func (e *encoder) lookUp(ctx context.Context, subject string, maxAge time.Duration) answer {
	ask := func() (schema, error) {
		if e.text != "" {
			return e.client.register(ctx, subject, e.text)
		}
		return e.client.byVersion(ctx, subject, e.version)
	}

	known, found := e.schemas.get(subject)
	if !found {
		fetched, err := e.client.persist(ctx, ask)
		if ctx.Err() != nil {
			return answer{err: ctx.Err()}
		}
		return e.schemas.put(subject, fetched, err)
	}
	if known.err != nil || e.text != "" || e.version != latestVersion || time.Since(known.asked) < maxAge {
		return known
	}
	fetched, err := ask()
	if isOutage(err) {
		e.client.log.Warnf("Cannot refresh subject %s, so schema %d stays in use: %v", subject, known.id, err)
		fetched, err = known.schema, nil
	}
	return e.schemas.put(subject, fetched, err)
}

func (*encoder) Close(context.Context) error { return nil }
