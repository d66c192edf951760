package delivery

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// A blank line is a message like any other, until something fails on it. It holds no data, so it is then dropped.

func isBlank(message *service.Message) bool {
	if message.HasStructured() {
		return false
	}
	content, _ := message.AsBytes()
	return len(content) == 0 || content[0] <= ' ' && len(bytes.TrimSpace(content)) == 0
}

// WasBlankLine reports whether a message was read as a blank line of a file or the like.
func WasBlankLine(message *service.Message) bool {
	origins := originsOf(message)
	if len(origins) != 1 {
		return false
	}
	root := firstRoot(origins[0])
	return root.source() != nil && root.source().rules.ReadsLines && isBlank(root.message)
}

func isBlankLine(message *service.Message) bool { return isBlank(message) && WasBlankLine(message) }

// WithoutBlankLines is for a component that takes each message for JSON. It returns the same batch if that has none.
func WithoutBlankLines(batch service.MessageBatch) service.MessageBatch {
	if !slices.ContainsFunc(batch, isBlankLine) {
		return batch
	}
	return slices.DeleteFunc(slices.Clone(batch), isBlankLine)
}

// noteFormat records whether a source reads JSON Lines, by its first line that is not blank.
func (s *source) noteFormat(batch service.MessageBatch) {
	if !s.rules.ReadsLines || s.readsJSON.Load() != nil {
		return
	}
	if i := slices.IndexFunc(batch, func(message *service.Message) bool { return !isBlank(message) }); i >= 0 {
		content, _ := batch[i].AsBytes()
		s.readsJSON.Store(new(json.Valid(content)))
	}
}

// isBlankAmongJSON reports whether an origin is a blank line in a source of which no line is known to be plain text.
func isBlankAmongJSON(o *origin) bool {
	if !isBlankLine(copiesOf(o.origins)[0]) {
		return false
	}
	readsJSON := firstRoot(o).source().readsJSON.Load()
	return readsJSON == nil || *readsJSON
}
