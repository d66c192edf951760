package replay

import (
	"context"
	"reflect"
	"sync"
	"unsafe"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// Finisher is an input that still has messages when the engine stops reading it.
type Finisher interface {
	// CanFinish gives it a function to call in Close. That sends on what ReadBatch returns, up to its first error, and
	// waits for the outcomes. The rest of a stream runs until its input has closed.
	CanFinish(finish func(context.Context))
}

func offerFinish(reader reflect.Value) {
	held := private.Field(reader, "reader", "r")
	if !held.IsValid() {
		return
	}
	finisher, ok := held.Interface().(Finisher)
	if !ok {
		return
	}
	finisher.CanFinish(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			select {
			case <-stopperOf(reader).HardStopChan():
				cancel()
			case <-ctx.Done():
			}
		}()
		sendAll(ctx, private.Field(reader, "reader").MethodByName("ReadBatch"), *transactions(private.Field(reader, "transactions")))
	})
}

func sendAll(ctx context.Context, read reflect.Value, to chan<- transaction) {
	var pending sync.WaitGroup
	defer pending.Wait()
	for {
		results := read.Call([]reflect.Value{reflect.ValueOf(ctx)})
		batch, ack, outcome := results[0], results[1], make(chan error, 1)
		if !results[2].IsNil() {
			return
		}
		select {
		case to <- transaction{Payload: unsafe.Slice((*unsafe.Pointer)(batch.UnsafePointer()), batch.Len()), responseChan: outcome, ctx: context.Background()}:
		case <-ctx.Done():
			return
		}
		pending.Go(func() {
			select {
			case err := <-outcome:
				ack.Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(&err).Elem()})
			case <-ctx.Done():
			}
		})
	}
}
