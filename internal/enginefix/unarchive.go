// Symptom: `unarchive` with `json_documents` makes every number a float, so 9007199254740993 loses its last digit.
// Engine: internal/impl/pure/processor_unarchive.go.
// Test: tests/delivery/test_files.py.

package enginefix

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// keepIntegersExact repairs a processor that the engine has just made, if it is such an `unarchive`.
func keepIntegersExact(c *Component, processor any) {
	if c.Name != "unarchive" {
		return
	}
	if fields, _ := c.Fields().(map[string]any); fields["format"] == "json_documents" {
		fieldOf(processor, "p", "p", "unarchive").Set(reflect.ValueOf(splitDocuments))
	}
}

func splitDocuments(archive *service.Message) (documents service.MessageBatch, err error) {
	content, _ := archive.AsBytes() // It never fails.
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	for {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		document := archive.Copy()
		document.SetStructuredMut(value)
		documents = append(documents, document)
	}
}
