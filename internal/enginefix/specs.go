// Symptom: a plugin that takes the place of one of the engine's components cannot take over its config spec.
// Engine: public/service/config.go, internal/bundle/inputs.go and its siblings.
// Test: tests/delivery/test_checks.py.

package enginefix

import (
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// SpecOf returns the spec of a registered component. kind is `inputs`, `processors` or `outputs`.
func SpecOf(kind, name string) *service.ConfigSpec {
	spec := service.NewConfigSpec()
	registered := specsOf(service.GlobalEnvironment(), kind).MapIndex(reflect.ValueOf(name))
	fieldOf(spec, "component").Set(field(settableCopy(registered), "spec"))
	return spec
}
