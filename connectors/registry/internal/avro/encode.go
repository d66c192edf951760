package avro

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// EncodeOptions say what form a value has. The zero value is for a typed value, with bare or tagged unions.
type EncodeOptions struct {
	TagUnions bool // every union's value is null or {"type": value}
	FromJSON  bool // the value has been JSON text, so a string may stand for bytes, a date and so on
	// Simplified says that the value was made from one of Decode's plain values, so a string may stand for a date or a NaN.
	Simplified bool
}

type encoder struct {
	EncodeOptions
	buf       []byte
	depth     int
	trials    int  // how many unions around this value are trying more than one branch
	inDefault bool // whether the value is a field's default, which has no logical type, and a character for each byte
}

// Append adds a value's binary form to buf.
func (s *Schema) Append(buf []byte, value any, options EncodeOptions) ([]byte, error) {
	e := encoder{EncodeOptions: options, buf: buf}
	if err := e.value(s, value); err != nil {
		return buf, err
	}
	return e.buf, nil
}

func (e *encoder) long(n int64) { e.buf = binary.AppendVarint(e.buf, n) }

func (e *encoder) bytes(b []byte) {
	e.long(int64(len(b)))
	e.buf = append(e.buf, b...)
}

func (e *encoder) value(s *Schema, value any) error {
	if s.logical != nil && !e.inDefault {
		switch {
		case s.logical.class == classUUID:
			return e.uuid(s, value)
		case s.logical.class == classDecimal:
			return e.decimal(s, value)
		case s.logical.class == classDuration:
			return e.duration(s, value)
		case classOf(value) >= classText: // A number is taken as the count that is stored.
			return e.moment(s, value)
		}
	}

	switch s.kind {
	case kindNull:
		if value != nil {
			return mismatch(s, value)
		}
	case kindBoolean:
		truth, ok := value.(bool)
		if !ok {
			return mismatch(s, value)
		}
		if e.buf = append(e.buf, 0); truth {
			e.buf[len(e.buf)-1] = 1
		}
	case kindInt, kindLong:
		n, ok := integerOf(value)
		if !ok || s.kind == kindInt && n != int64(int32(n)) {
			return mismatch(s, value)
		}
		e.long(n)
	case kindFloat, kindDouble:
		return e.float(s, value)
	case kindString:
		text, ok := textOf(value)
		if !ok {
			return mismatch(s, value)
		}
		return e.text(text)
	case kindBytes, kindFixed:
		return e.binary(s, value)
	case kindEnum:
		symbol, _ := textOf(value)
		ordinal, ok := s.ordinals[symbol]
		if !ok {
			return fmt.Errorf("expected one of %v, got %s", s.symbols, describe(value))
		}
		e.long(int64(ordinal))
	case kindUnion:
		return e.union(s, value)
	default:
		return e.container(s, value)
	}
	return nil
}

func (e *encoder) float(s *Schema, value any) error {
	f, ok := floatOf(value)
	switch {
	case value == nil && e.FromJSON:
		return fmt.Errorf(`%w (JSON has null for NaN and the infinities: write "NaN", "Infinity" or "-Infinity")`, mismatch(s, value))
	case !ok:
		return mismatch(s, value)
	case s.kind == kindDouble:
		e.buf = binary.LittleEndian.AppendUint64(e.buf, math.Float64bits(f))
	case math.IsInf(float64(float32(f)), 0) && !math.IsInf(f, 0):
		return fmt.Errorf("%v is too large for a float", f)
	default:
		e.buf = binary.LittleEndian.AppendUint32(e.buf, math.Float32bits(float32(f)))
	}
	return nil
}

func (e *encoder) text(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("expected a string, got bytes that are not UTF-8")
	}
	e.long(int64(len(text)))
	e.buf = append(e.buf, text...)
	return nil
}

func (e *encoder) binary(s *Schema, value any) error {
	switch v := value.(type) {
	case []byte:
		return e.raw(s, v)
	case string:
		if e.inDefault {
			b, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(v))
			return cmp.Or(err, e.raw(s, b))
		}
		if b, err := base64.StdEncoding.DecodeString(v); err == nil {
			return e.raw(s, b)
		}
		return fmt.Errorf("expected bytes, or text in base64, got %s", describe(v))
	default:
		return mismatch(s, value)
	}
}

func (e *encoder) raw(s *Schema, b []byte) error {
	switch {
	case s.kind != kindFixed:
		e.bytes(b)
	case len(b) == s.size:
		e.buf = append(e.buf, b...)
	default:
		return fmt.Errorf("expected the %d bytes of %s, got %d", s.size, s.name, len(b))
	}
	return nil
}

func (e *encoder) container(s *Schema, value any) (err error) {
	if e.depth >= maxDepth {
		return errTooDeep
	}
	e.depth++
	items, isArray := value.([]any)
	object, isObject := value.(map[string]any)
	switch {
	case s.kind == kindArray && isArray:
		err = e.array(s, items)
	case s.kind == kindMap && isObject:
		err = e.entries(s, object)
	case s.kind == kindRecord && isObject:
		err = e.record(s, object)
	default:
		err = mismatch(s, value)
	}
	e.depth--
	return err
}

func (e *encoder) array(s *Schema, items []any) error {
	if len(items) > 0 {
		e.long(int64(len(items)))
	}
	for i, item := range items {
		if err := e.value(s.items, item); err != nil {
			return within(fmt.Sprintf("[%d]", i), err)
		}
	}
	e.long(0)
	return nil
}

// entries sorts its keys, so that equal values have equal bytes: a Kafka key's partition depends on it.
func (e *encoder) entries(s *Schema, object map[string]any) error {
	if len(object) > 0 {
		e.long(int64(len(object)))
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if err := e.text(key); err != nil {
			return err
		}
		if err := e.value(s.items, object[key]); err != nil {
			return within(fmt.Sprintf("[%q]", key), err)
		}
	}
	e.long(0)
	return nil
}

func (e *encoder) record(s *Schema, object map[string]any) error {
	used := 0
	for i := range s.fields {
		f := &s.fields[i]
		var err error
		if value, found := f.lookUp(object); found {
			used++
			err = e.value(f.schema, value)
		} else {
			err = e.absent(s, f)
		}
		if err != nil {
			return within("."+f.name, err)
		}
	}
	if used < len(object) { // Leaving it out would lose data in silence.
		return within("."+s.strayKey(object), fmt.Errorf("not a field of %s", s))
	}
	return nil
}

// absent writes a field that the value lacks.
func (e *encoder) absent(s *Schema, f *field) error {
	if e.inDefault {
		f.encodeDefault()
	}
	switch {
	case e.inDefault && len(e.buf) > maxDefaultSize:
		return errors.New("the default is too large")
	case f.hasDefault:
		e.buf = append(e.buf, f.defaultData...)
		return nil
	case f.optional():
		return e.value(f.schema, nil)
	default:
		return fmt.Errorf("missing, and %s has no default for it", s)
	}
}

func (f *field) lookUp(object map[string]any) (any, bool) {
	value, found := object[f.name]
	for i := 0; !found && i < len(f.aliases); i++ {
		value, found = object[f.aliases[i]]
	}
	return value, found
}

func (f *field) optional() bool {
	return f.hasDefault || f.schema.kind == kindNull || f.schema.nullBranch() >= 0
}

// strayKey returns a key that no field takes.
func (s *Schema) strayKey(object map[string]any) string {
	stray := maps.Clone(object)
	for _, f := range s.fields {
		names := append([]string{f.name}, f.aliases...)
		if i := slices.IndexFunc(names, func(name string) bool { _, found := object[name]; return found }); i >= 0 {
			delete(stray, names[i])
		}
	}
	return slices.Min(slices.Collect(maps.Keys(stray)))
}
