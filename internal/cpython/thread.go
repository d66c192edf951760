package cpython

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
)

// stackSize lets Python reach its recursion limit. On a Go thread's stack, which may be 512 KiB, it would crash first.
const stackSize = 16 << 20

var (
	threadBodies sync.Map
	threadCount  atomic.Uintptr
	// One callback serves every thread, since purego has few and never frees them.
	threadEntry = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(key uintptr) uintptr {
			body, _ := threadBodies.LoadAndDelete(key)
			body.(func())()
			return 0
		})
	})
)

// onNewThread runs body on an OS thread of its own, which ends with it.
func onNewThread(body func()) error {
	key := threadCount.Add(1)
	threadBodies.Store(key, body)
	var attributes [32]uint64 // Larger than pthread_attr_t on any platform.
	var thread uintptr
	api.threadAttrInit.call(uintptr(unsafe.Pointer(&attributes)))
	api.threadAttrSetStackSize.call(uintptr(unsafe.Pointer(&attributes)), stackSize)
	code := api.threadCreate.call(uintptr(unsafe.Pointer(&thread)), uintptr(unsafe.Pointer(&attributes)), threadEntry(), key)
	if int32(code) != 0 {
		threadBodies.Delete(key)
		return fmt.Errorf("cannot start a thread for Python: %w", syscall.Errno(int32(code)))
	}
	api.threadDetach.call(thread)
	return nil
}

// Thread is an OS thread with a state in one interpreter. Only that thread may use it: a state that moves between
// threads breaks sqlite3, threading.local and locks, and can crash.
type Thread struct {
	interpreter *Interpreter
	state       uintptr
}

// Go runs body on a new Thread of the interpreter.
func (i *Interpreter) Go(body func(*Thread)) error {
	return onNewThread(func() {
		thread := &Thread{interpreter: i, state: api.newThreadState.call(i.state)}
		body(thread)
		api.restoreThread.call(thread.state)
		api.clearThreadState.call(thread.state)
		api.deleteCurrentState.call()
	})
}

// Call hands a frame to the interpreter's handler, and returns its reply. The GIL is held only meanwhile.
func (t *Thread) Call(request []byte) ([]byte, error) {
	handler, err := t.handler()
	if err != nil {
		return nil, err
	}
	api.restoreThread.call(t.state)
	defer api.saveThread.call()
	defer runtime.KeepAlive(request)
	argument := newView(request)
	if argument == 0 {
		return nil, pythonFailure()
	}
	result := api.callOneArgument.call(handler, argument)
	api.decRef.call(argument)
	if result == 0 {
		return nil, pythonFailure()
	}
	defer api.decRef.call(result)
	reply, ok := copyBytes(result)
	if !ok {
		return nil, pythonFailure()
	}
	return reply, nil
}

// handler runs the interpreter's bootstrap, if this is its first call.
func (t *Thread) handler() (uintptr, error) {
	i := t.interpreter
	i.bootstrap.Do(func() {
		api.restoreThread.call(t.state)
		defer api.saveThread.call()
		i.handler, i.bootstrapErr = i.program.start()
	})
	return i.handler, i.bootstrapErr
}

// pythonFailure prints and clears the current exception.
func pythonFailure() error {
	api.printException.call(0)
	return errors.New("the Python runtime failed; its exception is on standard error")
}
