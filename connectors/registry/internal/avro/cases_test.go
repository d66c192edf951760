package avro

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// sharedCase is an entry of the file that the Python implementation is held to as well. The file explains the fields.
type sharedCase struct {
	Name, Refusal          string
	Schema, Value, Decoded json.RawMessage
	References             []json.RawMessage
	Hex                    *string
	JSON                   bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var typedValues = map[string]func(string) any{
	"$bytes":     func(text string) any { return must(hex.DecodeString(text)) },
	"$date":      func(text string) any { return logical.Date(text) },
	"$time":      func(text string) any { return logical.TimeOfDay(text) },
	"$timestamp": func(text string) any { return must(time.Parse(time.RFC3339Nano, text)) },
	"$local":     func(text string) any { return logical.LocalDateTime(text) },
	"$decimal":   func(text string) any { return logical.Decimal(text) },
	"$uuid":      func(text string) any { return logical.UUID(text) },
	"$float":     func(text string) any { return logical.NonFinite(text) },
	"$duration":  func(text string) any { return must(time.ParseDuration(text + "ms")) },
}

func withTypes(node any) any {
	switch node := node.(type) {
	case json.Number:
		if classOf(node) == classFloat {
			return must(node.Float64())
		}
		if n, err := node.Int64(); err == nil {
			return n
		}
	case []any:
		for i := range node {
			node[i] = withTypes(node[i])
		}
	case map[string]any:
		for key, item := range node {
			if build := typedValues[key]; build != nil {
				return build(item.(string))
			}
			node[key] = withTypes(item)
		}
	}
	return node
}

func valueOf(text json.RawMessage) any {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var node any
	err := decoder.Decode(&node)
	return withTypes(must(node, err))
}

// run returns the first error, and checks each result that comes before it.
func (c sharedCase) run(t *testing.T) error {
	var references []string
	for _, text := range c.References {
		references = append(references, string(text))
	}
	schema, err := Parse(string(c.Schema), references...)
	if err != nil {
		return err
	}
	if c.Value != nil {
		data, err := schema.Append(nil, valueOf(c.Value), EncodeOptions{FromJSON: c.JSON})
		if err != nil || c.Hex == nil {
			return err
		}
		if hex.EncodeToString(data) != *c.Hex {
			t.Errorf("got %x, want %s", data, *c.Hex)
		}
	}
	if c.Hex == nil {
		return nil
	}
	got, typed, err := schema.Decode(must(hex.DecodeString(*c.Hex)), DecodeOptions{})
	if err != nil || c.Refusal != "" {
		return err
	}
	if typed != nil {
		got = typed()
	}
	if c.Decoded == nil {
		c.Decoded = c.Value
	}
	if want := valueOf(c.Decoded); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
	return nil
}

func TestTheCasesSharedWithPython(t *testing.T) {
	var file struct{ Cases []sharedCase }
	err := json.Unmarshal(must(os.ReadFile("../../../../tests/unit/avro_cases.json")), &file)
	if err != nil || len(file.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			err := c.run(t)
			if (err == nil) != (c.Refusal == "") || err != nil && !strings.Contains(err.Error(), c.Refusal) {
				t.Errorf("got the error %v, want %q", err, c.Refusal)
			}
		})
	}
}
