package replay

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// transaction has the layout of the engine's, whose type cannot be named here, so that passing one on needs no reflection.
type transaction struct {
	Payload      []unsafe.Pointer
	responseChan chan<- error
	responseFunc func(context.Context, error) error
	ctx          context.Context
}

// transactions returns a field that holds a channel of the engine's transactions as one of ours.
func transactions(field reflect.Value) *chan transaction {
	isSame := func(ours, theirs reflect.StructField) bool {
		return ours.Name == theirs.Name && ours.Offset == theirs.Offset && ours.Type.Kind() == theirs.Type.Kind()
	}
	if !slices.EqualFunc(reflect.VisibleFields(reflect.TypeFor[transaction]()), reflect.VisibleFields(field.Type().Elem()), isSame) {
		panic("this version of the engine cannot be repaired: build with the one in rp-connect-python's go.mod")
	}
	return (*chan transaction)(field.Addr().UnsafePointer())
}

func (t transaction) ack(ctx context.Context, err error) error {
	if t.responseFunc != nil {
		return t.responseFunc(ctx, err)
	}
	select {
	case t.responseChan <- err:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func contextAt[Part part](_ func(Part) *service.Message, message *unsafe.Pointer) context.Context {
	return (*(*Part)(unsafe.Pointer(message))).GetContext()
}

type stopper interface {
	HardStopChan() <-chan struct{}
	HasStoppedChan() <-chan struct{}
}

func stopperOf(component reflect.Value) stopper {
	return private.Field(component, "shutSig").Interface().(stopper)
}

// forward passes transactions on, and has each rejection restated on its way back.
func forward(from <-chan transaction, to chan<- transaction, owner stopper, restate func(transaction, error) error) {
	defer close(to)
	killed, stopped := owner.HardStopChan(), owner.HasStoppedChan()
	for original := range from {
		passed := original
		passed.responseFunc = func(ctx context.Context, err error) error {
			if err != nil {
				err = restate(original, err)
			}
			return original.ack(ctx, err)
		}
		select {
		case to <- passed:
			continue
		default: // Trying one channel is several times quicker than waiting on three.
		}
		select {
		case to <- passed:
		case <-killed:
		case <-stopped:
		}
	}
}

// repairRouter keeps `switch`, `fallback` or `reject_errored` from passing over the rejection of a message that an
// inner output made anew. The router has had no message yet, so its channels can still be changed.
func repairRouter(router reflect.Value) {
	for private.Field(router, "out").IsValid() {
		router = private.Field(router, "out")
	}
	repair := func(output, channel reflect.Value) {
		// These reject only messages that they were given. That spares most configs the extra step.
		if slices.Contains([]string{"AsyncWriter", "switchOutput", "fallbackBroker", "rejectErroredBroker"}, typeName(output)) {
			return
		}
		theirs, ours := transactions(channel), make(chan transaction)
		go forward(ours, *theirs, stopperOf(router), restateForRouter)
		*theirs = ours
	}
	if channels := private.Field(router, "outputTSChans"); channels.IsValid() {
		for i := range channels.Len() {
			repair(private.Field(router, "outputs").Index(i), channels.Index(i))
		}
	} else {
		repair(private.Field(router, "output"), private.Field(router, "outputTSChan"))
	}
}

// restateForRouter names no messages unless each leads back to one that the router gave.
func restateForRouter(given transaction, err error) error {
	outcomes := outcomesOf(service.NewInternalMessage, err)
	if len(outcomes) == 0 || len(given.Payload) == 0 {
		return err
	}
	position := positionAmong(contextAt(service.NewInternalMessage, &given.Payload[0]))
	if position != nil && slices.ContainsFunc(outcomes, func(o outcome) bool { return position(o.message.Context()) < 0 }) {
		return errors.New(err.Error())
	}
	return err
}

// repairBatcher has an input that gathers batches get its rejections in the form that Rejection gives them. It is running
// already, so a copy with another channel takes its place.
func repairBatcher(input reflect.Value) {
	sender := input
	if pipeline := private.Field(input, "pipe"); pipeline.IsValid() {
		sender, input = pipeline, private.Field(input, "in")
	}
	if !private.Field(input, "batcher").IsValid() {
		return
	}
	copied := reflect.New(sender.Elem().Type().Elem())
	copied.Elem().Set(sender.Elem().Elem())
	theirs, ours := transactions(private.Field(copied, "messagesOut")), make(chan transaction)
	go forward(*theirs, ours, stopperOf(sender), func(_ transaction, err error) error {
		restated := Rejection(err)
		if partial, ok := errors.AsType[*service.BatchError](restated); ok {
			return partial.Unwrap()
		}
		return restated
	})
	*theirs = ours
	sender.Set(copied)
}

func typeName(component reflect.Value) string {
	return reflect.Indirect(component.Elem()).Type().Name()
}
