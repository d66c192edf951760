package worker

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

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
	_       cpu.CacheLinePad
	// handed is awaitingCall while the thread spins. A call swapped for that crosses cores in one cache line, where the
	// channel takes several.
	handed atomic.Pointer[pendingCall]
	_      cpu.CacheLinePad
}

var awaitingCall = new(pendingCall)

type pendingCall struct {
	request, reply []byte
	err            error
	sent, took     time.Duration
	answered       atomic.Bool
	// done is set only by a caller that goes to sleep.
	done atomic.Pointer[chan struct{}]
}

func startThread(interpreter *cpython.Interpreter) (*thread, error) {
	t := newThread()
	return t, interpreter.Go(func(python *cpython.Thread) { t.serve(python.Call) })
}

func newThread() *thread {
	return &thread{calls: make(chan *pendingCall, 64), stopped: make(chan struct{})}
}

func (t *thread) serve(answer func(request []byte) ([]byte, error)) {
	var arrivals spinner
	for idle, served := clock(), 0; ; served++ {
		if served == lifeCycleCalls {
			defer countThread()()
		}
		call := t.next(&arrivals)
		if call == nil {
			return
		}
		arrivals.observe(call.sent - idle)
		started := clock()
		call.reply, call.err = answer(call.request)
		idle = clock()
		call.took = idle - started
		call.answered.Store(true)
		if done := call.done.Load(); done != nil {
			close(*done)
		}
		t.replies.observe(call.took)
	}
}

// next returns nil once the thread is stopped.
func (t *thread) next(arrivals *spinner) *pendingCall {
	if len(t.calls) == 0 {
		t.handed.Store(awaitingCall)
		arrivals.until(spinLimit, func() bool { return t.handed.Load() != awaitingCall || len(t.calls) > 0 }, offerCore)
		if call := t.handed.Swap(nil); call != awaitingCall {
			return call
		}
	}
	select {
	case call := <-t.calls:
		return call
	case <-t.stopped:
		return nil
	}
}

// run returns the reply to a request, and tells its caller's own spinner how long Python took.
func (t *thread) run(ctx context.Context, request []byte, own *spinner) ([]byte, error) {
	call := &pendingCall{request: request, sent: clock()}
	if err := t.submit(ctx, call); err != nil {
		return nil, err
	}
	if err := t.await(ctx, call); err != nil {
		return nil, err
	}
	own.observe(call.took - time.Duration(len(request))*quickPerByte)
	return call.reply, call.err
}

// submit hands a call straight to a spinning thread, unless it would overtake a queued one. Otherwise it queues it.
func (t *thread) submit(ctx context.Context, call *pendingCall) error {
	if len(t.calls) == 0 && t.handed.CompareAndSwap(awaitingCall, call) {
		return nil
	}
	select {
	case t.calls <- call:
		return nil
	default:
	}
	select {
	case t.calls <- call:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *thread) await(ctx context.Context, call *pendingCall) error {
	if t.replies.until(spinLimit, call.answered.Load, runtime.Gosched) {
		return nil
	}
	done := make(chan struct{})
	call.done.Store(&done)
	if call.answered.Load() { // The thread may have looked for done before it was set.
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stop ends the thread once it is idle.
func (t *thread) stop() { close(t.stopped) }
