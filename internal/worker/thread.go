package worker

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
)

// lifeCycleCalls is more than a start and a stop take. An input's thread may get no others, and so needs no core.
const lifeCycleCalls = 6

// quickPerByte is what a quick script may spend on each byte, beyond spinLimit: a few times what parsing takes.
const quickPerByte = 40 * time.Nanosecond

// thread takes calls in turn for one Python thread.
type thread struct {
	calls   chan *pendingCall
	stopped chan struct{}
	replies spinner
}

type pendingCall struct {
	request, reply []byte
	err            error
	sent, took     time.Duration
	answered       atomic.Bool
	done           chan struct{}
}

func startThread(interpreter *cpython.Interpreter) (*thread, error) {
	t := &thread{calls: make(chan *pendingCall, 64), stopped: make(chan struct{})}
	return t, interpreter.Go(t.serve)
}

func (t *thread) serve(python *cpython.Thread) {
	var arrivals spinner
	for idle, served := clock(), 0; ; served++ {
		if served == lifeCycleCalls {
			defer countThread()()
		}
		var call *pendingCall
		if arrivals.until(spinLimit, func() bool { return len(t.calls) > 0 }, offerCore) {
			call = <-t.calls
		} else {
			select {
			case call = <-t.calls:
			case <-t.stopped:
				return
			}
		}
		arrivals.observe(call.sent - idle)
		started := clock()
		call.reply, call.err = python.Call(call.request)
		idle = clock()
		call.took = idle - started
		call.answered.Store(true)
		close(call.done)
		t.replies.observe(call.took)
	}
}

// run returns the reply to a request, and tells its caller's own spinner how long Python took.
func (t *thread) run(ctx context.Context, request []byte, own *spinner) ([]byte, error) {
	call := &pendingCall{request: request, sent: clock(), done: make(chan struct{})}
	select {
	case t.calls <- call:
	default:
		select {
		case t.calls <- call:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if !t.replies.until(spinLimit, call.answered.Load, runtime.Gosched) {
		select {
		case <-call.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	own.observe(call.took - time.Duration(len(request))*quickPerByte)
	return call.reply, call.err
}

// stop ends the thread once it is idle.
func (t *thread) stop() { close(t.stopped) }
