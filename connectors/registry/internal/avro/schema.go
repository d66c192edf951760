// Package avro converts between Avro's binary form and the values of the engine and of Python.
//
// The rules are ours: logical types as Python has them, bytes as base64 in JSON, no guessing in unions, and schemas
// as lax as registries have them. rp_connect._avro has the same, and tests/unit/avro_cases.json holds both to them.
package avro

import (
	"fmt"
	"slices"
	"strings"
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
	name        string
	aliases     []string
	schema      *Schema
	declared    *any // the default as the schema has it, until encodeDefault has run
	defaultData []byte
	hasDefault  bool
}

// IsText reports whether this is a plain `string` or `bytes`, whose value is a message's content as it stands.
func (s *Schema) IsText() bool {
	return (s.kind == kindString || s.kind == kindBytes) && s.logical == nil
}

// IsBytes reports whether a value is stored as `bytes`, whatever its logical type.
func (s *Schema) IsBytes() bool { return s.kind == kindBytes }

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
