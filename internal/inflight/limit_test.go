package inflight

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func newLimit() *Limit { return &Limit{Target: time.Second, Most: 4000, MostBytes: 1 << 20} }

// meanBatch sends batches as large as the limit allows to an output, and returns their mean size after the first twenty.
func meanBatch(l *Limit, output func(count int) time.Duration) int {
	total := 0
	for i := range 220 {
		count := l.Messages()
		if l.NoteRoundTrip(count, output(count)); i >= 20 {
			total += count
		}
	}
	return total / 200
}

func TestRoundTripsFindTheSizeThatSuitsEachOutput(t *testing.T) {
	var random *rand.Rand
	each := func(cost time.Duration) func(int) time.Duration {
		return func(count int) time.Duration { return time.Duration(count) * cost }
	}
	jittered := func(output func(int) time.Duration) func(int) time.Duration {
		return func(count int) time.Duration {
			return time.Duration(float64(output(count)) * math.Exp(random.NormFloat64()*0.4))
		}
	}
	fixed := func(int) time.Duration { return 3 * time.Second }
	outputs := []struct {
		name        string
		output      func(int) time.Duration
		least, most int
	}{
		{"quick", each(time.Microsecond), 4000, 4000},
		{"slow for each message", each(50 * time.Millisecond), 15, 25},
		{"unevenly slow for each message", jittered(each(50 * time.Millisecond)), 10, 40},
		{"very slow for each message", each(5 * time.Second), 1, 2},
		{"slow for each batch", fixed, 2500, 4000},
		{"nearly slow for each batch", func(int) time.Duration { return 700 * time.Millisecond }, 2500, 4000},
		{"unevenly slow for each batch", jittered(fixed), 2000, 4000},
		{"slow for a batch with a rare message", func(count int) time.Duration {
			if random.Float64() < math.Pow(0.99, float64(count)) {
				return time.Millisecond
			}
			return fixed(count)
		}, 500, 4000},
	}
	for seed := range uint64(20) {
		random = rand.New(rand.NewPCG(seed, 0))
		for _, before := range outputs {
			for _, now := range outputs {
				l := newLimit()
				if before.name != now.name {
					meanBatch(l, before.output)
				}
				if size := meanBatch(l, now.output); size < now.least || size > now.most {
					t.Errorf("seed %d: %q after %q got batches of %d", seed, now.name, before.name, size)
				}
			}
		}
	}
}

func TestALimitStartsAtOneAndKeepsWhatATrickleDoesNotDisprove(t *testing.T) {
	l := newLimit()
	if l.Messages() != 1 {
		t.Errorf("it starts at %d", l.Messages())
	}
	for range 10 {
		l.NotePace(l.Messages(), time.Millisecond)
	}
	if l.NotePace(1, time.Second/2); l.Messages() != l.Most {
		t.Errorf("one message in time lowered it to %d", l.Messages())
	}
	if l.NotePace(1, 2*time.Second); l.Messages() != 1 {
		t.Errorf("one slow message left it at %d", l.Messages())
	}
}

func TestLargeMessagesLowerTheLimitUntilSmallOnesFollow(t *testing.T) {
	l := newLimit()
	meanBatch(l, func(int) time.Duration { return 0 })
	for _, step := range []struct{ size, times, want int }{{1 << 18, 1, 4}, {10, 1, 5}, {10, 40, 4000}, {1 << 30, 1, 1}} {
		for range step.times {
			l.NoteSize(2, 2*step.size)
		}
		if l.Messages() != step.want {
			t.Errorf("after %d of %d bytes the limit is %d, want %d", step.times, step.size, l.Messages(), step.want)
		}
	}
}
