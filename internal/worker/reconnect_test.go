package worker

import (
	"testing"
	"time"
)

func TestTheWaitsBetweenTriesStayWithinTheTimeout(t *testing.T) {
	const usual = 3500 * time.Millisecond
	for timeout, want := range map[time.Duration]time.Duration{0: usual, time.Hour: usual, time.Second: 750 * time.Millisecond} {
		var total time.Duration
		for try := range reconnectDelays {
			total += reconnectDelay(try, timeout)
		}
		if total != want {
			t.Errorf("with a timeout of %v, the waits come to %v, want %v", timeout, total, want)
		}
	}
}
