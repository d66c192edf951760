package lifecycle

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// received keeps the first signal, unread, so that Signalled sees it as soon as the engine can.
var received = make(chan os.Signal, 1)

var noteSignal = func() {}

// Listen starts to watch for SIGINT and SIGTERM. Call it once the streams are running: until then a signal ends the
// process. With forgetFailures, as in streams mode, the failures before a signal do not count in the exit code.
func Listen(forgetFailures bool) {
	note := sync.OnceFunc(func() {
		abandonStarts()
		state.Lock()
		defer state.Unlock()
		state.deadline = time.Now().Add(state.delay + state.timeout)
		if forgetFailures {
			state.failures = nil // They are in the log.
		}
	})
	state.Lock()
	noteSignal = note
	state.Unlock()

	wake := make(chan os.Signal, 1)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	signal.Notify(wake, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-wake
		note()
	}()
}

// Signalled reports whether the process is stopping on SIGINT or SIGTERM. It is too slow to call for each message.
func Signalled() bool {
	// Stop waits for any signal that is being handed round, so if the engine has one then so do we.
	barrier := make(chan os.Signal, 1)
	signal.Notify(barrier, syscall.SIGWINCH)
	signal.Stop(barrier)
	if len(received) == 0 {
		return false
	}
	state.Lock()
	note := noteSignal
	state.Unlock()
	note()
	return true
}

// RepeatSignal sends the process again a signal that it has had, for a subscriber that came late.
func RepeatSignal() {
	if Signalled() {
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}
}
