// Symptom: `http_server` answers every failure with 502 and the error's text, and its WebSocket tries the message for ever.
// To give status 500 it must be told of a success, with a response that sets the status.
// Engine: internal/impl/io/input_http_server.go, internal/transaction/result_store.go.
// Test: tests/delivery/test_servers.py.

package enginefix

import (
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const statusMetadata = "http_server_failure_status"

// AllowFailureStatus lets AnswerWithFailure choose the status for an `http_server` input that has not yet been read from.
// It reports false if configured, the input's `sync_response.status`, is neither a number nor a single expression.
func AllowFailureStatus(server Input, configured string) bool {
	expression := configured
	if inner, found := strings.CutPrefix(configured, "${!"); found {
		expression = strings.TrimSuffix(inner, "}")
	}
	status, err := service.NewInterpolatedString("${! @" + statusMetadata + ".or(" + expression + ") }")
	if err == nil {
		fieldOf(server.(*engineInput).component, "conf", "Response", "Status").Set(reflect.ValueOf(status))
	}
	return err == nil
}

// AnswerWithFailure replaces whatever response a request has so far with status 500 and a text.
func AnswerWithFailure(request *service.Message, text string) {
	if responses, found := request.Context().Value(responsesKey()).(interface{ Clear() }); found {
		responses.Clear()
	}
	response := service.NewMessage([]byte(text)).WithContext(request.Context())
	response.MetaSetMut(statusMetadata, http.StatusInternalServerError)
	_ = response.AddSyncResponse() // Every request has a place for one.
}

var responsesKey = sync.OnceValue(func() any {
	return keyAskedBy(func(m *service.Message) { _ = m.AddSyncResponse() })
})
