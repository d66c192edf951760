package enginefix

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	engineModule  = "github.com/redpanda-data/benthos/v4"
	engineVersion = "v4.60.0"
)

// Check returns an error unless the engine is the one that this package was written for, with every private name and
// layout that it uses. Without them, messages could be lost in silence.
func Check() (err error) {
	defer func() {
		if missing, ok := recover().(error); ok {
			err = missing
		}
		if err != nil {
			err = fmt.Errorf("this build needs %s %s, and has an engine that differs: %w", engineModule, engineVersion, err)
		}
	}()
	if info, found := debug.ReadBuildInfo(); found {
		for _, module := range info.Deps {
			if module.Path == engineModule && module.Version != engineVersion {
				return fmt.Errorf("its version is %s", module.Version)
			}
		}
	}
	return errors.Join(
		sameLayout(reflect.TypeFor[transaction](), internalTypes.transaction),
		sameLayout(reflect.TypeFor[Connection](), internalTypes.connections.Elem().Elem()),
		sameLayout(reflect.TypeFor[part](), internalTypes.batch.Elem().Elem()),
		sameLayout(reflect.TypeFor[message](), reflect.TypeFor[service.Message]()),
		checkNames(),
	)
}

func sameLayout(ours, theirs reflect.Type) error {
	same := ours.Size() == theirs.Size() && ours.NumField() == theirs.NumField()
	for i := 0; same && i < ours.NumField(); i++ {
		same = ours.Field(i).Name == theirs.Field(i).Name && ours.Field(i).Offset == theirs.Field(i).Offset
	}
	if !same {
		return fmt.Errorf("its %v has other fields", theirs)
	}
	return nil
}

// checkNames makes a small input and output, and looks up in them each name that optionalField would pass over in silence.
// The other names are looked up by field, which panics.
func checkNames() error {
	environment := service.NewEmptyEnvironment()
	_ = environment.RegisterBatchInput("sample", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.BatchInput, error) {
			return service.AutoRetryNacksBatched(sample{}), nil
		})
	_ = environment.RegisterBatchOutput("sample", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			return sample{}, service.BatchPolicy{Count: 2}, 1, nil
		})
	spec := service.NewConfigSpec().Fields(service.NewInputField("in"), service.NewOutputField("out"))
	config, err := spec.ParseYAML("{in: {sample: {}}, out: {sample: {}}}", environment)
	if err != nil {
		return err
	}
	input, inputErr := config.FieldInput("in")
	output, outputErr := config.FieldOutput("out")
	if err := errors.Join(inputErr, outputErr); err != nil {
		return err
	}
	fieldOf(input, "i", "reader", "r", "inputClosed")
	fieldOf(output, "o", "batcher")
	fieldOf(output, "o", "child", "writer", "w")
	fieldOf(new(service.Batcher), "p")
	fieldOf(config, "i")
	fieldOf(config, "mgr", "stream")
	for _, kind := range resourceKinds {
		resource := fieldOf(config, "mgr", kind, "resources").Type().Elem().Elem()
		field(reflect.New(resource), "lazyRes")
	}
	for _, kind := range []string{"inputs", "outputs"} {
		spec := settableCopy(specsOf(environment, kind).MapIndex(reflect.ValueOf("sample")))
		field(spec, "spec", "Config")
		field(reflect.New(field(spec, "constructor").Type().In(0)), "Processors")
	}
	if positionKey() == nil || responsesKey() == nil {
		return errors.New("it keeps positions or responses outside a message's context")
	}
	return nil
}

// sample is an input that ends at once, and an output that is never started.
type sample struct {
	service.BatchOutput
}

func (sample) Connect(context.Context) error { return service.ErrEndOfInput }

func (sample) ReadBatch(context.Context) (service.MessageBatch, service.AckFunc, error) {
	return nil, nil, service.ErrEndOfInput
}

func (sample) Close(context.Context) error { return nil }
