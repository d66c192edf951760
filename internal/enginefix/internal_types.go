// Symptom: the interfaces of the engine's components name internal types, so they cannot be implemented directly. Generic
// code can implement them, because the compiler infers those types from the signature of a public function.
// Engine: public/service/resources.go (MockResourcesOptFn), internal/manager/mock/manager.go.
// Test: TestTheEngineHasEveryPrivateName.

package enginefix

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// conversions holds the operations that need the engine's internal types.
type conversions struct {
	transaction, connections, batch reflect.Type

	transactionsOf func(component any) <-chan transaction
	connectionsOf  func(component any) []*Connection
	consume        func(component any, channel <-chan transaction) error
	processorOf    func(component any) Processor

	asInput     func(Input) any
	asOutput    func(Output) any
	asBuffer    func(out Input, engineBuffer any) any
	asProcessor func(Processor) any

	// inputPlugin makes a plugin that the engine takes for one of its own inputs.
	inputPlugin func(component any) service.BatchInput
}

var internalTypes conversions

func init() {
	manager := parameterOf(service.MockResourcesOptFn(nil))
	internalTypes = conversionsFor(manager.NewInput, manager.NewProcessor)
}

func parameterOf[T any](func(T)) (zero T) { return zero }

type (
	sender[T any]    interface{ TransactionChan() <-chan T }
	receiver[T any]  interface{ Consume(<-chan T) error }
	connector[C any] interface{ ConnectionStatus() C }

	batchProcessor[B any] interface {
		ProcessBatch(context.Context, B) ([]B, error)
		Close(context.Context) error
	}
)

// conversionsFor uses its arguments only for their types. T is the engine's transaction, C its list of connections, and B
// its batch.
func conversionsFor[In interface {
	sender[T]
	connector[C]
}, P batchProcessor[B], T, C, B, InConfig, ProcessorConfig any](
	func(InConfig) (In, error), func(ProcessorConfig) (P, error),
) conversions {
	return conversions{
		transaction: reflect.TypeFor[T](), connections: reflect.TypeFor[C](), batch: reflect.TypeFor[B](),
		transactionsOf: func(component any) <-chan transaction {
			return cast[<-chan transaction](component.(sender[T]).TransactionChan())
		},
		connectionsOf: func(component any) []*Connection {
			return cast[[]*Connection](component.(connector[C]).ConnectionStatus())
		},
		consume: func(component any, channel <-chan transaction) error {
			return component.(receiver[T]).Consume(cast[<-chan T](channel))
		},
		processorOf: func(component any) Processor {
			if ours, ok := component.(typedProcessor[B]); ok {
				return ours.processor
			}
			theirs := component.(P)
			return Processor{func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
				results, err := theirs.ProcessBatch(ctx, cast[B](partsOf(batch)))
				return convertEach(cast[[][]*part](results), batchOf), err
			}, theirs.Close}
		},
		asInput:  func(input Input) any { return typedInput[T, C]{newInputAdapter(input)} },
		asOutput: func(output Output) any { return typedOutput[T, C]{newOutputAdapter(output)} },
		asBuffer: func(out Input, engineBuffer any) any {
			return typedBuffer[T, C]{typedInput[T, C]{newInputAdapter(out)}, engineBuffer.(receiver[T])}
		},
		asProcessor: func(ours Processor) any { return typedProcessor[B]{ours} },
		inputPlugin: func(component any) service.BatchInput { return inputPlugin[In]{component: component.(In)} },
	}
}

type typedInput[T, C any] struct{ *inputAdapter }

func (i typedInput[T, C]) TransactionChan() <-chan T {
	i.start()
	return cast[<-chan T](i.channel)
}

func (i typedInput[T, C]) ConnectionStatus() C { return cast[C](i.input.Connections()) }

type typedBuffer[T, C any] struct {
	typedInput[T, C]
	receiver[T]
}

type typedOutput[T, C any] struct{ *outputAdapter }

func (o typedOutput[T, C]) Consume(channel <-chan T) error {
	return o.consume(cast[<-chan transaction](channel))
}

func (o typedOutput[T, C]) ConnectionStatus() C { return cast[C](o.output.Connections()) }

type typedProcessor[B any] struct{ processor Processor }

func (p typedProcessor[B]) ProcessBatch(ctx context.Context, batch B) ([]B, error) {
	results, err := p.processor.Process(ctx, batchOf(cast[[]*part](batch)))
	return cast[[]B](convertEach(results, partsOf)), err
}

func (p typedProcessor[B]) Close(ctx context.Context) error { return p.processor.Close(ctx) }

// inputPlugin has only its Unwrap called by the engine.
type inputPlugin[In any] struct {
	service.BatchInput
	component In
}

func (p inputPlugin[In]) Unwrap() In { return p.component }
