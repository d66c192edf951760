// Package kafkamsg is what the Kafka components and the schema registry processors agree on about a message.
package kafkamsg

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// ErrNoTopic is why an input under `stop_at_end` cannot connect: a topic that does not exist has no end.
var ErrNoTopic = errors.New("there is no topic")

const (
	// Key is the metadata that holds a record's key. It is absent for a null key.
	Key = "kafka_key"
	// Tombstone is the metadata that says whether empty content stands for a null value.
	Tombstone = "kafka_tombstone_message"
)

// ErrNotEncoded is in the error flag of a message that could not be encoded. The Kafka output refuses such a message.
var ErrNotEncoded = errors.New("cannot encode")

// IsTombstone reports whether a message stands for a null value.
func IsTombstone(msg *service.Message) bool {
	if msg.HasStructured() {
		return false
	}
	if content, _ := msg.AsBytes(); len(content) > 0 {
		return false
	}
	flag, _ := msg.MetaGet(Tombstone)
	return flag == "true"
}
