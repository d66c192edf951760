// Symptom: the engine's HTTP servers take no middleware. They answer any web page, show secrets, and wait for ever for a
// stream that does not stop.
// Engine: internal/api/api.go, internal/stream/manager/api.go, internal/impl/io/{input,output}_{http_server,dynamic}.go.
// Test: tests/streams/test_http_callers.py and test_secrets.py.

package enginefix

import (
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/gorilla/mux"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// EndpointKind says what passes through an endpoint.
type EndpointKind int

// The kinds of endpoint.
const (
	ReportsFigures  EndpointKind = iota // Metrics and profiles, and any endpoint that is not known.
	ReportsStatus                       // Text that may quote an error or a setting.
	HoldsConfigs                        // It takes or shows configs.
	CarriesMessages                     // It belongs to an `http_server` input or output.
)

// Users choose some of the paths, so an endpoint is known by how its description begins.
var endpointKinds = map[string]EndpointKind{
	"Returns 200 OK if": ReportsStatus, "Returns this map of endpoints": ReportsStatus,
	"DEBUG: Returns the loaded config": HoldsConfigs, "Perform CRUD operations": HoldsConfigs,
	"GET: List all streams": HoldsConfigs, "POST: Create or replace": HoldsConfigs, "Get a map of running": HoldsConfigs,
	"Post a message": CarriesMessages, "Post messages": CarriesMessages, "Read ": CarriesMessages,
}

// Endpoint is the route that a request has matched.
type Endpoint struct {
	Kind EndpointKind
	path string
}

// Substitutes reports whether the engine replaces ${NAME} in the body of a request.
func (e Endpoint) Substitutes(r *http.Request) bool {
	return (e.path == "/streams/{id}" || e.path == "/resources/{type}/{id}") && r.Method != http.MethodPatch
}

// HTTPServer is one of the engine's HTTP servers.
type HTTPServer struct {
	Address        string
	AllowedOrigins []string // Those of `cors`, if that is enabled.

	owner    reflect.Value
	router   *mux.Router
	endpoint func(*http.Request) Endpoint
}

// serverOf returns nil for an `http_server` component that has no address, and so uses the main server.
func serverOf(owner reflect.Value) *HTTPServer {
	router := field(owner, "mux").Interface().(*mux.Router)
	if router == nil {
		return nil
	}
	s := &HTTPServer{Address: field(owner, "conf", "Address").String(), owner: owner, router: router}
	if field(owner, "conf", "CORS", "Enabled").Bool() {
		s.AllowedOrigins = field(owner, "conf", "CORS", "AllowedOrigins").Interface().([]string)
	}
	s.endpoint = func(*http.Request) Endpoint { return Endpoint{Kind: CarriesMessages} }
	return s
}

// MainServer returns the server of the `http` section, given the main config.
func MainServer(config *service.ParsedConfig) *HTTPServer {
	s := serverOf(fieldOf(config, "mgr", "apiReg"))
	root := field(s.owner, "conf", "RootPath").String()
	descriptions := field(s.owner, "endpoints").Interface().(map[string]string)
	mutex := field(s.owner, "endpointsMut").Addr().Interface().(*sync.Mutex)
	s.endpoint = func(r *http.Request) Endpoint {
		path, _ := mux.CurrentRoute(r).GetPathTemplate() // Every route has one.
		mutex.Lock()
		defer mutex.Unlock()
		if _, found := descriptions[path]; !found {
			path = strings.TrimPrefix(path, root)
		}
		for start, kind := range endpointKinds {
			if strings.HasPrefix(descriptions[path], start) {
				return Endpoint{kind, path}
			}
		}
		return Endpoint{ReportsFigures, path}
	}
	return s
}

// Use puts a middleware before every endpoint, also those that are added later. The engine has only just started the
// goroutine that will listen, so call it at once.
func (s *HTTPServer) Use(wrap func(Endpoint, http.Handler) http.Handler) {
	s.router.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { wrap(s.endpoint(r), next).ServeHTTP(w, r) })
	})
}

// Authenticated applies the main server's `basic_auth`, which otherwise comes after the middleware.
func (s *HTTPServer) Authenticated(next http.Handler) http.Handler {
	return call(field(s.owner, "conf", "BasicAuth"), "WrapHandler", http.HandlerFunc(next.ServeHTTP))[0].Interface().(http.Handler)
}

// Observe has before called with each input, processor and output that is about to be made, and serving with each server
// that one of them starts. Call it before Intercept, which hides the engine's components behind its own.
func Observe(before func(*Component), serving func(*HTTPServer)) {
	for _, kind := range []string{"inputs", "processors", "outputs"} {
		replaceConstructors(kind, func(c *Component, engine func() (any, error)) (any, error) {
			before(c)
			made, err := engine()
			if err == nil && c.Name == "http_server" {
				if server := serverOf(reflect.ValueOf(made)); server != nil {
					serving(server)
				}
			}
			return made, err
		})
	}
}
