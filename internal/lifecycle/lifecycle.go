// Package lifecycle is what the engine does not tell a component, or ask of it, about the end of the process: how long
// it may take, whether a signal is the cause, and whether all went well. The engine discards errors from Close.
//
// Components work without a main that drives this package. They then lose only the exit code.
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
	timeout  time.Duration
	delay    time.Duration
	deadline time.Time // Set once a signal has come.
	overran  time.Time // When a close last ran out of time.
	failures []string
	parts    map[*Part]struct{}
}{timeout: 20 * time.Second, parts: map[*Part]struct{}{}}

// SetTimes records the config's `shutdown_timeout` and `shutdown_delay`.
func SetTimes(timeout, delay time.Duration) {
	state.Lock()
	defer state.Unlock()
	state.timeout, state.delay = timeout, delay
}

// Timeout is the config's `shutdown_timeout`.
func Timeout() time.Duration {
	state.Lock()
	defer state.Unlock()
	return state.timeout
}

// DrainTime is how long an input may take to deliver what it has read.
func DrainTime() time.Duration { return Timeout() * 3 / 4 }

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

// Part is a component that must be closed, even if the engine gives up first.
type Part struct {
	close func(context.Context)
	once  sync.Once
}

// Register adds a component. Its function must heed its context.
func Register(closeFunc func(context.Context)) *Part {
	part := &Part{close: closeFunc}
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

func closeParts() {
	var closing sync.WaitGroup
	state.Lock()
	for part := range state.parts {
		closing.Go(part.Close)
	}
	state.Unlock()
	closing.Wait()
}

// Finish closes what the engine has not, runs last, and returns the failures in the order in which they came.
func Finish(last func(context.Context)) []string {
	Signalled() // In streams mode, a signal forgets the failures before it.
	closeParts()
	ctx, cancel := closeContext()
	defer cancel()
	if last(ctx); ctx.Err() != nil {
		Fail("Python's exit did not finish within `shutdown_timeout`, so open files may be incomplete")
	}
	state.Lock()
	defer state.Unlock()
	return state.failures
}
