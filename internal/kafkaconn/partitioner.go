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

// CRC32Partitioner places a key where librdkafka does. Null keys go anywhere.
func CRC32Partitioner() kgo.Partitioner {
	return kgo.StickyKeyPartitioner(kgo.SaramaHasher(crc32.ChecksumIEEE))
}

// FNV1aPartitioner places a key where sarama does. Null keys go anywhere; an empty key is hashed.
func FNV1aPartitioner() kgo.Partitioner {
	return kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key) // A hash's Write never fails.
		return hash.Sum32()
	}))
}
