package cpython

import (
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

const (
	fileInput     = 257 // Py_file_input
	takesOneValue = 8   // METH_O
)

// Program is what an interpreter runs. Source must define start(argument, host_function), which returns the handler
// for Thread.Call. The handler and host_function each take bytes and return bytes.
type Program struct {
	Source   string
	Argument []byte
}

// Caller is a Python thread that is waiting for the host function.
type Caller struct{ state uintptr }

// Interrupt raises an exception, given as its class's address, in a thread of the caller's interpreter as soon as
// that runs Python code. A class of 0 withdraws one that has not been raised yet.
func (c Caller) Interrupt(thread, class uintptr) {
	api.restoreThread.call(c.state)
	api.setAsyncException.call(thread, class)
	api.saveThread.call()
}

// HostFunction answers Python's calls, from any thread and without the GIL. Set it before Start.
var HostFunction func(caller Caller, request []byte) []byte

// methodDefinition is PyMethodDef.
type methodDefinition struct {
	name     *byte
	function uintptr
	flags    int32
	_        *byte // Its docstring.
}

// hostDefinition lives in C's memory, since Python keeps its address.
var hostDefinition = sync.OnceValue(func() uintptr {
	address := api.rawCalloc.call(1, unsafe.Sizeof(methodDefinition{}))
	*pointer[methodDefinition](address) = methodDefinition{
		name: cString("host"), function: purego.NewCallback(callHost), flags: takesOneValue,
	}
	return address
})

func callHost(_, argument uintptr) uintptr {
	request, ok := copyBytes(argument)
	if !ok {
		return 0
	}
	caller := Caller{api.saveThread.call()}
	reply := HostFunction(caller, request)
	api.restoreThread.call(caller.state)
	return newBytes(reply)
}

// start returns a new reference to the handler. It needs the GIL.
func (p Program) start() (uintptr, error) {
	source, name := append([]byte(p.Source), 0), []byte("start\x00")
	globals := api.newDict.call()
	defer api.decRef.call(globals)
	result := api.runString.call(uintptr(unsafe.Pointer(&source[0])), fileInput, globals, globals, 0)
	if result == 0 {
		return 0, pythonFailure()
	}
	api.decRef.call(result)

	arguments := api.newTuple.call(2)
	defer api.decRef.call(arguments)
	api.setTupleItem.call(arguments, 0, newBytes(p.Argument))
	api.setTupleItem.call(arguments, 1, api.newFunction.call(hostDefinition(), 0, 0))
	handler := api.callObject.call(api.dictItem.call(globals, uintptr(unsafe.Pointer(&name[0]))), arguments)
	if handler == 0 {
		return 0, pythonFailure()
	}
	return handler, nil
}
