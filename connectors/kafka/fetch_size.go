package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// fetchMemory is about what one broker's answer should take once it is unpacked.
	fetchMemory = 32 << 20

	leastFetchBytes        = 128 << 10
	maxPartitionFetchBytes = 1 << 20
	batchHeaderBytes       = 61
)

// fetchSizer decides how much to ask for. Kafka's limits count compressed bytes, and those can unpack to a hundred
// times as many. So fetches start small, and grow as far as the records that have come allow.
type fetchSizer struct {
	limit int // fetch_max_bytes

	mu               sync.Mutex
	size             int
	packed, unpacked int // since the last call of next
	largestBatch     int
}

var _ kgo.HookFetchBatchRead = (*fetchSizer)(nil)

func (s *fetchSizer) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	s.mu.Lock()
	defer s.mu.Unlock()
	packed := batchHeaderBytes + batch.CompressedBytes
	s.packed += packed
	s.unpacked += batch.UncompressedBytes + batch.NumRecords*recordOverhead
	s.largestBatch = max(s.largestBatch, packed)
}

// next returns the most to fetch from one broker, and from one partition.
func (s *fetchSizer) next() (total, partition int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unpacked > 0 {
		s.size = min(4*s.size, fetchMemory, s.packed*fetchMemory/s.unpacked)
	}
	s.size, s.packed, s.unpacked = max(s.size, leastFetchBytes), 0, 0

	// A partition gets its share, so that many are worked on at once. A share smaller than a batch would be wasted.
	share := max(s.size/(fetchMemory/fullPartitionBytes), s.largestBatch)
	size := min(s.size, s.limit)
	return int32(size), int32(min(size, share, maxPartitionFetchBytes))
}
