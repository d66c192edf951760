package delivery

import (
	"context"
	"fmt"
	"net/http"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/limits"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// makeLimitedInput makes one of the engine's inputs, and says what becomes of data that is past a limit.
func makeLimitedInput(c *enginefix.Component, engine func() (enginefix.Input, error)) (enginefix.Input, error) {
	log := c.Resources.Logger()
	switch {
	case c.Name == "http_server":
		return enginefix.LimitRequests(c, engine, func(request *http.Request, err error) {
			log.Warnf("Refused a request from %s to %s: %v", request.RemoteAddr, request.URL.Path, err)
		})
	case c.Name == "http_client" && !isStreamed(c): // A stream has any size, and its scanner limits each message.
		s, name := streamOf(c.Resources), plan.PlaceOf(c.Resources).Name()
		return enginefix.LimitPolling(c, engine, func(err error) { // The next request would get the same response.
			s.failWith(log, fmt.Errorf("%s: %w", name, err))
		})
	}
	return engine()
}

func isStreamed(c *enginefix.Component) bool {
	config, err := c.Config()
	if err != nil {
		return false // The engine reports it.
	}
	isEnabled, _ := config.FieldBool("stream", "enabled")
	return isEnabled
}

// refusingLongNumbers is for a processor that converts every number exactly, and would take hours over a very long one.
func refusingLongNumbers(process enginefix.Process) enginefix.Process {
	refuses := func(message *service.Message) bool {
		value, _ := message.AsStructured() // The processor reports what is not JSON.
		isLong := limits.HasLongNumber(value)
		if isLong {
			message.SetError(limits.ErrLongNumber)
		}
		return isLong
	}
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		return processExcept(ctx, batch, refuses, process)
	}
}
