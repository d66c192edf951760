package replay

import (
	"reflect"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

type resourcesRepairKey struct{}

func resourcesOf(manager reflect.Value) *service.Resources {
	resources := new(service.Resources)
	private.Field(reflect.ValueOf(resources), "mgr").Set(manager)
	return resources
}

// repairResources has each resource made only once. The engine makes one at its first use, under a lock that readers
// share, so users that come together each get their own. The spare cache forgets, and the spare input keeps what it reads.
func repairResources(manager reflect.Value) {
	once, _ := resourcesOf(manager).GetOrSetGeneric(resourcesRepairKey{}, new(sync.Once))
	once.(*sync.Once).Do(func() {
		for _, kind := range []string{"inputs", "caches", "processors", "outputs", "rateLimits"} {
			byLabel := private.Field(manager, kind, "resources")
			if byLabel.Kind() != reflect.Map { // A test's manager has none.
				return
			}
			for _, resource := range byLabel.Seq2() {
				if maker := private.Field(resource, "lazyRes"); !maker.IsNil() {
					maker.Set(untilSuccess(reflect.ValueOf(maker.Interface())))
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
