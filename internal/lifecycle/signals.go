package lifecycle

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// DrainingContext is the context for the engine's CLI. It makes a signal drain the Python inputs.
//
// When the engine stops an input it discards any batch that the input has read, and it offers no hook before that.
// But just before, it derives its time limit from this context, and so calls Deadline. That is where we drain.
type DrainingContext struct {
	context.Context
	cancel  context.CancelFunc
	signals chan os.Signal

	mutex    sync.Mutex
	deadline time.Time
}

// NewDrainingContext returns a context that does nothing until Listen.
func NewDrainingContext() *DrainingContext {
	ctx, cancel := context.WithCancel(context.Background())
	return &DrainingContext{Context: ctx, cancel: cancel, signals: make(chan os.Signal, 1)}
}

// Listen starts to watch for signals. Call it once the streams are running: until then a signal ends the process.
func (d *DrainingContext) Listen() {
	signal.Notify(d.signals, os.Interrupt, syscall.SIGTERM)
}

// Deadline drains the inputs if a signal has come, and returns the end of `shutdown_timeout`.
func (d *DrainingContext) Deadline() (time.Time, bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	// Stop waits for any signal that is being handed round, so if the engine has one then so do we.
	barrier := make(chan os.Signal, 1)
	signal.Notify(barrier, syscall.SIGWINCH)
	signal.Stop(barrier)
	if len(d.signals) > 0 && d.deadline.IsZero() {
		d.deadline = Drain(time.Now())
		time.AfterFunc(time.Until(d.deadline), func() {
			Fail("the shutdown ran past `shutdown_timeout`, so messages may be undelivered")
			d.cancel()
		})
	}
	return d.deadline, !d.deadline.IsZero()
}
