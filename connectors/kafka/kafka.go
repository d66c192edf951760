// Package kafka registers the `redpanda` input and output, which are also known as `kafka_franz`.
package kafka

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// The metadata of a consumed record, beside kafkamsg's. A header cannot overwrite these.
const (
	metaTopic         = "kafka_topic"
	metaPartition     = "kafka_partition"
	metaOffset        = "kafka_offset"
	metaTimestampMs   = "kafka_timestamp_ms"
	metaTimestampUnix = "kafka_timestamp_unix"
	metaTimestampType = "kafka_timestamp_type"
	metaLag           = "kafka_lag"
)

func init() {
	for _, name := range []string{"redpanda", "kafka_franz"} {
		service.MustRegisterBatchInput(name, inputSpec(), newInput)
		service.MustRegisterBatchOutput(name, outputSpec(), newOutput)
	}
}

// fieldSize reads a size such as "16MiB", within what Kafka's protocol and the client allow.
func fieldSize(conf *service.ParsedConfig, name string, least uint64) (int32, error) {
	const most = 1000 << 20
	text, err := conf.FieldString(name)
	if err != nil {
		return 0, err
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size < least || size > most {
		return 0, fmt.Errorf("%s must be a size from %s to %s, not %q", name, humanize.IBytes(least), humanize.IBytes(most), text)
	}
	return int32(size), nil
}

// brokerLimit is the largest request or response to allow, so that one of this size still fits.
func brokerLimit(size int32) int32 {
	return max(100<<20, size+1<<20)
}
