package worker

import (
	"testing"
	"time"
)

func withSpareCPU(t *testing.T, has bool) {
	before := hasSpareCPU
	hasSpareCPU = has
	t.Cleanup(func() { hasSpareCPU = before })
}

// after returns a spinner that has seen a short wait for each "s", and a long one for each "L".
func after(waits string) *spinner {
	s := new(spinner)
	for _, wait := range waits {
		s.observe(map[rune]time.Duration{'s': spinLimit - 1, 'L': spinLimit}[wait])
	}
	return s
}

func TestSpinningFollowsRecentWaits(t *testing.T) {
	withSpareCPU(t, true)
	for waits, want := range map[string]bool{
		"": false, "s": false, "ss": true, "sLsLsLs": false,
		"LLLLLLLLss": true, "ssssssssLL": true, "ssssssssLLL": false,
	} {
		if got := after(waits).paysOff(); got != want {
			t.Errorf("after %q, paysOff is %v", waits, got)
		}
	}
}

func TestSpinningEndsWhenReadyOrAtItsLimit(t *testing.T) {
	withSpareCPU(t, true)
	turns := 0
	if !after("ss").until(time.Hour, func() bool { return turns == 3 }, func() { turns++ }) || turns != 3 {
		t.Errorf("it missed being ready at turn 3, and took %d", turns)
	}
	if after("ss").until(spinLimit, func() bool { return false }, func() {}) {
		t.Error("it was never ready")
	}
}

func TestOneCPUNeverSpins(t *testing.T) {
	withSpareCPU(t, false)
	if after("ssss").until(time.Hour, func() bool { return true }, func() {}) {
		t.Error("it spun")
	}
}
