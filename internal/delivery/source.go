package delivery

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// briefPatience is how long a stopping input replays a message that is not lost if it gives up. An update must not wait
// long for the broken output that it replaces.
const briefPatience = time.Second

// source stands after an input that reads, and delivers its messages.
type source struct {
	inputKind
	input     enginefix.Input
	reader    *reader // Nil for one of the engine's inputs.
	place     plan.Place
	resources *service.Resources
	stream    *stream
	replayer  *replayer

	ctx        context.Context
	abandon    context.CancelFunc
	inputCtx   context.Context
	closeInput context.CancelFunc

	running, draining     sync.Once
	isRunning, isDraining atomic.Bool
	patience              atomic.Int64         // How long a batch is replayed, or 0 for no limit.
	failedAt              atomic.Int64         // The number of the first message that stopped the stream.
	readsJSON             atomic.Pointer[bool] // Nil until that is known.

	mutex       sync.Mutex
	undelivered int
	lastCause   error
}

func newSource(c *enginefix.Component, input enginefix.Input) *source {
	s := &source{input: input, place: plan.PlaceOf(c.Resources), resources: c.Resources, stream: streamOf(c.Resources)}
	if s.reader, _ = input.(*reader); s.reader != nil {
		s.rules, s.reader.name = s.reader.rules, c.Name
	} else {
		s.inputKind = kindOf(c, input)
	}
	if s.rules.Partition != nil || s.rules.IsRevoked != nil {
		s.stream.resources().hasPartitions.Store(true)
	}
	s.ctx, s.abandon = context.WithCancel(context.Background())
	s.inputCtx, s.closeInput = context.WithCancel(context.Background())
	s.failedAt.Store(math.MaxInt64)
	s.replayer = newReplayer(s.rules, policyOf(c.Resources))
	s.replayer.source, s.replayer.feedsPipeline = s, true
	s.stream.closeIfDiscarded(func(context.Context) error {
		s.Run(s.stream.ctx, refuseAll)
		return nil
	})
	return s
}

func (s *source) Run(ctx context.Context, send enginefix.Send) {
	if ctx.Err() != nil {
		s.abandon()
	}
	defer context.AfterFunc(ctx, s.abandon)()
	s.running.Do(func() { s.deliver(send) })
}

func (s *source) deliver(send enginefix.Send) {
	s.isRunning.Store(true)
	defer s.isRunning.Store(false)
	defer context.AfterFunc(s.ctx, func() {
		s.replayer.abandon()
		s.closeInput()
	})()
	if s.stream.awaitStart(s.ctx) != nil && s.reader != nil {
		s.reader.stop() // It then only closes. The replayer sends nothing of what any other input has read.
	}
	s.input.Run(s.inputCtx, func(_ context.Context, t enginefix.Transaction) {
		s.noteFormat(t.Messages)
		s.replayer.write(s.ctx, t.Messages, send, func(outcomes []Outcome) { s.acknowledge(t, outcomes) })
	})
	s.replayer.wait()
	s.reportUndelivered()
	if s.failedAt.Load() != math.MaxInt64 {
		s.replayer.policy.stopping.Add(-1)
	}
}

func (s *source) acknowledge(t enginefix.Transaction, outcomes []Outcome) {
	if outcomes == nil {
		t.Ack(nil)
		return
	}
	s.count(outcomes)
	isOpen := func(outcome Outcome) bool { return outcome.Fate == Undelivered || outcome.Fate == Withheld }
	switch {
	case s.reader != nil:
		t.Ack(incompleteError{outcomes})
	case s.answers && s.serves:
		t.Ack(secrets.ForClient(passUp(t.Messages, outcomes)))
	case s.answers || !slices.ContainsFunc(outcomes, isOpen):
		t.Ack(passUp(t.Messages, outcomes))
	default: // It would take an error for a rejection, and may commit that. Without an outcome it never closes by itself.
		go func() {
			s.replayer.wait()
			s.closeInput()
		}()
	}
}

func (s *source) count(outcomes []Outcome) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, outcome := range outcomes {
		if outcome.Fate == Undelivered {
			if s.undelivered++; outcome.Cause != nil {
				s.lastCause = outcome.Cause
			}
		}
	}
}

func (s *source) reportUndelivered() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.undelivered == 0 || s.rules.KeepsUndelivered || s.stream.isAbandoned() {
		return
	}
	text := fmt.Sprintf("%d messages that were read were not delivered", s.undelivered)
	if s.lastCause != nil {
		text += fmt.Sprintf("; the last rejection was: %v", s.lastCause)
	}
	isReloaded := !lifecycle.Signalled() && !s.place.IsInside("read_until")
	if s.answers || s.isRecoverable() && isReloaded {
		s.resources.Logger().Warn(text)
		return
	}
	s.resources.Logger().Error(text)
	lifecycle.Fail(s.place.String() + ": " + text)
}

// isRecoverable reports whether a message that this source does not deliver is still somewhere else.
func (s *source) isRecoverable() bool { return s.rules.Rewinds || s.rules.Redelivers }

// Stop has the input take no more data, and close once what it holds is delivered.
func (s *source) Stop() {
	if s.cannotDrain && s.isRunning.Load() {
		lifecycle.Fail(s.place.String() + ": it was stopped before its `sharded_join` had finished")
	}
	if s.stream.isUnread() || s.cannotDrain {
		s.abandon()
		return
	}
	// A stream that stops itself, on a failure or by `read_until`, keeps nobody waiting.
	isUnhurried := s.stream.failed.Load() && s.stream.shared != nil || s.place.IsInside("read_until") && !s.stream.stopping.Load()
	isUnhurried = isUnhurried || s.stream.isAwaited.Load()
	isSignalled := lifecycle.Signalled()
	isReloaded := !isSignalled && !isUnhurried
	patience := lifecycle.DrainTime()
	if isReloaded {
		time.AfterFunc(patience, s.abandon) // The engine may wait for ever for a stream that is deleted.
	}
	if (isSignalled || isReloaded) && s.isRecoverable() || isReloaded && s.rules.KeepsUndelivered {
		patience = min(patience, briefPatience)
	}
	s.drain(patience)
}

// drain replays each batch for as long as patience.
func (s *source) drain(patience time.Duration) {
	s.patience.Store(int64(patience))
	go s.draining.Do(func() { // The input may be connecting.
		s.input.Stop()
		s.isDraining.Store(true)
	})
}

// hasLostPatience reports whether the source is stopping, and gives up on a batch that has been rejected since a time. It
// then gives up on all the others too.
func (s *source) hasLostPatience(since time.Time) bool {
	if patience := time.Duration(s.patience.Load()); patience > 0 && time.Since(since) >= patience {
		s.replayer.giveUp()
	}
	return s.replayer.hasGivenUp()
}

// hasRunOut reports whether the input will give no more messages.
func (s *source) hasRunOut() bool {
	if s.reader != nil {
		return s.reader.hasRunOut.Load()
	}
	return s.isDraining.Load() || enginefix.HasRunOut(s.input)
}

func (s *source) Connections() []*enginefix.Connection { return s.input.Connections() }

// noteFailure records that a message has stopped the stream.
func (s *source) noteFailure(root *origin) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	earliest := s.failedAt.Load()
	if earliest == math.MaxInt64 && !root.batch.finished.Load() {
		s.replayer.policy.stopping.Add(1)
	} else if earliest == math.MaxInt64 {
		return // A buffer holds it, and its source may have ended.
	}
	s.failedAt.Store(min(earliest, root.number))
}

// placeOf says where a root came from.
func (s *source) placeOf(root *origin) string {
	if s.rules.Place != nil {
		return s.rules.Place(root.message)
	}
	return fmt.Sprintf("%s, message %d", s.place.Name(), root.number+1)
}
