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
		if at.showsSecret(node) {
			noteLogin(at.user, node.Value)
			add(node.Value, Marker, true)
			if scheme, credentials, _ := strings.Cut(node.Value, " "); scheme == "Bearer" || scheme == "Basic" {
				add(credentials, Marker, true)
			}
		}
	})
}

// holdsSecret is false for a URL, whose field is secret only for the login. Errors must still say which server failed.
func (f field) holdsSecret(value string) bool { return f.isSecret && !isURL(value) }

func (f field) showsSecret(node *yaml.Node) bool {
	return f.holdsSecret(node.Value) && node.ShortTag() != "!!null" && !standIn.MatchString(node.Value)
}

// hideValue leaves a short secret that came from no variable in the fields that only happen to hold the same word or number.
func hideValue(node *yaml.Node, at field) string {
	isSecret := at.showsSecret(node)
	hidden := hide(node.Value, func(s *secret) bool { return isSecret || s.anywhere || s.shown != Marker })
	if isSecret && hidden == node.Value && word.MatchString(hidden) && node.ShortTag() == "!!str" {
		return Marker
	}
	return hidden
}

// HideConfig is Hide for a config in YAML or JSON, or a document that holds some. The result is in the same format.
func HideConfig(text []byte) []byte {
	var root yaml.Node
	if yaml.Unmarshal(text, &root) != nil || len(root.Content) == 0 || root.Content[0].Kind != yaml.MappingNode {
		return []byte(Hide(string(text)))
	}
	addValues(&root)
	eachValue(&root, field{}, func(node *yaml.Node, at field) {
		// A number that only has a secret among its digits stays a number.
		if hidden := hideValue(node, at); hidden != node.Value && (node.ShortTag() == "!!str" || standIn.MatchString(hidden)) {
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
