package kafka

import (
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/inflight"
)

// A batch is large enough to hide the engine's cost for each, and small enough to finish promptly at a stop or a rebalance.
const (
	batchTime       = time.Second
	maxBatchRecords = 4000
	maxBatchBytes   = 1 << 20
)

// batchSizer sizes the batches of all partitions, since they wait behind each other in one pipeline.
type batchSizer struct {
	inflight.Limit
	batches, records int // those that are being timed
}

func newBatchSizer() batchSizer {
	return batchSizer{Limit: inflight.Limit{Target: batchTime, Most: maxBatchRecords}}
}

// begin starts timing a flight. Its time depends on the batches ahead of it as much as on its own size.
func (s *batchSizer) begin(f *flight) {
	s.batches, s.records = s.batches+1, s.records+f.count
	f.meanCount = s.records / s.batches
}

// end stops timing a flight, unless that is done already, and gives the result to note if that is not nil.
func (s *batchSizer) end(f *flight, note func(count int, took time.Duration)) {
	if f.meanCount == 0 {
		return
	}
	if note != nil {
		note(f.meanCount, time.Since(f.launched))
	}
	s.batches, s.records, f.meanCount = s.batches-1, s.records-f.count, 0
}
