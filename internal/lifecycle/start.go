package lifecycle

import "context"

// started is nil without a main that runs the engine's CLI.
var started chan struct{}

var startContext, abandonStarts = context.WithCancel(context.Background())

// StartContext is for a component's start, and ends on a signal. The engine stops no stream while it is making one, so
// a blocked `init` would keep every other component from closing.
func StartContext() context.Context { return startContext }

// Starting has AwaitStart wait for Started. Call it before any component is made.
func Starting() { started = make(chan struct{}) }

// Started records that the first streams are running.
func Started() { close(started) }

// CanReload is false in a program that builds streams of its own, where no input takes the place of another.
func CanReload() bool { return started != nil }

// AwaitStart waits until the first streams are running. If one of them cannot start, the process ends, and whatever
// the others had read would be lost.
func AwaitStart(ctx context.Context) error {
	if started == nil {
		return nil
	}
	select {
	case <-started:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
