// Symptom: the engine has no hook for the making of a component, and does not tell a plugin where it stands.
// Engine: internal/bundle/inputs.go and its siblings, public/service/environment.go, internal/manager/type.go.
// Test: tests/delivery/test_random_streams.py.

package enginefix

import (
	"reflect"
	"strconv"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Hooks take part in the making of each component. One may wrap what the engine would make, or replace it.
type Hooks struct {
	// Input and Output get a component without its `processors`, which Component.Processors makes.
	Input  func(c *Component, engine func() (Input, error)) (Input, error)
	Output func(c *Component, engine func() (Output, error)) (Output, error)
	// Buffer wraps the side of a buffer that is read.
	Buffer func(c *Component, engine func() (Input, error)) (Input, error)
	// Processor returns what wraps the processor's work, or nil. It must call engine.
	Processor func(c *Component, engine func() (Close, error)) (func(Process) Process, error)
}

// Component is an input, buffer, processor or output that is being made.
type Component struct {
	Name      string
	Resources *service.Resources

	spec      reflect.Value
	arguments []reflect.Value // Those of its constructor: the config and the manager.
	processor any             // What the engine made, if this is a processor.
}

// Intercept applies the hooks to every component that is registered so far. Call it before any is made.
func Intercept(hooks Hooks) {
	replaceConstructors("inputs", func(c *Component, engine func() (any, error)) (any, error) {
		input, err := hooks.Input(c, converting(engine, inputOf))
		return internalTypes.asInput(input), err
	})
	replaceConstructors("outputs", func(c *Component, engine func() (any, error)) (any, error) {
		output, err := hooks.Output(c, converting(engine, outputOf))
		return internalTypes.asOutput(output), err
	})
	replaceConstructors("buffers", func(c *Component, engine func() (any, error)) (any, error) {
		var made any
		out, err := hooks.Buffer(c, converting(engine, func(buffer any) Input {
			made = buffer
			return inputOf(buffer)
		}))
		if err != nil {
			return nil, err
		}
		return internalTypes.asBuffer(out, made), nil
	})
	replaceConstructors("processors", func(c *Component, engine func() (any, error)) (made any, err error) {
		wrap, err := hooks.Processor(c, converting(engine, func(processor any) Close {
			made, c.processor = processor, processor
			repairUnpacking(c, processor)
			limitProcessorResponses(c, processor)
			return internalTypes.processorOf(processor).Close
		}))
		if err != nil || wrap == nil {
			return made, err
		}
		inner := internalTypes.processorOf(made)
		return internalTypes.asProcessor(Processor{wrap(inner.Process), inner.Close}), nil
	})
}

func converting[T any](engine func() (any, error), convert func(any) T) func() (T, error) {
	return func() (converted T, err error) {
		made, err := engine()
		if err != nil {
			return converted, err
		}
		return convert(made), nil
	}
}

func specsOf(environment *service.Environment, kind string) reflect.Value {
	return fieldOf(environment, "internal", kind, "specs")
}

// constructor is the function that the engine has registered for a component.
type constructor struct {
	name           string
	spec, function reflect.Value
}

// wrapConstructors makes the engine call wrap in place of each constructor of a kind.
func wrapConstructors(kind string, wrap func(engine constructor, arguments []reflect.Value) []reflect.Value) {
	specs := specsOf(service.GlobalEnvironment(), kind)
	for _, name := range specs.MapKeys() {
		spec := settableCopy(specs.MapIndex(name))
		function := field(spec, "constructor")
		engine := constructor{name.String(), spec, settableCopy(function)}
		function.Set(reflect.MakeFunc(function.Type(), func(arguments []reflect.Value) []reflect.Value {
			return wrap(engine, arguments)
		}))
		specs.SetMapIndex(name, spec)
	}
}

func replaceConstructors(kind string, hook func(c *Component, engine func() (any, error)) (any, error)) {
	wrapConstructors(kind, func(engine constructor, arguments []reflect.Value) []reflect.Value {
		c := &Component{Name: engine.name, Resources: resourcesOf(arguments[1]), spec: engine.spec, arguments: arguments[:2]}
		makeResourcesOnce(c.Resources) // Before the first component that could use one.
		made, err := hook(c, func() (any, error) {
			results := engine.function.Call([]reflect.Value{withoutProcessors(c.arguments[0]), c.arguments[1]})
			return results[0].Interface(), errorOf(results[1])
		})
		result := reflect.New(engine.function.Type().Out(0)).Elem()
		if err == nil {
			result.Set(reflect.ValueOf(made))
		}
		return []reflect.Value{result, reflect.ValueOf(&err).Elem()}
	})
}

func withoutProcessors(config reflect.Value) reflect.Value {
	config = settableCopy(config)
	if processors, found := optionalField(config, "Processors"); found {
		processors.SetZero()
	}
	return config
}

// Processors makes the `processors` of an input or an output.
func (c *Component) Processors() (made []Processor, err error) {
	for i, config := range field(settableCopy(c.arguments[0]), "Processors").Seq2() {
		manager := call(c.arguments[1], "IntoPath", "processors", strconv.Itoa(int(i.Int())))[0]
		results := call(manager, "NewProcessor", config.Interface())
		if err := errorOf(results[1]); err != nil {
			return nil, err
		}
		made = append(made, internalTypes.processorOf(results[0].Interface()))
	}
	return made, nil
}

// Config returns the component's fields, with their defaults, as its own constructor gets them.
func (c *Component) Config() (*service.ParsedConfig, error) {
	fields := field(settableCopy(c.arguments[0]), "Plugin").Interface()
	if fields == nil {
		fields = map[string]any{}
	}
	parsed := call(field(c.spec, "spec", "Config"), "ParsedConfigFromAny", fields)
	if err := errorOf(parsed[1]); err != nil {
		return nil, err
	}
	config := new(service.ParsedConfig)
	fieldOf(config, "i").Set(parsed[0])
	fieldOf(config, "mgr").Set(call(c.arguments[1], "IntoPath", c.Name)[0])
	return config, nil
}

// Fields returns the component's config as it was written, in plain maps, lists and scalars.
func (c *Component) Fields() (fields any) {
	text, _ := yaml.Marshal(field(settableCopy(c.arguments[0]), "Plugin").Interface()) // It was read from YAML.
	_ = yaml.Unmarshal(text, &fields)
	return fields
}

// SetField changes a field of the component's config, before the engine makes it. nil removes the field.
func (c *Component) SetField(name string, value any) {
	if fields, isObject := c.Fields().(map[string]any); isObject {
		if fields[name] = value; value == nil {
			delete(fields, name)
		}
		c.arguments[0] = settableCopy(c.arguments[0])
		field(c.arguments[0], "Plugin").Set(reflect.ValueOf(fields))
	}
}

func resourcesOf(manager reflect.Value) *service.Resources {
	resources := new(service.Resources)
	fieldOf(resources, "mgr").Set(manager)
	return resources
}

// PlaceOf returns a component's stream, and its path in that stream's config. Both are empty under a test's resources.
func PlaceOf(resources *service.Resources) (stream string, path []string) {
	manager := fieldOf(resources, "mgr")
	if name, found := optionalField(manager, "stream"); found {
		stream = name.String()
	}
	return stream, call(manager, "Path")[0].Interface().([]string)
}
