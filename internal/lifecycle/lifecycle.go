// Package lifecycle is what the engine does not tell a component, or ask of it, about the end of the process: how long
// it may take, what must be drained first, and whether all went well. The engine discards errors from Close.
//
// Components work without a main that drives this package. They then lose only the drain and the exit code.
package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
)

// lastChance is the time that a step gets once the shutdown has no more. The engine kills the process a second later.
const lastChance = 400 * time.Millisecond

var state = struct {
	sync.Mutex
	timeout   time.Duration
	deadline  time.Time // Set once the process is stopping.
	overran   time.Time // When a close last ran out of time.
	signalled time.Time
	drained   bool
	cutOff    time.Time // When the engine stops waiting for messages in flight.
	failures  []string
	parts     map[*Part]struct{}
}{timeout: 20 * time.Second, parts: map[*Part]struct{}{}}

// SetTimeout records the config's `shutdown_timeout`.
func SetTimeout(timeout time.Duration) {
	state.Lock()
	defer state.Unlock()
	state.timeout = timeout
}

// DrainTime is how long an input may take to deliver what it has read.
func DrainTime() time.Duration {
	state.Lock()
	defer state.Unlock()
	return state.timeout * 3 / 4
}

// Fail records why `run` must exit non-zero.
func Fail(reason string) {
	state.Lock()
	defer state.Unlock()
	if len(state.failures) < 10 && !slices.Contains(state.failures, reason) {
		state.failures = append(state.failures, reason)
	}
}

// TakeFailures returns what Fail has recorded, if anything, to a caller that reports it in place of the exit code.
func TakeFailures() error {
	state.Lock()
	defer state.Unlock()
	failures := state.failures
	if state.failures = nil; len(failures) == 0 {
		return nil
	}
	return errors.New(strings.Join(failures, "; "))
}

// Signalled returns when the process began to stop on SIGINT or SIGTERM, and whether it has.
func Signalled() (time.Time, bool) {
	state.Lock()
	defer state.Unlock()
	return state.signalled, !state.signalled.IsZero()
}

// Drained reports whether the engine is stopping its inputs after a signal, and so replays nothing more.
func Drained() bool {
	state.Lock()
	defer state.Unlock()
	return state.drained
}

// Part is a component that must be closed, even if the engine gives up first.
type Part struct {
	drain, close func(context.Context)
	once         sync.Once
}

// Register adds a component. drain, which may be nil, delivers what it has read. Both must heed their context.
func Register(drain, closeFunc func(context.Context)) *Part {
	part := &Part{drain: drain, close: closeFunc}
	state.Lock()
	defer state.Unlock()
	state.parts[part] = struct{}{}
	return part
}

// Close closes the component once, within the time that shutdown allows.
func (p *Part) Close() {
	p.once.Do(func() {
		ctx, cancel := closeContext()
		defer cancel()
		p.close(ctx)
		state.Lock()
		defer state.Unlock()
		delete(state.parts, p)
		if ctx.Err() != nil {
			state.overran = time.Now()
		}
	})
}

func closeContext() (context.Context, context.CancelFunc) {
	state.Lock()
	defer state.Unlock()
	allowed := state.timeout
	if !state.deadline.IsZero() {
		allowed = time.Until(state.deadline)
	}
	// The engine closes components in turn, and several stuck ones must not each take the whole time.
	if time.Since(state.overran) < 2*lastChance {
		allowed = 0
	}
	return context.WithTimeout(context.Background(), max(allowed, lastChance))
}

func eachPart(action func(*Part)) {
	var running sync.WaitGroup
	state.Lock()
	for part := range state.parts {
		running.Go(func() { action(part) })
	}
	state.Unlock()
	running.Wait()
}

// drain has every input deliver what it has read, after a signal. It returns the time by which the process must end.
func drain() time.Time {
	abandonStarts()
	state.Lock()
	state.signalled = time.Now()
	timeout, deadline := state.timeout, state.signalled.Add(state.timeout)
	state.deadline = deadline
	state.Unlock()

	ctx, cancel := context.WithDeadline(context.Background(), deadline.Add(-timeout/4))
	defer cancel()
	eachPart(func(part *Part) {
		if part.drain != nil {
			part.drain(ctx)
		}
	})

	state.Lock()
	defer state.Unlock()
	state.drained, state.cutOff = true, deadline
	if graceful := time.Until(deadline) * 3 / 4; graceful > time.Second { // The engine's own rule.
		state.cutOff = time.Now().Add(graceful)
	}
	return deadline
}

// Finish closes what the engine has not, runs last, and returns the failures.
func Finish(last func(context.Context)) []string {
	state.Lock()
	wasCutOff := state.drained && time.Now().After(state.cutOff)
	state.Unlock()
	if wasCutOff {
		Fail("the pipeline did not empty within `shutdown_timeout`, so messages may be undelivered")
	}
	eachPart((*Part).Close)
	ctx, cancel := closeContext()
	defer cancel()
	if last(ctx); ctx.Err() != nil {
		Fail("Python's exit did not finish within `shutdown_timeout`, so open files may be incomplete")
	}
	state.Lock()
	defer state.Unlock()
	return state.failures
}
