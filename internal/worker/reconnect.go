package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

// reconnectDelays has the wait before each further try of a message that met a connection error. The first is at once,
// since mostly the server is up and has only dropped the connection.
var reconnectDelays = [...]time.Duration{0, 500 * time.Millisecond, time.Second, 2 * time.Second}

// reconnectDelay keeps the sum of a message's waits within `timeout`.
func reconnectDelay(try int, timeout time.Duration) time.Duration {
	if timeout == 0 {
		return reconnectDelays[try]
	}
	return min(reconnectDelays[try], timeout/time.Duration(len(reconnectDelays)))
}

// retryDisconnected runs `connect` and sends again, in order, the messages of a frame that a lost connection kept from
// being written. It updates their outcomes, and fails only if ctx ends.
//
// Tries are counted from the last time that a message was settled, so a connection that drops now and then rejects none.
func (s *slot) retryDisconnected(ctx context.Context, batch service.MessageBatch, outcomes []any) error {
	var pending []int // Indexes into the batch.
	for i, outcome := range outcomes {
		if hasKind(outcome, Disconnected, notTried) {
			pending = append(pending, i)
		}
	}
	for try := 0; len(pending) > 0; {
		if err := s.retry(ctx, batch, outcomes, pending, reconnectDelay(try, s.pool.config.Timeout)); err != nil {
			return err
		}
		before := len(pending)
		pending = slices.DeleteFunc(pending, func(i int) bool { return !hasKind(outcomes[i], Disconnected, notTried) })
		if try++; len(pending) < before {
			try = 0
		} else if try == len(reconnectDelays) {
			// The messages that were tried stay rejected. Those that waited behind them get tries of their own.
			pending = slices.DeleteFunc(pending, func(i int) bool { return hasKind(outcomes[i], Disconnected) })
			try = 0
		}
	}
	return nil
}

func hasKind(outcome any, kinds ...RejectionKind) bool {
	rejection, ok := outcome.(*Rejection)
	return ok && slices.Contains(kinds, rejection.Kind)
}

// retry is one try of the pending messages.
func (s *slot) retry(ctx context.Context, batch service.MessageBatch, outcomes []any, pending []int, delay time.Duration) error {
	if err := s.reconnect(ctx, delay); err != nil {
		failure := s.pool.failure(err)
		for _, i := range pending {
			outcomes[i] = failure
		}
		return ctx.Err()
	}
	again := make(service.MessageBatch, len(pending))
	for position, i := range pending {
		again[position], outcomes[i] = batch[i], nil
	}
	result, err := s.result(ctx, again)
	for position, outcome := range result.Outcomes {
		outcomes[pending[position]] = outcome
	}
	return err
}

// reconnect waits, and then has the worker connect. All the frames that ask meanwhile share that one attempt.
func (s *slot) reconnect(ctx context.Context, delay time.Duration) error {
	_, err, _ := s.reconnecting.Do("", func() (any, error) {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if err := s.ensureAlive(ctx); err != nil {
			return nil, err
		}
		s.alone.RLock()
		defer s.alone.RUnlock()
		return nil, s.connect(ctx)
	})
	return err
}

// connect runs the code's `connect`, unless the worker is connected. Its error is a *Rejection.
func (s *slot) connect(ctx context.Context) error {
	worker := s.worker.Load()
	if !factsFrom(worker.Opened).connects {
		return nil
	}
	reply, err := decodeReply(s.call(ctx, worker, request("connect", worker.id), 1))
	if err != nil {
		_, died := errors.AsType[*deathError](err)
		worker.diedInConnect.Store(died)
		return &Rejection{Disconnected, "connect: " + err.Error()}
	}
	if tuple, failed := reply.(frame.Tuple); failed {
		return rejectionFrom(tuple)
	}
	return nil
}
