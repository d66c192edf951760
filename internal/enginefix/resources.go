// Symptom: users that come to a resource together each get their own, because the engine makes it at its first use under
// a lock that readers share. The spare cache forgets, and the spare input keeps what it reads.
// Engine: internal/manager/live_resources.go.
// Test: tests/streams/test_resources.py.

package enginefix

import (
	"reflect"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

var resourceKinds = []string{"inputs", "caches", "processors", "outputs", "rateLimits"}

type resourcesOnceKey struct{}

func makeResourcesOnce(resources *service.Resources) {
	manager := fieldOf(resources, "mgr")
	if _, found := optionalField(manager, resourceKinds[0]); !found { // A test's manager has none.
		return
	}
	once, _ := resources.GetOrSetGeneric(resourcesOnceKey{}, new(sync.Once))
	once.(*sync.Once).Do(func() {
		for _, kind := range resourceKinds {
			for _, resource := range field(manager, kind, "resources").Seq2() {
				if constructor := field(resource, "lazyRes"); !constructor.IsNil() {
					constructor.Set(untilSuccess(settableCopy(constructor)))
				}
			}
		}
	})
}

// untilSuccess returns a function that calls a constructor, one caller at a time, and repeats its first good result.
func untilSuccess(constructor reflect.Value) reflect.Value {
	var mutex sync.Mutex
	var results []reflect.Value
	return reflect.MakeFunc(constructor.Type(), func(arguments []reflect.Value) []reflect.Value {
		mutex.Lock()
		defer mutex.Unlock()
		if results == nil || !results[1].IsNil() {
			results = constructor.Call(arguments)
		}
		return results
	})
}
