package kafkaconn

import (
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// fetchMemory is about what one broker's answer should take once it is unpacked.
	fetchMemory = 32 << 20
	// partitionShares is how many partitions a fetch should have room for.
	partitionShares = 16

	// RecordOverhead is about what a fetched record costs in memory beside its own bytes.
	RecordOverhead = 256

	// leastFetchBytes gets one batch, since a broker always sends that much.
	leastFetchBytes        = 1 << 10
	maxPartitionFetchBytes = 1 << 20
	batchHeaderBytes       = 61
)

// FetchSizer decides how much to ask for. Kafka's limits count compressed bytes, and those can unpack to thousands of
// times as many. So fetches start small, and grow as far as the records that have come allow. If later records unpack to
// much more than those, the rest of their fetch is left packed, and is fetched again.
type FetchSizer struct {
	limit  int
	codecs kgo.Decompressor

	mu               sync.Mutex
	size             int
	packed, unpacked int // since the last call of next
	largestBatch     int
	brokers          map[int32]bool // those that have answered since the last call of next
}

// ErrFetchTooLarge comes with a partition whose records were left packed. It is no failure, since they come again.
var ErrFetchTooLarge = errors.New("the fetch has unpacked to too much")

// NewFetchSizer returns a sizer for one client, which never asks for more than limit.
func NewFetchSizer(limit int) *FetchSizer {
	return &FetchSizer{limit: limit, codecs: kgo.DefaultDecompressor(), brokers: map[int32]bool{}}
}

// Options has a client start with small fetches, and tell the sizer what they held.
func (s *FetchSizer) Options() []kgo.Opt {
	total, partition := s.next()
	return []kgo.Opt{kgo.WithHooks(s), kgo.WithDecompressor(s), kgo.FetchMaxBytes(total), kgo.FetchMaxPartitionBytes(partition)}
}

// Decompress implements kgo.Decompressor. After an error the client keeps the records before it, and fetches from there.
func (s *FetchSizer) Decompress(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	s.mu.Lock()
	isFull := s.unpacked > fetchMemory*3/2*len(s.brokers)
	s.mu.Unlock()
	if isFull {
		return nil, ErrFetchTooLarge
	}
	return s.codecs.Decompress(packed, codec)
}

var _ kgo.HookFetchBatchRead = (*FetchSizer)(nil)

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (s *FetchSizer) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if batch.NumRecords == 0 { // It was left packed.
		return
	}
	s.brokers[broker.NodeID] = true
	packed := batchHeaderBytes + batch.CompressedBytes
	s.packed += packed
	s.unpacked += batch.UncompressedBytes + batch.NumRecords*RecordOverhead
	s.largestBatch = max(s.largestBatch, packed)
}

// Resize must be called before each poll.
func (s *FetchSizer) Resize(client *kgo.Client) { client.UpdateFetchMaxBytes(s.next()) }

// next returns the most to fetch from one broker, and from one partition.
func (s *FetchSizer) next() (total, partition int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unpacked > 0 {
		s.size = min(16*s.size, fetchMemory, s.packed*fetchMemory/s.unpacked)
	}
	s.size, s.packed, s.unpacked = max(s.size, leastFetchBytes), 0, 0
	clear(s.brokers)

	// A partition gets its share, so that many are worked on at once. A share smaller than a batch would be wasted.
	share := max(s.size/partitionShares, s.largestBatch)
	size := min(s.size, s.limit)
	return int32(size), int32(min(size, share, maxPartitionFetchBytes))
}
