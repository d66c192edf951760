// Package live lets a message stand for a Python object, under `serializer: none`.
//
// The engine copies, drops and fans out messages without telling anyone, so only Go's collector knows when an object
// is no longer needed. But the collector cannot see the object's size, so this package runs it as the process grows.
package live

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/ebitengine/purego"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	// A collection is forced after this much growth, or a quarter of the process's size if that is more.
	minGrowth = 64 << 20
	// Also at this period, for what is scarce in other ways, and where the process's size cannot be read.
	collectPeriod = time.Second
	checkPeriod   = time.Millisecond
)

// Python is the interpreter that holds the objects. Set it before any Object is made.
var Python interface {
	// Render gives an object's JSON. If it has none, it gives its repr as a JSON string, and the reason as fault.
	Render(handle int64) (content []byte, fault string, err error)
	Release(handles []any)
}

// InUse is set once any component has `serializer: none`, and spares all other pipelines the search for objects.
var InUse atomic.Bool

// Object is the structured value of a message that stands for a Python object.
type Object struct {
	Handle int64
	// Without a pointer it would share a block of memory with other small values, and be collected only with them.
	fault atomic.Pointer[string]
}

// MarshalJSON is called by the engine when a component reads the message's bytes.
func (o *Object) MarshalJSON() ([]byte, error) {
	defer runtime.KeepAlive(o)
	content, fault, err := Python.Render(o.Handle)
	if fault != "" {
		o.fault.Store(&fault)
	}
	return content, err
}

// CheckBytes fails if a message stands for an object that has no JSON, so that its bytes only describe it.
func CheckBytes(message *service.Message) error {
	if object, isObject := Of(message).(*Object); isObject {
		_, _ = message.AsBytes() // This renders it, and the message keeps the result.
		if fault := object.fault.Load(); fault != nil {
			return errors.New(*fault)
		}
	}
	return nil
}

var table struct {
	sync.Mutex
	objects  map[int64]weak.Pointer[Object]
	watching bool
}

// Adopt takes charge of a handle, which is released once no message refers to its Object.
func Adopt(handle int64) *Object {
	object := &Object{Handle: handle}
	table.Lock()
	defer table.Unlock()
	if !table.watching {
		table.objects, table.watching = map[int64]weak.Pointer[Object]{}, true
		go watch()
	}
	table.objects[handle] = weak.Make(object)
	return object
}

var growth struct {
	sync.Mutex
	checked time.Time
	floor   int // The smallest size of the process since the last collection.
}

// Relieve frees unused objects if the process has grown. Whoever makes objects calls it, and so waits meanwhile.
func Relieve() {
	growth.Lock()
	defer growth.Unlock()
	if time.Since(growth.checked) < checkPeriod {
		return
	}
	size := residentBytes()
	if size > growth.floor+max(minGrowth, growth.floor/4) {
		collect()
		trimHeap()
		size = residentBytes()
		growth.floor = size
	}
	growth.checked, growth.floor = time.Now(), min(growth.floor, size)
}

func watch() {
	for {
		time.Sleep(collectPeriod)
		collect()
		table.Lock()
		table.watching = len(table.objects) > 0
		done := !table.watching
		table.Unlock()
		if done {
			return
		}
	}
}

func collect() {
	runtime.GC()
	var unused []any
	table.Lock()
	for handle, object := range table.objects {
		if object.Value() == nil {
			unused = append(unused, handle)
			delete(table.objects, handle)
		}
	}
	table.Unlock()
	if len(unused) > 0 {
		Python.Release(unused)
	}
}

// trimHeap has glibc give its free memory back. Otherwise that would count as the process's size, unused objects would fill
// it unnoticed, and each collection would come at a larger size than the last.
func trimHeap() {
	if trim, err := purego.Dlsym(purego.RTLD_DEFAULT, "malloc_trim"); err == nil {
		purego.SyscallN(trim, 0)
	}
}

// residentBytes is the size of the process, or 0 where there is no /proc.
func residentBytes() int {
	statm, _ := os.ReadFile("/proc/self/statm")
	fields := bytes.Fields(statm)
	if len(fields) < 2 {
		return 0
	}
	pages, _ := strconv.Atoi(string(fields[1]))
	return pages * os.Getpagesize()
}
