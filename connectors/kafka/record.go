package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
	"github.com/rp-connect-python/rp-connect-python/internal/rows"
)

const lostKey = "%s: the metadata `%s` is gone, because a `python` processor with `batch: true` made new rows of messages " +
	"that differ in it. Change the `messages` in place, so that each keeps its metadata, or make each row a " +
	"`Message(value, {%q: ...})`"

// recordTemplate makes records of messages.
type recordTemplate struct {
	topic, key, partition, timestamp *service.InterpolatedString // nil where not set

	topicType, keyType *service.InterpolatedString // see typeOf
	keyText            string
	headers            *service.MetadataFilter

	maxBytes int32
}

func newRecordTemplate(conf *service.ParsedConfig) (*recordTemplate, error) {
	var t recordTemplate
	for name, field := range map[string]**service.InterpolatedString{
		fieldTopic: &t.topic, fieldKey: &t.key, fieldPartition: &t.partition, fieldTimestampMs: &t.timestamp,
	} {
		text, err := conf.FieldInterpolatedString(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if static, ok := text.Static(); !ok || static != "" {
			*field = text
		}
	}
	topic, topicErr := conf.FieldString(fieldTopic)
	key, keyErr := conf.FieldString(fieldKey)
	partitioner, partitionerErr := conf.FieldString(fieldPartitioner)
	headers, headersErr := conf.FieldMetadataFilter(fieldMetadata)
	maxBytes, maxBytesErr := fieldSize(conf, fieldMaxMessageBytes, 512)
	if err := errors.Join(topicErr, keyErr, partitionerErr, headersErr, maxBytesErr); err != nil {
		return nil, err
	}
	if t.topic == nil {
		return nil, errors.New("topic is empty")
	}
	if (partitioner == "manual") != (t.partition != nil) {
		return nil, errors.New(partitionNeedsManual)
	}
	t.headers, t.maxBytes = headers, maxBytes
	t.topicType, t.keyType, t.keyText = typeOf(topic), typeOf(key), key
	return &t, nil
}

// typeOf returns what gives the type of a field's value, or nil unless the field is a single expression.
func typeOf(field string) *service.InterpolatedString {
	inner, ok := strings.CutPrefix(field, "${!")
	if !ok || !strings.HasSuffix(inner, "}") || strings.Contains(inner, "${!") {
		return nil
	}
	// This parses only if all that is between the outer braces is one expression.
	kind, _ := service.NewInterpolatedString("${! (" + strings.TrimSuffix(inner, "}") + ").type() }")
	return kind
}

// isNull tells a null from the text "null", which interpolation makes of both.
func isNull(text string, fieldType *service.MessageBatchInterpolationExecutor, i int) bool {
	if text != "null" || fieldType == nil {
		return false
	}
	kind, _ := fieldType.TryString(i)
	return kind != "string" && kind != "bytes"
}

// forBatch returns a function that fills in the record for one of a batch's messages.
func (t *recordTemplate) forBatch(batch service.MessageBatch) func(int, *kgo.Record) error {
	executor := func(text *service.InterpolatedString) *service.MessageBatchInterpolationExecutor {
		if text == nil {
			return nil
		}
		return batch.InterpolationExecutor(text)
	}
	topic, topicType := executor(t.topic), executor(t.topicType)
	key, keyType := executor(t.key), executor(t.keyType)
	partition, timestamp := executor(t.partition), executor(t.timestamp)
	now, headers := time.Now(), t.recordHeaders()

	return func(i int, r *kgo.Record) (err error) {
		if r.Value, err = recordValue(batch[i]); err != nil {
			return err
		}
		if r.Topic, err = topic.TryString(i); err != nil {
			return fmt.Errorf("%s: %w", fieldTopic, err)
		}
		if isNull(r.Topic, topicType, i) {
			return fmt.Errorf("%s: expected a name, got null", fieldTopic)
		}
		if key != nil {
			if r.Key, err = recordKey(key, keyType, i); err != nil {
				return fmt.Errorf("%s: %w", fieldKey, err)
			}
			if r.Key == nil || bytes.Contains(r.Key, []byte("null")) {
				if name := rows.LostMetadataIn(batch[i], t.keyText); name != "" {
					return delivery.Fatal(fmt.Errorf(lostKey, fieldKey, name, name))
				}
			}
		}
		if partition != nil {
			number, err := wholeNumber(partition, i, 31)
			if err != nil {
				return fmt.Errorf("%s: %w", fieldPartition, err)
			}
			r.Partition = int32(number)
		}
		r.Timestamp = now
		if timestamp != nil {
			millis, err := wholeNumber(timestamp, i, 43) // The client counts in nanoseconds, which end in 2262.
			if err != nil {
				return fmt.Errorf("%s: %w", fieldTimestampMs, err)
			}
			r.Timestamp = time.UnixMilli(millis)
		}
		r.Headers = headers(batch[i])
		// The client would find this too, but only once the records after it had been sent.
		if size := kafkaconn.BatchBytes(r); size > int(t.maxBytes) {
			return fmt.Errorf("MESSAGE_TOO_LARGE: the record takes %d bytes with its framing, and %s is %d", size, fieldMaxMessageBytes, t.maxBytes)
		}
		return nil
	}
}

func recordValue(msg *service.Message) ([]byte, error) {
	if err := msg.GetError(); errors.Is(err, kafkamsg.ErrNotEncoded) {
		return nil, fmt.Errorf("refusing a message that is flagged by schema_registry_encode: %w", err)
	}
	if kafkamsg.IsTombstone(msg) {
		return nil, nil
	}
	value, err := msg.AsBytes()
	switch {
	case err != nil || len(value) > 0:
		return value, err
	case msg.HasStructured(): // The engine's JSON encoder fails in silence.
		return nil, errors.New("the message holds a value that JSON cannot, such as NaN")
	default:
		return []byte{}, nil
	}
}

func recordKey(key, keyType *service.MessageBatchInterpolationExecutor, i int) ([]byte, error) {
	text, err := key.TryBytes(i)
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		return []byte{}, nil
	}
	if isNull(string(text), keyType, i) {
		return nil, nil
	}
	return text, nil
}

func wholeNumber(field *service.MessageBatchInterpolationExecutor, i, bits int) (int64, error) {
	text, err := field.TryString(i)
	if err != nil {
		return 0, err
	}
	// As a float, because Bloblang writes the results of its arithmetic like 1.7e+12.
	number, err := strconv.ParseFloat(text, 64)
	if limit := int64(1) << bits; err != nil || number < 0 || number >= float64(limit) || number != float64(int64(number)) {
		return 0, fmt.Errorf("expected a whole number from 0 to %d, got %q", limit-1, text)
	}
	return int64(number), nil
}

// recordHeaders returns a function that makes the headers of a batch's messages, sorted by name.
func (t *recordTemplate) recordHeaders() func(*service.Message) []kgo.RecordHeader {
	if t.headers.IsEmpty() {
		return func(*service.Message) []kgo.RecordHeader { return nil }
	}
	selected := map[string]bool{} // Patterns are slow, and the messages have much the same names.
	return func(msg *service.Message) (headers []kgo.RecordHeader) {
		_ = msg.MetaWalkMut(func(name string, value any) error {
			isSelected, known := selected[name]
			if !known {
				isSelected = t.headers.Match(name)
				selected[name] = isSelected
			}
			if isSelected {
				headers = appendHeaders(headers, msg, name, value)
			}
			return nil
		})
		slices.SortStableFunc(headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
		return headers
	}
}

// appendHeaders adds a header for a value, or for each item of a list.
func appendHeaders(headers []kgo.RecordHeader, msg *service.Message, name string, value any) []kgo.RecordHeader {
	switch value := value.(type) {
	case nil:
		return append(headers, kgo.RecordHeader{Key: name})
	case []any:
		for _, item := range value {
			header := kgo.RecordHeader{Key: name}
			if item != nil {
				header.Value = []byte(bloblang.ValueToString(item))
			}
			headers = append(headers, header)
		}
		return headers
	default:
		text, _ := msg.MetaGet(name)
		return append(headers, kgo.RecordHeader{Key: name, Value: []byte(text)})
	}
}
