package cpython

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
)

// function is the address of a C function whose arguments and result each fit a register. Nothing checks its signature.
type function uintptr

// call keeps the Go memory behind a uintptr(unsafe.Pointer(p)) argument alive and in place until it returns.
//
//go:uintptrescapes
func (f function) call(arguments ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), arguments...)
	return result
}

// status is PyStatus.
type status struct {
	kind    int32
	_       *byte // The function that failed.
	message *byte
	_       int32 // An exit code.
}

func (s status) err(doing string) error {
	if s.kind == 0 {
		return nil
	}
	return fmt.Errorf("cannot %s: %s", doing, goString(s.message))
}

// interpreterConfig is PyInterpreterConfig.
type interpreterConfig struct {
	useMainAllocator, allowFork, allowExec, allowThreads, allowDaemonThreads, checkExtensions, gil int32
}

// api is all that we use of the C API. None of it depends on the layout of PyObject or PyConfig, which changes
// between versions. "New" and "borrowed" say who owns a result's reference.
var api struct {
	getVersion       function
	initPythonConfig function
	clearConfig      function
	setArgv          func(config uintptr, argc int, argv **byte) status
	initialize       func(config uintptr) status

	newInterpreter           function
	newInterpreterFromConfig func(state *uintptr, config *interpreterConfig) status // From 3.12.
	currentInterpreter       function

	newThreadState     function
	clearThreadState   function
	deleteCurrentState function
	setAsyncException  function
	saveThread         function
	restoreThread      function

	rawCalloc       function
	decRef          function
	newDict         function // New.
	dictItem        function // Borrowed.
	newTuple        function // New.
	setTupleItem    function // Steals the item.
	newBytes        function // New.
	bytesView       function
	newMemoryView   function // New.
	newFunction     function // New.
	callOneArgument function // New.
	callObject      function // New.
	runString       function // New.
	printException  function

	unpackKeywords, releaseLock, runtimeState function // Only in 3.12. The last is data.

	threadAttrInit, threadAttrSetStackSize, threadCreate, threadDetach function
}

func bind(path string, minor int) error {
	// Extension modules expect libpython's symbols to be global.
	library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return fmt.Errorf("cannot load %s (%w): use `mode: process`, which does not need it", path, err)
	}
	symbols := map[string]any{
		"Py_GetVersion":               &api.getVersion,
		"PyConfig_InitPythonConfig":   &api.initPythonConfig,
		"PyConfig_Clear":              &api.clearConfig,
		"PyConfig_SetBytesArgv":       &api.setArgv,
		"Py_InitializeFromConfig":     &api.initialize,
		"Py_NewInterpreter":           &api.newInterpreter,
		"PyInterpreterState_Get":      &api.currentInterpreter,
		"PyThreadState_New":           &api.newThreadState,
		"PyThreadState_Clear":         &api.clearThreadState,
		"PyThreadState_DeleteCurrent": &api.deleteCurrentState,
		"PyThreadState_SetAsyncExc":   &api.setAsyncException,
		"PyEval_SaveThread":           &api.saveThread,
		"PyEval_RestoreThread":        &api.restoreThread,
		"PyMem_RawCalloc":             &api.rawCalloc,
		"Py_DecRef":                   &api.decRef,
		"PyDict_New":                  &api.newDict,
		"PyDict_GetItemString":        &api.dictItem,
		"PyTuple_New":                 &api.newTuple,
		"PyTuple_SetItem":             &api.setTupleItem,
		"PyBytes_FromStringAndSize":   &api.newBytes,
		"PyBytes_AsStringAndSize":     &api.bytesView,
		"PyMemoryView_FromMemory":     &api.newMemoryView,
		"PyCFunction_NewEx":           &api.newFunction,
		"PyObject_CallOneArg":         &api.callOneArgument,
		"PyObject_CallObject":         &api.callObject,
		"PyRun_StringFlags":           &api.runString,
		"PyErr_WriteUnraisable":       &api.printException, // PyErr_Print would exit on SystemExit.
		"pthread_attr_init":           &api.threadAttrInit,
		"pthread_attr_setstacksize":   &api.threadAttrSetStackSize,
		"pthread_create":              &api.threadCreate,
		"pthread_detach":              &api.threadDetach,
	}
	if minor >= 12 {
		symbols["Py_NewInterpreterFromConfig"] = &api.newInterpreterFromConfig
	}
	if minor == 12 {
		symbols["_PyArg_UnpackKeywords"] = &api.unpackKeywords
		symbols["PyThread_release_lock"] = &api.releaseLock
		symbols["_PyRuntime"] = &api.runtimeState
	}
	for name, target := range symbols {
		address, err := purego.Dlsym(library, name)
		if err != nil {
			return fmt.Errorf("%s lacks %s: use `mode: process`", path, name)
		}
		if plain, ok := target.(*function); ok {
			*plain = function(address)
		} else {
			purego.RegisterFunc(target, address)
		}
	}
	return nil
}

// pointer turns an address in C's memory into a pointer.
func pointer[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// cString copies text to C's memory, for good.
func cString(text string) *byte {
	memory := pointer[byte](api.rawCalloc.call(1, uintptr(len(text)+1)))
	copy(unsafe.Slice(memory, len(text)), text)
	return memory
}

func goString(text *byte) string {
	size := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), size)) != 0 {
		size++
	}
	return string(unsafe.Slice(text, size))
}

// newBytes returns a new reference, or 0 if memory has run out. It needs the GIL.
func newBytes(content []byte) uintptr {
	return api.newBytes.call(uintptr(unsafe.Pointer(unsafe.SliceData(content))), uintptr(len(content)))
}

// newView is newBytes without the copy. The caller must keep content alive for as long as the view.
func newView(content []byte) uintptr {
	const readOnly = 0x100
	return api.newMemoryView.call(uintptr(unsafe.Pointer(unsafe.SliceData(content))), uintptr(len(content)), readOnly)
}

// copyBytes returns what a bytes object holds. It needs the GIL, and sets an exception for any other object.
func copyBytes(object uintptr) ([]byte, bool) {
	var view struct{ data, size uintptr }
	if int32(api.bytesView.call(object, uintptr(unsafe.Pointer(&view.data)), uintptr(unsafe.Pointer(&view.size)))) != 0 {
		return nil, false
	}
	return append([]byte{}, unsafe.Slice(pointer[byte](view.data), view.size)...), true
}
