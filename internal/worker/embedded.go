package worker

import (
	"context"
	"sync"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
)

// SharedThread lets the processors of one pipeline take turns on one thread. They could not run together anyway, and
// threads that pass the GIL back and forth for every message are several times slower.
type SharedThread struct {
	mutex   sync.Mutex
	current *sharing
}

type sharing struct {
	thread *thread
	users  int
}

// embedded is a thread in this process.
type embedded struct {
	*thread
	interpreter *cpython.Interpreter
	sub         *subInterpreter
	shared      *SharedThread
	sharing     *sharing
	ownCalls    spinner // The thread's counts those of every worker on it.
}

func startEmbedded(python *cpython.Python, config *Config, index int) (*embedded, error) {
	if err := checkMode(python, config.Mode); err != nil {
		return nil, err
	}
	runtime, err := startRuntime(python)
	if err != nil {
		return nil, err
	}
	e := &embedded{interpreter: runtime.Main}
	if config.Mode != Global {
		if e.sub, err = takeSubInterpreter(runtime, config, index); err != nil {
			return nil, err
		}
		e.interpreter = e.sub.Interpreter
	} else if config.Shares != nil {
		return e, e.join(config.Shares)
	}
	e.thread, err = startThread(e.interpreter)
	return e, err
}

func (e *embedded) join(shared *SharedThread) error {
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	if shared.current == nil {
		thread, err := startThread(e.interpreter)
		if err != nil {
			return err
		}
		shared.current = &sharing{thread: thread}
	}
	shared.current.users++
	e.thread, e.shared, e.sharing = shared.current.thread, shared, shared.current
	return nil
}

// leave stops sharing, and reports whether the thread is now this worker's alone. A stuck thread takes no new users.
func (e *embedded) leave(stuck bool) bool {
	if e.shared == nil {
		return true
	}
	shared := e.shared
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	e.shared = nil
	e.sharing.users--
	if shared.current == e.sharing && (stuck || e.sharing.users == 0) {
		shared.current = nil
	}
	return e.sharing.users == 0
}

func (e *embedded) call(ctx context.Context, request []byte) ([]byte, error) {
	return e.run(ctx, request, &e.ownCalls)
}

func (e *embedded) dedicate() error {
	if e.leave(false) {
		return nil
	}
	own, err := startThread(e.interpreter)
	if err == nil {
		e.thread = own
	}
	return err
}

func (e *embedded) asyncSocket() (*socket, int, error) { return socketPair() }

func (e *embedded) release(_ context.Context, idle bool) error {
	if e.leave(!idle) {
		e.stop()
	}
	if e.sub != nil && idle {
		e.sub.giveBack()
	}
	return nil
}
