package cpython

import (
	"errors"
	"fmt"
	"strings"
	"sync"
)

const (
	configSize = 4096 // Far more than PyConfig needs in any version.
	sharedGIL  = 1
	ownGIL     = 2
)

// Runtime is the Python in this process. It starts once and never ends, nor does any of its interpreters: ending
// them crashes or hangs in too many cases, and numpy cannot be imported a second time.
type Runtime struct {
	Python *Python
	Main   *Interpreter
	tasks  chan func(*Thread)

	firstSubInterpreter sync.Once
}

// Interpreter is the main interpreter or a sub-interpreter.
type Interpreter struct {
	state        uintptr
	program      Program
	bootstrap    sync.Once
	handler      uintptr
	bootstrapErr error
}

var process struct {
	sync.Mutex
	runtime *Runtime
	err     error // From a start that got too far to try again.
}

// Start embeds python with a program in its main interpreter, or returns the Runtime that already embeds it.
func Start(python *Python, program func() Program) (*Runtime, error) {
	process.Lock()
	defer process.Unlock()
	if process.runtime == nil && process.err == nil {
		library, err := python.Library()
		if err != nil {
			return nil, err
		}
		process.runtime, process.err = start(python, library, program())
	}
	if process.err != nil {
		return nil, process.err
	}
	if embedded := process.runtime.Python; !embedded.Same(python) {
		return nil, fmt.Errorf("cannot embed %s, because %s is already embedded and a process holds only one Python: "+
			"give them the same `exe`, or use `mode: process`", python.Executable, embedded.Executable)
	}
	return process.runtime, nil
}

// Running returns the Runtime, or nil if none has started.
func Running() *Runtime {
	process.Lock()
	defer process.Unlock()
	return process.runtime
}

func start(python *Python, library string, program Program) (*Runtime, error) {
	if err := bind(library, python.Minor); err != nil {
		return nil, err
	}
	// A library of another version would start without a word, and without the environment's packages.
	if version := goString(pointer[byte](api.getVersion.call())); !strings.HasPrefix(version, fmt.Sprintf("3.%d.", python.Minor)) {
		return nil, fmt.Errorf("%s is Python %s, but %s is %s: repair that installation, or use `mode: process`",
			python.Executable, python.Version, library, version)
	}
	runtime := &Runtime{Python: python, tasks: make(chan func(*Thread))}
	started := make(chan error)
	if err := onNewThread(func() { runtime.serveMainThread(program, started) }); err != nil {
		return nil, err
	}
	if err := <-started; err != nil {
		return nil, err
	}
	return runtime, nil
}

func (r *Runtime) serveMainThread(program Program, started chan<- error) {
	if err := initialize(r.Python); err != nil {
		started <- err
		return
	}
	r.Main = &Interpreter{state: api.currentInterpreter.call(), program: program}
	thread := &Thread{interpreter: r.Main, state: api.saveThread.call()}
	_, err := thread.handler()
	started <- err
	for task := range r.tasks {
		task(thread)
	}
}

// initialize gives Python its executable's path as argv, from which it works out all else, as the executable would.
func initialize(python *Python) error {
	config := api.rawCalloc.call(1, configSize)
	api.initPythonConfig.call(config)
	defer api.clearConfig.call(config)
	argv := cString(python.Executable)
	doing := "start " + python.Executable
	if err := api.setArgv(config, 1, &argv).err(doing); err != nil {
		return err
	}
	return api.initialize(config).err(doing)
}

func (r *Runtime) onMainThread(task func(*Thread)) {
	done := make(chan struct{})
	r.tasks <- func(thread *Thread) {
		defer close(done)
		task(thread)
	}
	<-done
}

// Call is Thread.Call on Python's main thread, which runs no component.
func (r *Runtime) Call(request []byte) (reply []byte, err error) {
	r.onMainThread(func(thread *Thread) { reply, err = thread.Call(request) })
	return reply, err
}

// NewInterpreter makes a sub-interpreter. One with its own GIL needs Python 3.12.
//
// It is made on the main thread, so that a worker's thread has only ever had a state in its own interpreter.
// Extension modules that call PyGILState_Ensure would otherwise get the main interpreter's, and deadlock.
func (r *Runtime) NewInterpreter(hasOwnGIL bool, program Program) (interpreter *Interpreter, err error) {
	config := interpreterConfig{allowThreads: 1, allowDaemonThreads: 1, checkExtensions: 1, gil: ownGIL}
	if !hasOwnGIL {
		config = interpreterConfig{1, 1, 1, 1, 1, 0, sharedGIL}
		if r.Python.FreeThreaded() {
			config.checkExtensions = 1 // It insists.
		}
	}
	r.onMainThread(func(thread *Thread) {
		api.restoreThread.call(thread.state)
		defer api.saveThread.call() // The new interpreter's state if there is one, which is then never used again.
		if r.Python.Minor == 12 {
			r.firstSubInterpreter.Do(openKeywordLock)
		}
		var state uintptr
		if r.Python.Minor >= 12 {
			err = api.newInterpreterFromConfig(&state, &config).err("make a sub-interpreter")
		} else if api.newInterpreter.call() == 0 {
			err = errors.New("cannot make a sub-interpreter")
		}
		if err == nil {
			interpreter = &Interpreter{state: api.currentInterpreter.call(), program: program}
		}
	})
	return interpreter, err
}
