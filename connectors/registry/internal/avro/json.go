package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Transcoder turns JSON text into Avro without building the value in between. It is a short cut for what is usual,
// and gives the same bytes as Append. The zero value is ready, and is not safe for concurrent use.
type Transcoder struct {
	encoder
	input  bytes.Buffer
	tokens jsontext.Decoder
	spans  []span // a stack, of the fields of the records being written
	moved  []byte
}

// span is where a field lies in the output.
type span struct {
	start, end int
	found      bool
}

// Append adds the binary form of a JSON document to buf. If it reports false, Schema.Append must decide on the
// parsed value: it may be wrong, or merely unusual.
func (t *Transcoder) Append(buf []byte, s *Schema, text []byte, tagUnions bool) ([]byte, bool) {
	t.encoder = encoder{EncodeOptions: EncodeOptions{TagUnions: tagUnions, FromJSON: true}, buf: buf}
	t.input, t.spans = *bytes.NewBuffer(text), t.spans[:0]
	t.tokens.Reset(&t.input, jsontext.AllowDuplicateNames(true)) // `record` finds them at no cost.
	if !t.next(s) || len(bytes.TrimLeft(text[t.tokens.InputOffset():], " \t\r\n")) > 0 {
		return buf, false
	}
	return t.buf, true
}

func (t *Transcoder) next(s *Schema) bool {
	opening := t.tokens.PeekKind()
	if opening != '{' && opening != '[' {
		return t.scalar(s)
	}
	// Against null, a record or an array that takes the value is the best branch there is.
	if null := s.nullBranch(); len(s.branches) == 2 && null >= 0 && !t.TagUnions {
		if other := s.branches[1-null]; other.kind == kindArray || other.kind == kindRecord {
			t.long(int64(1 - null))
			s = other
		}
	}
	isRecord := s.kind == kindRecord && opening == '{'
	if !isRecord && (s.kind != kindArray || opening != '[') {
		return t.parsed(s)
	}
	if t.depth++; t.depth > maxDepth || !t.skip() {
		return false
	}
	ok := isRecord && t.record(s) || !isRecord && t.array(s)
	t.depth--
	return ok && t.skip()
}

// skip passes a bracket.
func (t *Transcoder) skip() bool {
	_, err := t.tokens.ReadToken()
	return err == nil
}

func (t *Transcoder) scalar(s *Schema) bool {
	raw, err := t.tokens.ReadValue()
	if err != nil {
		return false
	}
	var value any
	switch raw.Kind() {
	case '"':
		text := raw[1 : len(raw)-1]
		if bytes.IndexByte(text, '\\') >= 0 {
			text, _ = jsontext.AppendUnquote(nil, raw) // ReadValue has checked it.
		}
		if s.kind == kindString && s.logical == nil {
			t.bytes(text)
			return true
		}
		value = string(text)
	case '0':
		value = json.Number(raw)
	case 't', 'f':
		value = raw.Kind() == 't'
	}
	return t.value(s, value) == nil
}

// parsed is for maps and for unions that must see the whole value.
func (t *Transcoder) parsed(s *Schema) bool {
	raw, err := t.tokens.ReadValue()
	if err != nil {
		return false
	}
	var value any
	parser := json.NewDecoder(bytes.NewReader(raw))
	parser.UseNumber()
	return parser.Decode(&value) == nil && t.value(s, value) == nil
}

func (t *Transcoder) array(s *Schema) bool {
	start, count := len(t.buf), int64(0)
	for ; t.tokens.PeekKind() != ']'; count++ {
		if !t.next(s.items) {
			return false
		}
	}
	if count > 0 {
		var room [binary.MaxVarintLen64]byte
		t.buf = slices.Insert(t.buf, start, binary.AppendVarint(room[:0], count)...)
	}
	t.long(0)
	return true
}

// record writes the fields as they come, and then moves them if the schema has another order.
func (t *Transcoder) record(s *Schema) bool {
	start, base := len(t.buf), len(t.spans)
	t.spans = append(t.spans, make([]span, len(s.fields))...)
	written, inOrder := 0, true
	for ; t.tokens.PeekKind() != '}'; written++ {
		name, err := t.tokens.ReadValue()
		if err != nil {
			return false
		}
		i, from := s.fieldIndex(name[1:len(name)-1], written), len(t.buf)
		if i < 0 || t.spans[base+i].found || !t.next(s.fields[i].schema) {
			return false
		}
		t.spans[base+i], inOrder = span{from, len(t.buf), true}, inOrder && i == written
	}

	if !inOrder || written < len(s.fields) {
		t.moved = append(t.moved[:0], t.buf[start:]...)
		t.buf = t.buf[:start]
		for i, at := range t.spans[base:] {
			if at.found {
				t.buf = append(t.buf, t.moved[at.start-start:at.end-start]...)
			} else if t.absent(s, &s.fields[i]) != nil {
				return false
			}
		}
	}
	t.spans = t.spans[:base]
	return true
}

// fieldIndex returns -1 for a name that no field has.
func (s *Schema) fieldIndex(name []byte, likely int) int {
	if likely < len(s.fields) && s.fields[likely].name == string(name) {
		return likely
	}
	if i, found := s.ordinals[string(name)]; found {
		return i
	}
	return -1
}
