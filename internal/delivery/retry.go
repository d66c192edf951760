package delivery

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// retriesForEver reports whether an output is a `retry` with no limit of its own. The engine's would ignore `max_attempts`,
// repeat the messages that were written beside a rejected one, and retry in any order. A dead letter has no attempts to count.
func retriesForEver(c *enginefix.Component) bool {
	if c.Name != "retry" || plan.PlaceOf(c.Resources).Section() == fieldOnError {
		return false
	}
	config, err := c.Config()
	if err != nil {
		return false // The engine reports it.
	}
	retries, _ := config.FieldInt("max_retries")
	elapsed, _ := config.FieldDuration("backoff", "max_elapsed_time") // It may be "", for no limit.
	return retries <= 0 && elapsed == 0
}

// newCountingRetry takes the place of such a `retry`.
func newCountingRetry(config *service.ParsedConfig, resources *service.Resources) (enginefix.Output, error) {
	first, firstErr := config.FieldDuration("backoff", "initial_interval")
	longest, longestErr := config.FieldDuration("backoff", "max_interval")
	owned, outputErr := config.FieldOutput("output")
	if err := errors.Join(firstErr, longestErr, outputErr); err != nil {
		return nil, err
	}
	delays := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
	return retrying(&backingOff{Output: enginefix.OutputOf(owned), delays: delays}, policyOf(resources)), nil
}

// backingOff reports each rejection only after a delay, which grows until a write succeeds.
type backingOff struct {
	enginefix.Output
	mutex  sync.Mutex
	delays backoff.BackOff
}

func (b *backingOff) Write(ctx context.Context, t enginefix.Transaction) {
	b.Output.Write(ctx, enginefix.Transaction{Messages: t.Messages, Ack: func(err error) {
		delay := b.delayAfter(err)
		if err == nil {
			t.Ack(nil)
			return
		}
		go func() {
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
			t.Ack(err)
		}()
	}})
}

func (b *backingOff) delayAfter(outcome error) time.Duration {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if outcome == nil {
		b.delays.Reset()
		return 0
	}
	return b.delays.NextBackOff()
}
