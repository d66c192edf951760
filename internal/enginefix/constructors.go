// Symptom: the engine has no hook for the making of a component, and does not tell a plugin where it stands.
// Engine: internal/bundle/inputs.go and its siblings, public/service/environment.go, internal/manager/type.go.
// Test: tests/delivery/test_random_streams.py.

package enginefix

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Hooks take part in the making of each component. One may wrap what the engine would make, or replace it.
type Hooks struct {
	// Input and Output get a component without its `processors`, which WithProcessors adds.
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
	arguments []reflect.Value // Those of its constructor: the config, the manager, and for an output more pipelines.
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
			made = processor
			keepIntegersExact(c, processor)
			return internalTypes.processorOf(processor).close
		}))
		if err != nil || wrap == nil {
			return made, err
		}
		return internalTypes.asProcessor(internalTypes.processorOf(made).around(wrap)), nil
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

func replaceConstructors(kind string, hook func(c *Component, engine func() (any, error)) (any, error)) {
	specs := specsOf(service.GlobalEnvironment(), kind)
	for _, name := range specs.MapKeys() {
		spec := settableCopy(specs.MapIndex(name))
		constructor := field(spec, "constructor")
		original := settableCopy(constructor)
		constructor.Set(reflect.MakeFunc(constructor.Type(), func(arguments []reflect.Value) []reflect.Value {
			c := &Component{Name: name.String(), Resources: resourcesOf(arguments[1]), spec: spec, arguments: arguments}
			makeResourcesOnce(c.Resources) // Before the first component that could use one.
			made, err := hook(c, func() (any, error) { return construct(original, withoutProcessors(arguments)) })
			result := reflect.New(constructor.Type().Out(0)).Elem()
			if err == nil {
				result.Set(reflect.ValueOf(made))
			}
			return []reflect.Value{result, reflect.ValueOf(&err).Elem()}
		}))
		specs.SetMapIndex(name, spec)
	}
}

func construct(constructor reflect.Value, arguments []reflect.Value) (any, error) {
	invoke := constructor.Call
	if constructor.Type().IsVariadic() && len(arguments) == constructor.Type().NumIn() {
		invoke = constructor.CallSlice
	}
	results := invoke(arguments)
	return results[0].Interface(), errorOf(results[1])
}

func withoutProcessors(arguments []reflect.Value) []reflect.Value {
	config := settableCopy(arguments[0])
	if processors, found := optionalField(config, "Processors"); found {
		processors.SetZero()
	}
	return []reflect.Value{config, arguments[1]}
}

// InputWithProcessors returns an input followed by the component's `processors`.
func (c *Component) InputWithProcessors(input Input) (Input, error) {
	adapter, environment := internalTypes.asInput(input), service.NewEmptyEnvironment()
	_ = environment.RegisterBatchInput(c.Name, service.NewConfigSpec(), // The name is valid, so this cannot fail.
		func(*service.ParsedConfig, *service.Resources) (service.BatchInput, error) {
			return internalTypes.inputPlugin(adapter), nil
		})
	made, err := c.constructIn(environment, "inputs")
	if err != nil || made == adapter {
		return input, err
	}
	return processedInput{inputOf(made), adapter.(closer)}, nil
}

// processedInput waits for the input before the processors too. Once the engine's wrapper is abandoned it waits only for
// those, while the input may still be committing.
type processedInput struct {
	Input
	before closer
}

func (p processedInput) Run(ctx context.Context, send Send) {
	p.Input.Run(ctx, send)
	_ = p.before.WaitForClose(context.Background())
}

// OutputWithProcessors returns an output with the component's `processors` before it.
func (c *Component) OutputWithProcessors(output Output) (Output, error) {
	environment := service.NewEmptyEnvironment()
	_ = environment.RegisterBatchOutput(c.Name, service.NewConfigSpec(), // The name is valid, so this cannot fail.
		func(*service.ParsedConfig, *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			return internalTypes.outputPlugin(internalTypes.asOutput(output)), service.BatchPolicy{}, 1, nil
		})
	return converting(func() (any, error) { return c.constructIn(environment, "outputs") }, outputOf)()
}

// constructIn makes the component from another environment's plugin of the same name, which has no fields.
func (c *Component) constructIn(environment *service.Environment, kind string) (any, error) {
	config := settableCopy(c.arguments[0])
	field(config, "Plugin").Set(reflect.ValueOf(map[string]any{}))
	spec := settableCopy(specsOf(environment, kind).MapIndex(reflect.ValueOf(c.Name)))
	return construct(field(spec, "constructor"), append([]reflect.Value{config}, c.arguments[1:]...))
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
