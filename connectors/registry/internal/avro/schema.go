// Package avro converts between Avro's binary form and the values of the engine and of Python.
//
// twmb/avro parses and checks schemas. The values are read and written here, in one pass, because their
// rules are ours: logical types as Python has them, bytes as base64 in JSON, and no guessing in unions.
package avro

import (
	"fmt"
	"slices"
	"strings"

	parser "github.com/twmb/avro"
)

// maxDepth bounds the nesting of values under a recursive schema.
const maxDepth = 1000

type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindString
	kindBytes
	kindFixed
	kindEnum
	kindArray
	kindMap
	kindRecord
	kindUnion
)

var kinds = map[string]kind{
	"null": kindNull, "boolean": kindBoolean, "int": kindInt, "long": kindLong, "float": kindFloat,
	"double": kindDouble, "string": kindString, "bytes": kindBytes, "fixed": kindFixed, "enum": kindEnum,
	"array": kindArray, "map": kindMap, "record": kindRecord, "error": kindRecord, "union": kindUnion,
}

// Schema is a type, and the types within it. It is safe for concurrent use.
type Schema struct {
	kind kind
	name string // the full name of a named type, and otherwise the type's own
	tag  string // its key in a tagged union

	logical          *logicalType
	precision, scale int

	size     int
	symbols  []any          // boxed once, for every value that is decoded
	ordinals map[string]int // of the symbols or the fields
	items    *Schema        // of an array or a map
	fields   []field
	branches []*Schema
}

type field struct {
	name       string
	aliases    []string
	schema     *Schema
	fallback   any
	hasDefault bool
}

// Parse reads a schema's text. `references` define the names that it uses, each after those that it needs itself.
func Parse(text string, references ...string) (*Schema, error) {
	var (
		cache  parser.SchemaCache
		named  = map[string]*Schema{}
		schema *Schema
	)
	for _, text := range append(references, text) {
		parsed, err := cache.Parse(text)
		if err != nil {
			return nil, err
		}
		if schema, err = compile(parsed.Root(), "", named); err != nil {
			return nil, err
		}
	}
	return schema, nil
}

func compile(node *parser.SchemaNode, namespace string, named map[string]*Schema) (s *Schema, err error) {
	kind, defined := kinds[node.Type]
	if !defined {
		for _, name := range []string{fullName(namespace, node.Type), strings.TrimPrefix(node.Type, ".")} {
			if known := named[name]; known != nil {
				return known, nil
			}
		}
		return nil, fmt.Errorf("unknown type %q", node.Type)
	}

	s = &Schema{kind: kind, name: node.Type, size: node.Size, precision: node.Precision, scale: node.Scale}
	if kind == kindRecord || kind == kindEnum || kind == kindFixed {
		s.name = fullName(node.Namespace, node.Name)
		namespace = s.name[:max(0, strings.LastIndexByte(s.name, '.'))]
		named[s.name] = s
	}
	s.setLogicalType(node.Type + "." + node.LogicalType)

	switch kind {
	case kindEnum:
		s.ordinals = map[string]int{}
		for i, symbol := range node.Symbols {
			s.symbols, s.ordinals[symbol] = append(s.symbols, symbol), i
		}
	case kindArray:
		s.items, err = compile(node.Items, namespace, named)
	case kindMap:
		s.items, err = compile(node.Values, namespace, named)
	case kindUnion:
		s.branches = make([]*Schema, len(node.Branches))
		for i := 0; i < len(node.Branches) && err == nil; i++ {
			s.branches[i], err = compile(&node.Branches[i], namespace, named)
		}
	case kindRecord:
		s.fields, s.ordinals = make([]field, len(node.Fields)), map[string]int{}
		for i := 0; i < len(node.Fields) && err == nil; i++ {
			f := &node.Fields[i]
			s.ordinals[f.Name] = i
			s.fields[i] = field{name: f.Name, aliases: f.Aliases, fallback: f.Default, hasDefault: f.HasDefault}
			s.fields[i].schema, err = compile(&f.Type, namespace, named)
		}
	}
	return s, err
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// IsText reports whether this is a plain `string` or `bytes`, whose value is a message's content as it stands.
func (s *Schema) IsText() bool {
	return (s.kind == kindString || s.kind == kindBytes) && s.logical == nil
}

// IsBytes reports whether a value is plain bytes.
func (s *Schema) IsBytes() bool { return s.kind == kindBytes && s.logical == nil }

// TakesText reports whether a value can be a string or bytes. It is false of a union that has a record, a map or
// an array, so that JSON which is wrong for one of those is never stored as a string instead.
func (s *Schema) TakesText() bool {
	isText := func(s *Schema) bool { return s.class() >= classText }
	isContainer := func(s *Schema) bool { return s.class() == classObject || s.class() == classArray }
	return isText(s) || slices.ContainsFunc(s.branches, isText) && !slices.ContainsFunc(s.branches, isContainer)
}

// String names the type, for errors.
func (s *Schema) String() string {
	switch {
	case s.kind == kindUnion:
		return fmt.Sprint(s.branches)
	case s.logical != nil:
		return s.logical.name
	default:
		return s.name
	}
}

// pathError says where in a value an error lies.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string {
	const most = 200
	path := strings.TrimPrefix(e.path, ".")
	if len(path) > most {
		path = strings.ToValidUTF8(path[:most], "") + "..."
	}
	return fmt.Sprintf("field %s: %v", path, e.err)
}

func (e *pathError) Unwrap() error { return e.err }

// within puts a step, such as ".name" or "[3]", at the front of an error's path.
func within(step string, err error) error {
	if inner, ok := err.(*pathError); ok { //nolint:errorlint // It is never wrapped on its way up.
		return &pathError{step + inner.path, inner.err}
	}
	return &pathError{step, err}
}
