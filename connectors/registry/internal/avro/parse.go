package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// maxDefaultSize bounds a default, which can double with each record whose own defaults it takes.
const maxDefaultSize = 1 << 20

var kinds = map[string]kind{
	"null": kindNull, "boolean": kindBoolean, "int": kindInt, "long": kindLong, "float": kindFloat,
	"double": kindDouble, "string": kindString, "bytes": kindBytes, "fixed": kindFixed, "enum": kindEnum,
	"array": kindArray, "map": kindMap, "record": kindRecord, "error": kindRecord,
}

type schemaParser struct {
	named   map[string]*Schema
	records []*Schema
}

// Parse reads a schema's text. `references` define the names that it uses, each after those that it needs itself.
//
// It refuses only what leaves the binary form in doubt, since registries hold schemas that break the other rules.
// A name may have any characters, and may be defined again. An invalid default or logical type is ignored.
func Parse(text string, references ...string) (schema *Schema, err error) {
	p := schemaParser{named: map[string]*Schema{}}
	for _, text := range slices.Concat(references, []string{text}) {
		var node any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if decoder.Decode(&node) != nil || !json.Valid([]byte(text)) {
			return nil, fmt.Errorf("expected JSON, got %.60q", text)
		}
		if schema, err = p.parse(node, ""); err != nil {
			return nil, err
		}
	}
	for _, record := range p.records {
		for i := range record.fields {
			record.fields[i].encodeDefault()
		}
	}
	return schema, nil
}

func (p *schemaParser) parse(node any, namespace string) (*Schema, error) {
	switch node := node.(type) {
	case string:
		if kind, found := kinds[node]; found && kind < kindFixed {
			return &Schema{kind: kind, name: node, tag: node}, nil
		}
		for _, name := range []string{fullName(namespace, node), node} {
			if known := p.named[name]; known != nil {
				return known, nil
			}
		}
		return nil, fmt.Errorf("unknown type %q", node)
	case []any:
		return p.union(node, namespace)
	case map[string]any:
		typeName, _ := node["type"].(string)
		if _, found := kinds[typeName]; found {
			return p.define(typeName, node, namespace)
		}
		return p.parse(node["type"], namespace)
	default:
		return nil, fmt.Errorf("expected a type, got %s", describe(node))
	}
}

func (p *schemaParser) union(nodes []any, namespace string) (*Schema, error) {
	s := &Schema{kind: kindUnion, name: "union"}
	for _, node := range nodes {
		branch, err := p.parse(node, namespace)
		if err != nil {
			return nil, err
		}
		if branch.kind == kindUnion {
			return nil, errors.New("a union cannot be a branch of a union")
		}
		s.branches = append(s.branches, branch)
	}
	return s, nil
}

func (p *schemaParser) define(typeName string, node map[string]any, namespace string) (s *Schema, err error) {
	s = &Schema{kind: kinds[typeName], name: typeName}
	if s.kind == kindRecord || s.kind == kindEnum || s.kind == kindFixed {
		name, _ := node["name"].(string)
		if name == "" {
			return nil, fmt.Errorf("a type of kind %s has no name", typeName)
		}
		if own, found := node["namespace"].(string); found {
			namespace = own
		}
		s.name = fullName(namespace, name)
		namespace = s.name[:max(0, strings.LastIndexByte(s.name, '.'))]
		p.named[s.name] = s
	}

	switch s.kind {
	case kindFixed:
		if s.size = count(node["size"]); s.size < 0 {
			err = fmt.Errorf("expected a size for %s, got %s", s.name, describe(node["size"]))
		}
	case kindEnum:
		err = s.setSymbols(node["symbols"])
	case kindArray:
		s.items, err = p.parse(node["items"], namespace)
	case kindMap:
		s.items, err = p.parse(node["values"], namespace)
	case kindRecord:
		err = p.fields(s, node["fields"], namespace)
	}
	s.setLogicalType(typeName, node)
	return s, err
}

func (s *Schema) setSymbols(node any) error {
	s.symbols, _ = node.([]any)
	s.ordinals = map[string]int{}
	for i, symbol := range s.symbols {
		if text, ok := symbol.(string); ok {
			s.ordinals[text] = i
		}
	}
	if s.symbols == nil || len(s.ordinals) < len(s.symbols) {
		return fmt.Errorf("expected a list of different strings as the symbols of %s", s.name)
	}
	return nil
}

func (p *schemaParser) fields(s *Schema, node any, namespace string) error {
	nodes, ok := node.([]any)
	if !ok {
		return fmt.Errorf("expected a list of fields for %s, got %s", s.name, describe(node))
	}
	p.records = append(p.records, s)
	s.fields, s.ordinals = make([]field, len(nodes)), map[string]int{}
	for i, node := range nodes {
		f := &s.fields[i]
		attributes, _ := node.(map[string]any)
		if f.name, ok = attributes["name"].(string); !ok {
			return fmt.Errorf("a field of %s has no name", s.name)
		}
		if s.ordinals[f.name] = i; len(s.ordinals) <= i {
			return fmt.Errorf("%s has two fields named %s", s.name, f.name)
		}
		aliases, _ := attributes["aliases"].([]any)
		for _, alias := range aliases {
			if name, ok := alias.(string); ok {
				f.aliases = append(f.aliases, name)
			}
		}
		if value, found := attributes["default"]; found {
			f.declared = &value
		}
		var err error
		if f.schema, err = p.parse(attributes["type"], namespace); err != nil {
			return within("."+f.name, err)
		}
	}
	return nil
}

// encodeDefault sets a field's default, if it is valid. One that needs itself finds none, and so is not.
func (f *field) encodeDefault() {
	if f.declared == nil {
		return
	}
	value := *f.declared
	f.declared = nil
	e := encoder{inDefault: true}
	if e.value(f.schema, value) == nil && len(e.buf) <= maxDefaultSize {
		f.defaultData, f.hasDefault = e.buf, true
	}
}

// count returns an attribute that is a whole number from 0 up, and otherwise -1.
func count(attribute any) int {
	number, _ := attribute.(json.Number)
	n, err := number.Int64()
	if err != nil || n < 0 || n > math.MaxInt32 {
		return -1
	}
	return int(n)
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}
