package proxy

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallEndsJustBeforeItsCallersDeadline(t *testing.T) {
	for timeout, wanted := range map[time.Duration]time.Duration{
		50 * time.Millisecond: 45 * time.Millisecond,
		3 * time.Second:       2980 * time.Millisecond,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			start := time.Now()
			_, _ = answerBeforeDeadline(ctx, nil, nil, func(ctx context.Context, _ any) (any, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			})
			if took := time.Since(start); took != wanted {
				t.Errorf("a call with %s ended after %s, wanted %s", timeout, took, wanted)
			}
		})
	}
}
