package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// A value may have baseParts fields and items, and partsPerByte more for each of its bytes. Nulls and records take
// no bytes themselves, so without a bound a few bytes could stand for any amount of memory.
const (
	baseParts    = 4096
	partsPerByte = 8
)

var (
	errTruncated    = errors.New("the data ends too soon")
	errTooDeep      = fmt.Errorf("nested more than %d levels deep", maxDepth)
	errTooManyParts = fmt.Errorf("too many fields and items: the limit is %d, plus %d for each byte", baseParts, partsPerByte)
)

// DecodeOptions choose the form of decoded values. The zero value gives bare unions and logical types.
type DecodeOptions struct {
	TagUnions  bool // a union's value is {"type": value}
	Underlying bool // dates and times stay integers, and decimals and UUIDs are text to Python too
}

type decoder struct {
	DecodeOptions
	data  []byte
	depth int
	parts int64 // how many more fields and items there may be

	typed      bool // whether to give Python's types, and non-finite floats
	simplified bool // whether a value was given more plainly than `typed` would have
}

// Decode returns a value that Bloblang and JSON can take: logical types other than timestamps are text, and so is a
// float that is not finite. If it has any of those, `typed` gives the exact value. Otherwise `typed` is nil.
func (s *Schema) Decode(data []byte, options DecodeOptions) (plain any, typed func() any, err error) {
	d := decoder{DecodeOptions: options, data: data, parts: baseParts + partsPerByte*int64(len(data))}
	if plain, err = d.value(s); err != nil {
		return nil, nil, err
	}
	if len(d.data) > 0 {
		return nil, nil, fmt.Errorf("%d bytes are left over after the value", len(d.data))
	}
	if d.simplified {
		typed = func() any {
			again := decoder{DecodeOptions: options, data: data, parts: math.MaxInt64, typed: true}
			value, _ := again.value(s) // It has just been read without error.
			return value
		}
	}
	return plain, typed, nil
}

func (d *decoder) value(s *Schema) (any, error) {
	switch s.kind {
	case kindNull:
		return nil, nil
	case kindBoolean:
		b, err := d.take(1)
		if err == nil && b[0] > 1 {
			err = fmt.Errorf("%d is not a boolean", b[0])
		}
		return err == nil && b[0] == 1, err
	case kindInt, kindLong:
		return d.integer(s)
	case kindFloat, kindDouble:
		return d.float(s)
	case kindString, kindBytes, kindFixed:
		return d.sized(s)
	case kindEnum:
		i, err := d.index(len(s.symbols), s)
		if err != nil {
			return nil, err
		}
		return s.symbols[i], nil
	case kindUnion:
		return d.union(s)
	default:
		return d.container(s)
	}
}

func (d *decoder) take(n int64) ([]byte, error) {
	if n < 0 {
		return nil, fmt.Errorf("%d is not a length", n)
	}
	if n > int64(len(d.data)) {
		return nil, errTruncated
	}
	taken := d.data[:n]
	d.data = d.data[n:]
	return taken, nil
}

func (d *decoder) long() (int64, error) {
	n, size := binary.Varint(d.data)
	if size == 0 {
		return 0, errTruncated
	}
	if size < 0 {
		return 0, errors.New("an integer is longer than 64 bits")
	}
	d.data = d.data[size:]
	return n, nil
}

func (d *decoder) index(count int, s *Schema) (int64, error) {
	i, err := d.long()
	if err == nil && (i < 0 || i >= int64(count)) {
		err = fmt.Errorf("%s has no choice number %d", s, i)
	}
	return i, err
}

func (d *decoder) bytes() ([]byte, error) {
	n, err := d.long()
	if err != nil {
		return nil, err
	}
	return d.take(n)
}

func (d *decoder) text() (string, error) {
	b, err := d.bytes()
	if err == nil && !utf8.Valid(b) {
		err = errors.New("a string is not UTF-8")
	}
	return string(b), err
}

func (d *decoder) integer(s *Schema) (any, error) {
	n, err := d.long()
	switch {
	case err != nil:
		return nil, err
	case s.kind == kindInt && n != int64(int32(n)):
		return nil, fmt.Errorf("%d is too large for an int", n)
	case s.logical == nil || d.Underlying:
		return n, nil
	default:
		return d.moment(s, n)
	}
}

func (d *decoder) float(s *Schema) (any, error) {
	var f float64
	if s.kind == kindFloat {
		b, err := d.take(4)
		if err != nil {
			return nil, err
		}
		f = float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	} else {
		b, err := d.take(8)
		if err != nil {
			return nil, err
		}
		f = math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	var text logical.NonFinite
	switch {
	case math.IsNaN(f):
		text = "NaN"
	case math.IsInf(f, 1):
		text = "Infinity"
	case math.IsInf(f, -1):
		text = "-Infinity"
	default:
		return f, nil
	}
	if d.typed {
		return text, nil
	}
	d.simplified = true
	return string(text), nil
}

func (d *decoder) sized(s *Schema) (_ any, err error) {
	if s.kind == kindString && s.logical == nil {
		return d.text()
	}
	var b []byte
	if s.kind == kindFixed {
		b, err = d.take(int64(s.size))
	} else {
		b, err = d.bytes()
	}
	switch {
	case err != nil:
		return nil, err
	case s.logical == nil:
		return bytes.Clone(b), nil
	case s.logical.class == classDuration:
		return d.duration(b), nil
	case s.logical.class == classUUID:
		return d.uuid(s, b)
	default:
		return d.decimal(s, b)
	}
}

func (d *decoder) union(s *Schema) (any, error) {
	i, err := d.index(len(s.branches), s)
	if err != nil {
		return nil, err
	}
	branch := s.branches[i]
	value, err := d.value(branch)
	if d.TagUnions && branch.kind != kindNull {
		return map[string]any{branch.tag: value}, err
	}
	return value, err
}

func (d *decoder) container(s *Schema) (value any, err error) {
	if d.depth++; d.depth > maxDepth {
		return nil, errTooDeep
	}
	switch s.kind {
	case kindArray:
		value, err = d.array(s)
	case kindMap:
		value, err = d.entries(s)
	default:
		value, err = d.record(s)
	}
	d.depth--
	return value, err
}

func (d *decoder) record(s *Schema) (any, error) {
	if err := d.claim(int64(len(s.fields))); err != nil {
		return nil, err
	}
	record := make(map[string]any, len(s.fields))
	for i := range s.fields {
		f := &s.fields[i]
		value, err := d.value(f.schema)
		if err != nil {
			return nil, within("."+f.name, err)
		}
		record[f.name] = value
	}
	return record, nil
}

// block returns how many items follow. The last block has none.
func (d *decoder) block() (int64, error) {
	count, err := d.long()
	if err == nil && count < 0 { // The block's size in bytes comes next.
		count = -count
		_, err = d.long()
	}
	if err != nil {
		return 0, err
	}
	return count, d.claim(count)
}

func (d *decoder) claim(parts int64) error {
	if parts < 0 || parts > d.parts {
		return errTooManyParts
	}
	d.parts -= parts
	return nil
}

func (d *decoder) array(s *Schema) (any, error) {
	items := []any{}
	for {
		count, err := d.block()
		if err != nil || count == 0 {
			return items, err
		}
		items = slices.Grow(items, int(min(count, 1024)))
		for range count {
			item, err := d.value(s.items)
			if err != nil {
				return nil, within(fmt.Sprintf("[%d]", len(items)), err)
			}
			items = append(items, item)
		}
	}
}

func (d *decoder) entries(s *Schema) (any, error) {
	entries := map[string]any{}
	for {
		count, err := d.block()
		if err != nil || count == 0 {
			return entries, err
		}
		for range count {
			key, err := d.text()
			if err != nil {
				return nil, err
			}
			if entries[key], err = d.value(s.items); err != nil {
				return nil, within(fmt.Sprintf("[%q]", key), err)
			}
		}
	}
}
