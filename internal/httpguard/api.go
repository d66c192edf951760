package httpguard

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/limits"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// Protect guards one of the engine's servers: its own, or that of an `http_server` input or output.
func Protect(server *enginefix.HTTPServer) {
	callers := NewCallers(server.Address, server.AllowedOrigins)
	server.Use(func(endpoint enginefix.Endpoint, next http.Handler) http.Handler {
		switch endpoint.Kind {
		case enginefix.CarriesMessages:
			return callers.Local(next)
		case enginefix.ReportsStatus:
			next = hiding(next, secrets.HideBytes)
		case enginefix.HoldsConfigs:
			// What a config is refused for tells of the environment, so the caller's login is checked first.
			next = server.Authenticated(readingConfigs(hiding(stoppingInTime(next), secrets.HideConfig), endpoint))
		case enginefix.ReportsFigures:
		}
		return callers.Private(next)
	})
}

// heldAnswer keeps back what a handler writes, other than its headers.
type heldAnswer struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (a *heldAnswer) WriteHeader(status int) { a.status = status }

func (a *heldAnswer) Write(text []byte) (int, error) { return a.body.Write(text) }

// hiding passes an answer through hide. An error's text is hidden as any text is, unless it is JSON.
func hiding(next http.Handler, hide func([]byte) []byte) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := &heldAnswer{ResponseWriter: w, status: http.StatusOK}
		next.ServeHTTP(answer, r)
		w.WriteHeader(answer.status)
		if answer.status == http.StatusOK || w.Header().Get("Content-Type") == "application/json" {
			_, _ = w.Write(hide(answer.body.Bytes()))
		} else {
			_, _ = w.Write(secrets.HideBytes(answer.body.Bytes()))
		}
	})
}

// readingConfigs records the secrets of a config that is sent, and refuses one that would not arrive as it was meant.
func readingConfigs(next http.Handler, endpoint enginefix.Endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		config, err := limits.ReadAll(r.Body, limits.ConfigBytes, limits.ErrLargeConfig)
		switch {
		case limits.IsRefusal(err):
			http.Error(w, "Error: "+err.Error(), http.StatusRequestEntityTooLarge)
			return
		case err != nil:
		case bytes.Contains(config, []byte(secrets.Marker)):
			err = errors.New("the config has " + secrets.Marker + " where an answer hid a secret: put the secret back")
		case endpoint.Substitutes(r):
			err = secrets.AddTemplate(config, os.Getenv)
		default:
			secrets.AddConfig(config)
		}
		if err != nil {
			http.Error(w, "Error: "+err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(config))
		next.ServeHTTP(w, r)
	})
}
