package delivery

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Fate is what became of a message in the end.
type Fate int

const (
	// Undelivered means that the stream ended first. The input must not acknowledge the message.
	Undelivered Fate = iota
	// Delivered means written, or dropped on purpose.
	Delivered
	// Rejected means that the output refused the message, and that the input's rules allow no more replays.
	Rejected
	// Withheld means kept back on purpose, by `on_error` or `read_until`. The input must not acknowledge the message.
	Withheld
)

// Outcome is a message's fate, and its last rejection if it had one. A message that is Rejected always has a Cause.
type Outcome struct {
	Fate  Fate
	Cause error
}

// IsTransient reports whether the last rejection was not the message's fault.
func (o Outcome) IsTransient() bool {
	rejected, ok := errors.AsType[*rejection](o.Cause)
	return ok && rejected.blame == transient
}

// incompleteError is how a batch is acknowledged unless all of it was delivered.
type incompleteError struct{ outcomes []Outcome }

func (e incompleteError) Error() string { return causeOf(e.outcomes).Error() }

var errUndelivered = errors.New("the stream ended before the message was delivered")

func causeOf(outcomes []Outcome) error {
	for _, outcome := range outcomes {
		if outcome.Fate != Delivered && outcome.Cause != nil {
			return outcome.Cause
		}
	}
	return errUndelivered
}

// Outcomes reads the error with which an adopted input's batch was acknowledged. It returns nil for nil.
func Outcomes(err error, size int) []Outcome {
	if err == nil {
		return nil
	}
	if incomplete, ok := errors.AsType[incompleteError](err); ok {
		return incomplete.outcomes
	}
	return slices.Repeat([]Outcome{{Rejected, err}}, size) // In a build without delivery's hooks.
}

// passUp records the outcomes of a tracked batch on the origins above it, and returns the error to acknowledge it with.
func passUp(messages service.MessageBatch, outcomes []Outcome) error {
	if outcomes == nil {
		return nil
	}
	for i, outcome := range outcomes {
		cause := cmp.Or(outcome.Cause, errUndelivered)
		if recorded, ok := cause.(*rejection); ok && outcome.Fate == Rejected { //nolint:errorlint // It is never wrapped.
			reject(messages[i], *recorded)
		} else if outcome.Fate != Delivered {
			reject(messages[i], rejection{cause: cause, blame: unfinished})
		}
	}
	return causeOf(outcomes)
}

func (r *rejection) Error() string { return r.cause.Error() }

// AckGroup acknowledges a transaction once each of its parts has an outcome, with an error if any of them had one.
type AckGroup struct {
	mutex   sync.Mutex
	pending int
	err     error
	ack     func(error)
}

// NewAckGroup returns a group with one part, which stands for its maker. That calls Done once it has added the others.
func NewAckGroup(ack func(error)) *AckGroup { return &AckGroup{pending: 1, ack: ack} }

// Add adds a part, and returns the function that takes its outcome.
func (g *AckGroup) Add() func(error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.pending++
	return g.Done
}

// Done takes the outcome of one part.
func (g *AckGroup) Done(err error) {
	g.mutex.Lock()
	g.pending--
	if g.err == nil {
		g.err = err
	}
	isLast, outcome := g.pending == 0, g.err
	g.mutex.Unlock()
	if isLast {
		g.ack(outcome)
	}
}
