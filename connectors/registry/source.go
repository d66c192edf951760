package registry

import (
	"cmp"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/connectors/registry/internal/avro"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// source is a key or a value that is to be encoded: either content, which may be JSON, or a structured value.
type source struct {
	content    []byte
	value      any
	structured bool
	parsed     bool // whether the structured value may have been parsed from `content`
	simplified bool // whether a mapping may have made it from a decoder's text for dates and the like
}

// read returns what to encode, unless it stands for null.
func (e *encoder) read(msg *service.Message) (from source, present bool) {
	view := logical.ViewOf(msg)
	if e.onKey {
		key, found := msg.MetaGetMut(kafkamsg.Key)
		if !found || key == nil {
			return from, false
		}
		key, typed := view.Typed(kafkamsg.Key, key)
		return source{value: key, structured: true, simplified: view != nil && !typed}, true
	}
	if msg.HasBytes() {
		from.content, _ = msg.AsBytes()
	}
	if from.structured = msg.HasStructured(); from.structured {
		plain, _ := msg.AsStructured()
		value, typed := view.Typed(logical.Content, plain)
		from.value, from.parsed, from.simplified = value, msg.HasBytes() && !typed, view != nil && !typed
	}
	return from, !kafkamsg.IsTombstone(msg)
}

func (from source) appendTo(buf []byte, s *avro.Schema, tagUnions bool, direct *avro.Transcoder) ([]byte, error) {
	options := avro.EncodeOptions{TagUnions: tagUnions}
	text, isText := asBytes(from.value)
	switch {
	case s.IsText() && (from.parsed || !from.structured):
		return s.Append(buf, from.content, options)
	case s.IsText() && isText:
		return s.Append(buf, text, options)
	case !from.structured:
		if encoded, ok := direct.Append(buf, s, from.content, tagUnions); ok {
			return encoded, nil
		}
		return appendContent(buf, s, from.content, options)
	}

	options.FromJSON, options.Simplified = from.parsed, from.simplified
	encoded, err := s.Append(buf, from.value, options)
	if err != nil && isText { // A key is often JSON text, such as "42" for a long.
		if encoded, err := appendContent(buf, s, text, options); err == nil {
			return encoded, nil
		}
	}
	return encoded, err
}

// appendContent encodes JSON. Failing that it takes the content as it stands, which is how
// a script's `str` or `bytes` result arrives: an enum's symbol, say.
func appendContent(buf []byte, s *avro.Schema, content []byte, options avro.EncodeOptions) ([]byte, error) {
	value, parseErr := service.NewMessage(content).AsStructured()
	var err error
	if parseErr == nil {
		options.FromJSON = true
		var encoded []byte
		if encoded, err = s.Append(buf, value, options); err == nil {
			return encoded, nil
		}
	}
	if s.TakesText() {
		options.FromJSON = false
		encoded, bareErr := s.Append(buf, content, options)
		if bareErr == nil {
			return encoded, nil
		}
		err = cmp.Or(err, bareErr)
	}
	return buf, cmp.Or(err, fmt.Errorf("expected JSON for %s, got %.60q", s, content))
}
