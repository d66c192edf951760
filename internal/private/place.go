package private

import (
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Place returns a component's stream, and its path in that stream's config. If the engine ever moves them, both are empty.
func Place(resources *service.Resources) (stream string, path []string) {
	manager, ok := Unwrap(resources).(interface{ Path() []string })
	name := Field(reflect.ValueOf(manager), "stream")
	if !ok || name.Kind() != reflect.String {
		return "", nil
	}
	return name.String(), manager.Path()
}
