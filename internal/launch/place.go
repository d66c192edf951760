package launch

import (
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Place returns a component's stream, and its path in that stream's config. It reads what the engine's manager knows
// and its API leaves out. If that ever moves, both are empty.
func Place(resources *service.Resources) (stream string, path []string) {
	unwrap := reflect.ValueOf(resources.XUnwrapper()).MethodByName("Unwrap")
	if !unwrap.IsValid() {
		return "", nil
	}
	manager := unwrap.Call(nil)[0].Interface()
	located, ok := manager.(interface{ Path() []string })
	name := reflect.Indirect(reflect.ValueOf(manager)).FieldByName("stream")
	if !ok || name.Kind() != reflect.String {
		return "", nil
	}
	return name.String(), located.Path()
}
