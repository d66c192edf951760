// Symptom: the engine's HTTP server and client read a body of any size into memory, and take no handler or transport.
// Engine: internal/impl/io/input_http_server.go, internal/httpclient/client.go, internal/component/input/async_reader.go.
// Test: tests/delivery/test_limits.py.

package enginefix

import (
	"net/http"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

// LimitRequests makes an `http_server` input, whose requests pass through limits.Handler.
func LimitRequests(c *Component, engine func() (Input, error), refused func(*http.Request, error)) (Input, error) {
	if endpoints := c.ownManagerField("apiReg"); !endpoints.IsNil() { // An input with no address uses the engine's server.
		endpoints.Set(reflect.ValueOf(limitedEndpoints{endpoints.Interface().(endpointRegistry), refused}))
	}
	input, err := engine()
	if err != nil {
		return nil, err
	}
	if server := fieldOf(input.(*engineInput).component, "server").Interface().(*http.Server); server != nil {
		server.Handler = limits.Handler(server.Handler, refused)
	}
	return input, nil
}

type endpointRegistry interface {
	RegisterEndpoint(path, description string, handler http.HandlerFunc)
}

type limitedEndpoints struct {
	endpointRegistry
	refused func(*http.Request, error)
}

func (e limitedEndpoints) RegisterEndpoint(path, description string, handler http.HandlerFunc) {
	e.endpointRegistry.RegisterEndpoint(path, description, limits.Handler(handler, e.refused).ServeHTTP)
}

// LimitPolling makes an `http_client` input that is not a stream, whose responses pass through limits.Transport.
//
// The engine starts the input as it makes it. Before the first request it logs that the input is active, so its logger can
// hold it back until the transport is in place.
func LimitPolling(c *Component, engine func() (Input, error), refused func(error)) (Input, error) {
	ready := make(chan struct{})
	defer close(ready)
	logger := c.ownManagerField("logger")
	logger.Set(reflect.ValueOf(holdLogger(parameterOf(service.MockResourcesOptFn(nil)).Logger, logger.Interface(), ready)))
	input, err := engine()
	if err != nil {
		return nil, err
	}
	plugin := fieldOf(input.(*engineInput).component, "reader", "r")
	if _, isBare := optionalField(plugin, "client"); !isBare { // It is inside what `auto_replay_nacks` adds.
		plugin = field(plugin, "child")
	}
	limitResponses(plugin, refused)
	return input, nil
}

// LimitOutputResponses has the responses to an `http_client` output that is not yet open pass through limits.Transport.
func LimitOutputResponses(output Output) {
	output, _ = WithoutBatching(output)
	limitResponses(fieldOf(output.(*engineOutput).component, "writer", "w"), nil)
}

// limitProcessorResponses takes a processor that the engine has just made.
func limitProcessorResponses(c *Component, processor any) {
	if c.Name == "http" {
		limitResponses(fieldOf(processor, "p", "p"), nil)
	}
}

func limitResponses(plugin reflect.Value, refused func(error)) {
	client := field(plugin, "client", "client").Interface().(*http.Client)
	client.Transport = limits.Transport{Next: client.Transport, Refused: refused}
}

// ownManagerField returns a field of the manager that the engine is about to give the component, and no other.
func (c *Component) ownManagerField(name string) reflect.Value {
	c.arguments[1] = call(c.arguments[1], "IntoPath")[0]
	return field(c.arguments[1], name)
}

// logger is the engine's interface, which it calls L.
type logger[L any] interface {
	WithFields(map[string]string) L
	With(...any) L
	Fatal(string, ...any)
	Error(string, ...any)
	Warn(string, ...any)
	Info(string, ...any)
	Debug(string, ...any)
	Trace(string, ...any)
}

type heldLogger[L any] struct {
	logger[L]
	ready <-chan struct{}
}

// holdLogger uses its first argument only for its type.
func holdLogger[L any](_ func() L, engine any, ready <-chan struct{}) heldLogger[L] {
	return heldLogger[L]{engine.(logger[L]), ready}
}

func (l heldLogger[L]) Info(format string, values ...any) {
	<-l.ready
	l.logger.Info(format, values...)
}
