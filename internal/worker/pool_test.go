package worker

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestSplitCoversABatchWithBoundedFramesForEveryWorker(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	content := make([]byte, 3*frameBytes)
	for round := range 500 {
		kind := []string{"processor", "output"}[random.IntN(2)]
		pool := &Pool{
			isOutput: kind == "output", slots: make([]*slot, 1+random.IntN(9)), isAsync: random.IntN(3) == 0,
		}
		maxMessages, maxBytes := frameMessages, frameBytes
		if pool.isAsync {
			maxMessages, maxBytes = math.MaxInt, 64*frameBytes
		} else if kind == "output" {
			maxMessages *= 4
		}
		sizes := make([]int, random.IntN([]int{4, 40, 5000}[random.IntN(3)]))
		largest := []int{100, 10_000, len(content)}[random.IntN(3)]
		batch := make(service.MessageBatch, len(sizes))
		for i := range sizes {
			sizes[i] = random.IntN(largest)
			batch[i] = service.NewMessage(content[:sizes[i]])
		}

		bounds := pool.split(batch)
		if bounds[0] != 0 || bounds[len(bounds)-1] != len(batch) || len(bounds)-1 < min(len(pool.slots), len(batch)) {
			t.Fatalf("round %d: %d messages for %d workers were split at %v", round, len(batch), len(pool.slots), bounds)
		}
		for i, end := range bounds[1:] {
			if count := end - bounds[i]; count < 1 || count > maxMessages {
				t.Fatalf("round %d: frame %d has %d messages", round, i, count)
			}
			size := 0
			for _, each := range sizes[bounds[i] : end-1] {
				size += each
			}
			if size >= maxBytes {
				t.Fatalf("round %d: frame %d had %d bytes, and took another message", round, i, size)
			}
		}
	}
}

func TestSplitLeavesStructuredMessagesUnencoded(t *testing.T) {
	batch := service.MessageBatch{service.NewMessage(nil), service.NewMessage(nil)}
	for _, message := range batch {
		message.SetStructured(map[string]any{"a": 1})
	}
	bounds := (&Pool{config: &Config{}, slots: make([]*slot, 2)}).split(batch)
	if !slices.Equal(bounds, []int{0, 1, 2}) || slices.ContainsFunc(batch, (*service.Message).HasBytes) {
		t.Fatalf("split at %v, or encoded a message", bounds)
	}
}

func TestFrameTimeLimit(t *testing.T) {
	if limit := frameTimeLimit(2*time.Second, 3); limit != 7*time.Second {
		t.Errorf("three calls of 2s got %v", limit)
	}
	const year = 8760 * time.Hour
	for _, timeout := range []time.Duration{year, math.MaxInt64} {
		for calls := 1; calls <= 4*frameMessages; calls++ {
			if limit := frameTimeLimit(timeout, calls); limit < year {
				t.Fatalf("%d calls of %v got %v", calls, timeout, limit)
			}
		}
	}
}
