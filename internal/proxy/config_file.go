package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// LoadConfig reads the file at path, if there is one. flags, by Option name, win over it.
// brokers, if there are any, make a cluster named "default", and the file may then have no clusters.
func LoadConfig(path string, brokers []string, flags map[string]any) (*Config, error) {
	fields, firstCluster, err := readFields(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	switch {
	case len(brokers) > 0 && firstCluster != "":
		return nil, fmt.Errorf("both --brokers and the clusters in %s say where Kafka is: give only one", path)
	case len(brokers) > 0:
		firstCluster = "default"
		fields[fieldClusters] = map[string]any{firstCluster: map[string]any{"seed_brokers": brokers}}
	case firstCluster == "":
		return nil, errors.New("no Kafka to serve: give --brokers HOST:PORT, or --config with a file that has `clusters`")
	}
	maps.Copy(fields, flags)

	if err := lint(fields); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	text, err := yaml.Marshal(fields)
	if err != nil {
		return nil, err
	}
	secrets.AddConfig(text)
	parsed, err := Spec().ParseYAML(string(text), nil)
	if err != nil {
		// The error names the field. Its line numbers are of text, not of the file.
		return nil, fmt.Errorf("%s: %s", path, regexp.MustCompile(`yaml: unmarshal errors:\s+line \d+: `).ReplaceAllString(err.Error(), ""))
	}
	return configFromParsed(parsed, firstCluster)
}

// readFields keeps each value as a node, so that a token such as 007 is not read as a number.
func readFields(path string) (fields map[string]any, firstCluster string, err error) {
	fields = map[string]any{}
	if path == "" {
		return fields, "", nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, "", errors.Unwrap(err)
	}
	var root yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&root); err != nil && !errors.Is(err, io.EOF) {
		return nil, "", err
	}
	var rest any
	if err := decoder.Decode(&rest); rest != nil || err != nil && !errors.Is(err, io.EOF) {
		return nil, "", errors.New("it must hold one YAML document, but goes on after `---`")
	}
	if err := root.Decode(new(any)); err != nil { // This finds repeated keys, and aliases that contain themselves.
		return nil, "", err
	}
	var nodes map[string]yaml.Node
	if err := cmp.Or(resolve(&root), root.Decode(&nodes)); err != nil {
		return nil, "", err
	}
	for name, node := range nodes {
		fields[name] = &node
	}
	if clusters := nodes[fieldClusters]; clusters.Kind == yaml.MappingNode && len(clusters.Content) > 0 {
		firstCluster = clusters.Content[0].Value
	}
	return fields, firstCluster, nil
}

// resolve inlines aliases, and replaces ${NAME} and ${NAME:default} inside values, where no secret can be taken for YAML.
func resolve(root *yaml.Node) error {
	variable := regexp.MustCompile(`\$\{(\w+)(:[^}]*)?\}`)
	typed := regexp.MustCompile(`^(\d+|true|false)$`)
	var faults []error
	var walk func(*yaml.Node)
	walk = func(node *yaml.Node) {
		if node.Anchor = ""; node.Alias != nil { // Fields are written out again in another order.
			*node = *node.Alias
			return
		}
		written := node.Value
		node.Value = variable.ReplaceAllStringFunc(node.Value, func(match string) string {
			name, fallback, hasFallback := strings.Cut(match[2:len(match)-1], ":")
			value := cmp.Or(os.Getenv(name), fallback)
			if value == "" && !hasFallback {
				faults = append(faults, fmt.Errorf("line %d: the environment variable %s is not set", node.Line, name))
			}
			secrets.AddVariable(name, os.Getenv(name))
			return value
		})
		if node.Value != written && typed.MatchString(node.Value) {
			node.Tag = "" // The field may want a number or a boolean.
		}
		for _, child := range node.Content {
			walk(child)
		}
	}
	walk(root)
	return errors.Join(faults...)
}

// lint refuses unknown and mistyped fields. The engine lints only components, so the config poses as one.
func lint(fields map[string]any) error {
	env := service.NewEmptyEnvironment()
	if err := env.RegisterRateLimit("proxy", Spec(), nil); err != nil {
		return err
	}
	text, err := yaml.Marshal(map[string]any{"proxy": fields})
	if err != nil {
		return err
	}
	lints, err := env.NewComponentConfigLinter().SetSkipEnvVarCheck(true).LintRateLimitYAML(text)
	for _, found := range lints {
		err = errors.Join(err, errors.New(found.What))
	}
	return err
}
