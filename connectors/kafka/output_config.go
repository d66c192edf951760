package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/batching"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

const (
	fieldTopic           = "topic"
	fieldKey             = "key"
	fieldPartition       = "partition"
	fieldTimestampMs     = "timestamp_ms"
	fieldPartitioner     = "partitioner"
	fieldMetadata        = "metadata"
	fieldAcks            = "acks"
	fieldIdempotent      = "idempotent_write"
	fieldCompression     = "compression"
	fieldAutoCreate      = "allow_auto_topic_creation"
	fieldMaxMessageBytes = "max_message_bytes"
	fieldTimeout         = "timeout"

	partitionNeedsManual = "partition and `partitioner: manual` must be set together"
	idempotenceNeedsAll  = "acks other than `all` need `idempotent_write: false`"
)

var (
	partitioners = map[string]func() kgo.Partitioner{
		"murmur2_hash": kafkaconn.Murmur2Partitioner,
		"crc32":        kafkaconn.CRC32Partitioner,
		"fnv1a":        kafkaconn.FNV1aPartitioner,
		"round_robin":  kgo.RoundRobinPartitioner,
		"least_backup": kgo.LeastBackupPartitioner,
		"manual":       kgo.ManualPartitioner,
	}
	acks = map[string]kgo.Acks{"all": kgo.AllISRAcks(), "leader": kgo.LeaderAck(), "none": kgo.NoAck()}

	compressions = map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
)

func outputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Writes records to Kafka or Redpanda.").
		Description(`
A message is acknowledged once the brokers have stored it. While they cannot be reached, writes wait and are retried.

A message whose content is empty, and whose `+"`kafka_tombstone_message`"+` metadata is true, is written as a tombstone (a null value).

A message that is still flagged by `+"`schema_registry_encode`"+` is rejected, so that nothing unencoded reaches the topic. A `+"`catch`"+` processor clears the flag.`).
		Fields(kafkaconn.Fields()...).
		Fields(
			service.NewInterpolatedStringField(fieldTopic).
				Description("The topic to write to.").Example("invoices").Example("${! @kafka_topic }-clean"),
			service.NewInterpolatedStringField(fieldKey).
				Description("The record's key. It is null if this is not set, or is a single `${! ... }` whose value is null.").
				Default("").Example("${! @kafka_key }").Example("${! this.customer.id }"),
			service.NewInterpolatedStringField(fieldPartition).
				Description("The partition's number, under `partitioner: manual`.").
				Default("").Example("${! @kafka_partition }").Advanced(),
			service.NewInterpolatedStringField(fieldTimestampMs).
				Description("The record's timestamp, in milliseconds since 1970. If not set, it is the time of writing.").
				Default("").Example("${! @kafka_timestamp_ms }").Advanced(),
			choiceField(fieldPartitioner, partitioners).
				Description("How a record's partition is chosen. `murmur2_hash` places keys as Kafka's Java client does, `crc32` as librdkafka and confluent-kafka do, and `fnv1a` as sarama does. `round_robin` and `least_backup` ignore the key, and `manual` uses `partition`.").
				Default("murmur2_hash").Example("crc32").Advanced(),
			service.NewMetadataFilterField(fieldMetadata).
				Description("The metadata to write as headers. By default, none. A list is written as one header for each item.").
				Example(map[string]any{"include_prefixes": []any{"trace"}}),
			choiceField(fieldAcks, acks).
				Description("Which replicas must have a record before it counts as stored. Anything but `all` can lose records, and needs `idempotent_write: false`.").
				Default("all").Example("leader").Advanced(),
			service.NewBoolField(fieldIdempotent).
				Description("Whether brokers discard the duplicates that retries would make.").
				Default(true).Example(false).Advanced(),
			choiceField(fieldCompression, compressions).
				Description("How batches of records are compressed.").
				Default("snappy").Example("zstd").Advanced(),
			service.NewBoolField(fieldAutoCreate).
				Description("Whether to ask for a missing topic to be created. The broker must allow it too.").
				Default(true).Example(false).Advanced(),
			service.NewStringField(fieldMaxMessageBytes).
				Description("The largest record, or batch of records, before compression. Batches are also kept within the topic's `max.message.bytes`.").
				Default("1MiB").Example("10MiB").Advanced(),
			service.NewDurationField(fieldTimeout).
				Description("How long a broker may take over a write before it is retried.").
				Default("10s").Example("30s").Advanced(),
			service.NewOutputMaxInFlightField().
				Description("The most batches that are written at once. The `redpanda` input keeps its partitions' order at any value; with another input, 1 keeps the order.").
				Default(256).Example(1),
			batching.Field(),
		).
		LintRule(fmt.Sprintf(`
root = []
root."-" = if (this.partitioner.or("") == "manual") != (this.partition.or("") != "") { %q }
root."-" = if this.acks.or("all") != "all" && this.idempotent_write.or(true) { %q }`, partitionNeedsManual, idempotenceNeedsAll)).
		Example("Keep each record's key", "Null and binary keys survive.", `
output:
  redpanda:
    seed_brokers: [localhost:9092]
    topic: invoices
    key: ${! @kafka_key }
`)
}

func choiceField[T any](name string, choices map[string]T) *service.ConfigField {
	return service.NewStringEnumField(name, slices.Sorted(maps.Keys(choices))...)
}

func fieldChoice[T any](conf *service.ParsedConfig, name string, choices map[string]T) (T, error) {
	given, err := conf.FieldString(name)
	choice, ok := choices[given]
	if err == nil && !ok {
		err = fmt.Errorf("%s must be one of %v, not %q", name, slices.Sorted(maps.Keys(choices)), given)
	}
	return choice, err
}

func producerOptions(conf *service.ParsedConfig) ([]kgo.Opt, error) {
	partitioner, partitionerErr := fieldChoice(conf, fieldPartitioner, partitioners)
	required, acksErr := fieldChoice(conf, fieldAcks, acks)
	compression, compressionErr := fieldChoice(conf, fieldCompression, compressions)
	idempotent, idempotentErr := conf.FieldBool(fieldIdempotent)
	autoCreate, autoCreateErr := conf.FieldBool(fieldAutoCreate)
	maxBytes, maxBytesErr := fieldSize(conf, fieldMaxMessageBytes, 512)
	timeout, timeoutErr := conf.FieldDuration(fieldTimeout)
	if err := errors.Join(partitionerErr, acksErr, compressionErr, idempotentErr, autoCreateErr, maxBytesErr, timeoutErr); err != nil {
		return nil, err
	}

	opts := []kgo.Opt{
		kgo.RecordPartitioner(partitioner()),
		kgo.RequiredAcks(required),
		kgo.ProducerBatchCompression(compression),
		kgo.BrokerMaxWriteBytes(brokerLimit(maxBytes)),
		kgo.ProduceRequestTimeout(timeout),
	}
	if autoCreate {
		opts = append(opts, kgo.AllowAutoTopicCreation())
	}
	switch {
	case !idempotent:
		return append(opts, kgo.DisableIdempotentWrite()), nil
	case required != kgo.AllISRAcks():
		return nil, errors.New(idempotenceNeedsAll)
	default:
		// Without this, a write to a broker that has gone could not be given up at shutdown.
		return append(opts, kgo.AllowIdempotentProduceCancellation()), nil
	}
}
