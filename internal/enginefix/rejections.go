// Symptom: an output's partial rejection, and an HTTP status, reach a wrapper only as errors of internal types.
// Engine: internal/batch/error.go, internal/httpclient/errors.go.
// Test: tests/delivery/test_attempts.py.

package enginefix

import (
	"errors"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// FailuresByIndex returns the error of each message that an output rejected. It reports false unless the rejection names
// messages, and all of those are the very ones that were written.
func FailuresByIndex(written service.MessageBatch, rejection error) (map[int]error, bool) {
	return failuresByIndex(service.NewInternalMessage, written, rejection)
}

func failuresByIndex[Part any](_ func(Part) *service.Message, written service.MessageBatch, rejection error) (map[int]error, bool) {
	var partial interface {
		IndexedErrors() int
		WalkPartsNaively(func(int, Part, error) bool)
	}
	if !errors.As(rejection, &partial) || partial.IndexedErrors() == 0 {
		return nil, false
	}
	indexes := make(map[*part]int, len(written))
	for i, m := range written {
		indexes[partOf(m)] = i
	}
	failures, traced := map[int]error{}, true
	partial.WalkPartsNaively(func(_ int, rejected Part, cause error) bool {
		if cause != nil {
			var i int
			i, traced = indexes[cast[*part](rejected)]
			failures[i] = cause
		}
		return traced
	})
	return failures, traced && len(failures) > 0
}

// HTTPStatus returns the status with which a server refused the `http_client` output, or 0 for any other error.
func HTTPStatus(err error) int {
	for ; err != nil; err = errors.Unwrap(err) {
		if value := reflect.ValueOf(err); value.Type().Name() == "ErrUnexpectedHTTPRes" {
			return int(field(settableCopy(value), "Code").Int())
		}
	}
	return 0
}
