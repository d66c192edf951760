// Package worker runs a component's Python code: on a thread of this process, or in a child process.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/live"
)

// Mode says what a worker is.
type Mode string

// The modes, as the `mode` field spells them.
const (
	Global         Mode = "global"
	Isolated       Mode = "isolated"
	IsolatedLegacy Mode = "isolated_legacy"
	Process        Mode = "process"
)

// Modes lists every mode.
var Modes = []Mode{Global, Isolated, IsolatedLegacy, Process}

// Config describes a component's workers.
type Config struct {
	Mode    Mode
	Exe     string
	Workers int
	Timeout time.Duration
	Batch   bool
	// MakesLiveObjects is `serializer: none`.
	MakesLiveObjects bool
	// Spec is what Python is told: see rp_connect._runtime.spec.
	Spec map[string]any
	// Name identifies the component across reloads, so that it gets the same interpreters back.
	Name string
	// Shares, if not nil, is a thread that the worker may take turns on with other components.
	Shares *SharedThread
	Host   *Host
}

// backend is where a worker lives.
type backend interface {
	// call returns the reply to a request. If ctx ends first, the request is still in use.
	call(ctx context.Context, request []byte) ([]byte, error)
	// dedicate makes sure that no other component will wait while this one keeps the thread.
	dedicate() error
	// asyncSocket returns our end of a new socket, and the descriptor of Python's end.
	asyncSocket() (*socket, int, error)
	// release frees the backend. Unless it is idle, it is stuck in the user's code.
	release(ctx context.Context, idle bool) error
}

var lastWorkerID atomic.Int64

// Worker is one instance of a component's code, with its own `init`.
type Worker struct {
	id      int64
	backend backend
	// Opened is Python's reply to "open".
	Opened any
	// diedInConnect means that its end has been reported, and that it had no connection for `close` to close.
	diedInConnect atomic.Bool

	// Async code takes its frames through a multiplexer, while its event loop keeps the backend's thread.
	frames   *multiplexer
	loopDone chan struct{}
}

// Start makes a worker and runs its `init`. index tells a component's workers apart.
func Start(ctx context.Context, config *Config, index int) (*Worker, error) {
	python, err := cpython.Find(config.Exe)
	if err != nil {
		return nil, err
	}
	if config.MakesLiveObjects {
		live.InUse.Store(true)
	}
	w := &Worker{id: lastWorkerID.Add(1)}
	if config.Mode == Process {
		w.backend, err = startChild(python, config.Host)
	} else {
		w.backend, err = startEmbedded(python, config, index)
	}
	if err != nil {
		return nil, err
	}
	hosts.Store(w.id, config.Host)
	if err := w.open(ctx, config); err != nil {
		_ = w.Close(ctx) // It only tidies up: the user's `close` does not run after a failed start.
		return nil, err
	}
	return w, nil
}

func (w *Worker) open(ctx context.Context, config *Config) error {
	isAsync, err := w.Ask(ctx, "load", config.Spec)
	if err != nil {
		return err
	}
	if isAsync == true {
		if err := w.backend.dedicate(); err != nil {
			return err
		}
	}
	if w.Opened, err = w.Ask(ctx, "open"); err != nil || isAsync != true {
		return err
	}
	ours, theirs, err := w.backend.asyncSocket()
	if err != nil {
		return err
	}
	w.frames, w.loopDone = newMultiplexer(ours), make(chan struct{})
	go func() {
		defer close(w.loopDone)
		_, err := w.Ask(context.Background(), "serve", theirs)
		w.frames.fail(err)
	}()
	return nil
}

// Ask calls a method of the Python worker, and returns its result.
func (w *Worker) Ask(ctx context.Context, method string, arguments ...any) (any, error) {
	return decodeReply(w.backend.call(ctx, request(method, w.id, arguments...)))
}

func request(operation string, workerID int64, arguments ...any) []byte {
	return frame.Encode(append(frame.Tuple{operation, workerID}, arguments...))
}

func decodeReply(reply []byte, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	result, err := frame.Decode(reply)
	if failure, ok := result.(string); ok {
		return nil, errors.New(failure)
	}
	return result, err
}

// Died is closed if the worker's process ends. It is nil for an embedded worker.
func (w *Worker) Died() <-chan struct{} {
	if process, ok := w.backend.(*child); ok {
		return process.exited
	}
	return nil
}

// Close runs the user's `close`, and frees the worker. If ctx ends first, a thread is abandoned and a child is killed.
func (w *Worker) Close(ctx context.Context) error {
	if w.frames != nil {
		w.frames.close()
		select {
		case <-w.loopDone:
		case <-ctx.Done():
		}
	}
	_, err := w.Ask(ctx, "close")
	stuck := err != nil && ctx.Err() != nil
	if stuck {
		err = fmt.Errorf("close did not finish within `shutdown_timeout`, because the code is blocked: %w", err)
	}
	defer hosts.Delete(w.id)
	return cmp.Or(err, w.backend.release(ctx, !stuck))
}

// Lint compiles a component's code in a child process, and runs none of it.
func Lint(ctx context.Context, python *cpython.Python, spec map[string]any) error {
	process, err := startChild(python, &Host{})
	if err != nil {
		return err
	}
	defer func() { _ = process.release(ctx, false) }()
	_, err = decodeReply(process.call(ctx, request("lint", 0, spec)))
	return err
}
