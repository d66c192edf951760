package secrets

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

var (
	// standIn is a value that only stands for another.
	standIn = regexp.MustCompile(`^(\$\{.*\}|` + Marker + `)$`)
	isURL   = regexp.MustCompile(`^[a-zA-Z][\w+.-]*://`).MatchString
)

// AddConfig records the secrets that are written in a config, or in any part of one, as YAML or JSON.
func AddConfig(text []byte) {
	var root yaml.Node
	if yaml.Unmarshal(text, &root) == nil { // Whoever uses the config reports its faults.
		addValues(&root)
	}
}

// AddComponent is AddConfig for a component's fields.
func AddComponent(name string, fields any) {
	var root yaml.Node
	if root.Encode(map[string]any{name: fields}) == nil {
		addValues(&root)
	}
}

func addValues(root *yaml.Node) {
	eachValue(root, field{}, func(node *yaml.Node, at field) {
		addURLs(node.Value)
		if at.holdsSecret(node.Value) && node.ShortTag() != "!!null" && !standIn.MatchString(node.Value) {
			add(node.Value, Marker, true)
			if scheme, credentials, _ := strings.Cut(node.Value, " "); scheme == "Bearer" || scheme == "Basic" {
				add(credentials, Marker, true)
			}
		}
	})
}

// holdsSecret is false for a URL, whose field is secret only for the login. Errors must still say which server failed.
func (f field) holdsSecret(value string) bool { return f.isSecret && !isURL(value) }

// HideConfig is Hide for a config in YAML or JSON, or a document that holds some. The result is in the same format.
func HideConfig(text []byte) []byte {
	var root yaml.Node
	if yaml.Unmarshal(text, &root) != nil || len(root.Content) == 0 || root.Content[0].Kind != yaml.MappingNode {
		return []byte(Hide(string(text)))
	}
	addValues(&root)
	eachValue(&root, field{}, func(node *yaml.Node, _ field) {
		// A number that only has a secret among its digits stays a number.
		if hidden := Hide(node.Value); hidden != node.Value && (node.ShortTag() == "!!str" || standIn.MatchString(hidden)) {
			node.SetString(hidden)
			if !strings.Contains(hidden, "\n") {
				node.Style = yaml.DoubleQuotedStyle
			}
		}
	})
	var out bytes.Buffer
	if json.Valid(text) {
		var plain any
		_ = root.Decode(&plain) // It was JSON, and only strings have changed.
		_ = json.NewEncoder(&out).Encode(plain)
	} else {
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		_ = encoder.Encode(&root)
	}
	return out.Bytes()
}

// Writer passes each write through a function such as HideConfig. A secret that is split between writes is not found.
type Writer struct {
	To   io.Writer
	Hide func([]byte) []byte
}

// Write implements io.Writer.
func (w Writer) Write(text []byte) (int, error) {
	if _, err := w.To.Write(w.Hide(text)); err != nil {
		return 0, err
	}
	return len(text), nil
}

// HideBytes is Hide for a Writer.
func HideBytes(text []byte) []byte { return []byte(Hide(string(text))) }
