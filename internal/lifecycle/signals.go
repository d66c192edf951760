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
//
// Once its streams run, the engine calls Deadline, subscribes to signals, and waits on Done. To stop, it calls Deadline
// for `shutdown_delay` if there is one, and then for `shutdown_timeout`.
type DrainingContext struct {
	context.Context
	// HasDelay is true if the config has a `shutdown_delay`.
	HasDelay bool
	// ServesStreams is true in streams mode, where a stream's failure before the signal is not the server's.
	ServesStreams bool

	cancel  context.CancelFunc
	signals chan os.Signal

	mutex        sync.Mutex
	callsToSkip  int
	engineIsDeaf bool
	deadline     time.Time
}

// NewDrainingContext returns a context that does nothing until Listen.
func NewDrainingContext() *DrainingContext {
	ctx, cancel := context.WithCancel(context.Background())
	return &DrainingContext{Context: ctx, cancel: cancel, signals: make(chan os.Signal, 1)}
}

// Listen starts to watch for signals. Call it once the streams are running: until then a signal ends the process.
func (d *DrainingContext) Listen() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.callsToSkip, d.engineIsDeaf = 1, true
	if d.HasDelay {
		d.callsToSkip++
	}
	signal.Notify(d.signals, os.Interrupt, syscall.SIGTERM)
}

// Done repeats a signal that came after Listen, but before the engine subscribed.
func (d *DrainingContext) Done() <-chan struct{} {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.engineIsDeaf && d.hasSignal() {
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}
	d.engineIsDeaf = false
	return d.Context.Done()
}

// Deadline drains the inputs if the engine is about to stop them on a signal, and returns the end of `shutdown_timeout`.
func (d *DrainingContext) Deadline() (time.Time, bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.callsToSkip > 0 {
		d.callsToSkip--
	} else if d.deadline.IsZero() && d.hasSignal() {
		if d.ServesStreams {
			_ = TakeFailures() // They are in the log.
		}
		d.deadline = drain()
		time.AfterFunc(time.Until(d.deadline), d.cancel)
	}
	return d.deadline, !d.deadline.IsZero()
}

func (d *DrainingContext) hasSignal() bool {
	// Stop waits for any signal that is being handed round, so if the engine has one then so do we.
	barrier := make(chan os.Signal, 1)
	signal.Notify(barrier, syscall.SIGWINCH)
	signal.Stop(barrier)
	return len(d.signals) > 0
}
