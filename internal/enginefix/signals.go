// Symptom: the engine subscribes to signals a moment after it reports that its streams run. A signal in between would
// reach only our own subscription, and the engine would run on.
// Engine: internal/cli/common/manager.go (RunManagerUntilStopped), which asks its context for Done just after it subscribes.
// Test: tests/streams/test_shutdown.py.

package enginefix

import (
	"context"
	"sync/atomic"
)

// CLIContext is the context for the engine's CLI.
type CLIContext struct {
	context.Context
	subscribed atomic.Pointer[func()]
}

// AfterSubscribing has a function called once the engine listens for signals. Call it when the streams have started.
func (c *CLIContext) AfterSubscribing(action func()) { c.subscribed.Store(&action) }

// Done implements context.Context.
func (c *CLIContext) Done() <-chan struct{} {
	if action := c.subscribed.Swap(nil); action != nil {
		(*action)()
	}
	return c.Context.Done()
}
