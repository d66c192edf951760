package kafkaconn

import (
	"hash/crc32"
	"hash/fnv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Murmur2Partitioner places a key where Kafka's Java client does. Null keys go anywhere.
func Murmur2Partitioner() kgo.Partitioner {
	return kgo.StickyKeyPartitioner(nil)
}

// CRC32Partitioner places a key where librdkafka does. Null and empty keys go anywhere.
func CRC32Partitioner() kgo.Partitioner { return crc32Partitioner{} }

type crc32Partitioner struct{}

func (crc32Partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	byKey := kgo.StickyKeyPartitioner(kgo.SaramaHasher(crc32.ChecksumIEEE)).ForTopic(topic)
	return emptyKeysAsNull{byKey, byKey.(kgo.TopicPartitionerOnNewBatch)}
}

type emptyKeysAsNull struct {
	byKey kgo.TopicPartitioner
	kgo.TopicPartitionerOnNewBatch
}

var keyless kgo.Record

func (p emptyKeysAsNull) RequiresConsistency(r *kgo.Record) bool { return len(r.Key) > 0 }

func (p emptyKeysAsNull) Partition(r *kgo.Record, partitions int) int {
	if len(r.Key) == 0 {
		r = &keyless
	}
	return p.byKey.Partition(r, partitions)
}

// FNV1aPartitioner places a key where sarama does. Null keys go anywhere; an empty key is hashed.
func FNV1aPartitioner() kgo.Partitioner {
	return kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key) // A hash's Write never fails.
		return hash.Sum32()
	}))
}
