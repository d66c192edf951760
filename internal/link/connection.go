package link

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// newTopicTime is long enough for every broker to learn of a topic that was just created.
const newTopicTime = 2 * time.Second

var errConnecting = errors.New("not connected")

// streamed is the engine's own view of an input or output. The public wrappers show neither its
// connection nor how to abandon it, and its types are internal, so it is reached by reflection.
type streamed interface {
	TriggerCloseNow()
	WaitForClose(ctx context.Context) error
}

func unwrap(owned private.Wrapper) streamed { return private.Unwrap(owned).(streamed) }

// beforeProcessors returns an input without its `processors`. Once it is closed by force, the engine's wrapper waits
// only for those, while the input may still be committing and leaving its group.
func beforeProcessors(input streamed) streamed {
	wrapper := reflect.Indirect(reflect.ValueOf(input))
	if wrapper.Type().Name() != "WithPipeline" {
		return input
	}
	return beforeProcessors(private.Field(wrapper, "in").Interface().(streamed))
}

// connectionError returns nil if the component, and each that it wraps, is connected.
func connectionError(component streamed) error {
	var result error
	statuses := reflect.ValueOf(component).MethodByName("ConnectionStatus").Call(nil)[0]
	for _, status := range statuses.Seq2() {
		if err, failing := status.Elem().FieldByName("Err").Interface().(error); failing {
			return err
		}
		if !status.Elem().FieldByName("Connected").Bool() {
			result = errConnecting
		}
	}
	return result
}

// awaitConnection polls until ready returns nil, and gives its last error once the time is up.
func awaitConnection(ctx context.Context, timeout time.Duration, ready func() error) error {
	start := time.Now()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		waited := time.Since(start)
		if waited >= newTopicTime && errors.Is(err, kafkamsg.ErrNoTopic) {
			return fmt.Errorf("could not connect: %w", err)
		}
		if waited >= timeout {
			return fmt.Errorf("could not connect within %v: %w", timeout, err)
		}
		select {
		case <-time.After(min(waited/4+100*time.Microsecond, 50*time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// stop closes a component gently for as long as grace, then abandons what it still has in flight.
func stop(ctx context.Context, component streamed, gently func(context.Context) error, grace time.Duration) error {
	graceful, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if gently(graceful) == nil {
		return nil
	}
	component.TriggerCloseNow()
	return component.WaitForClose(ctx)
}
