package files

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	unitLine = "line"
	unitItem = "item" // For sources that are not split into lines.
)

// A position is a place within one source.
type position struct {
	unit   string
	number int // From 1.
}

func (p position) String() string { return fmt.Sprintf("%s %d", p.unit, p.number) }

// positionError is a fault at a known place in a source.
type positionError struct {
	position
	cause error
}

func (e positionError) Error() string { return fmt.Sprintf("%v: %v", e.position, e.cause) }
func (e positionError) Unwrap() error { return e.cause }

// origin is a message's context, which says where the message was read. It takes one allocation, where
// context.WithValue takes two, and unlike metadata it is never sent on to Python or to a broker.
type origin struct {
	context.Context
	path string // Empty for standard input.
	position
}

type originKey struct{}

func (o *origin) Value(key any) any {
	if key == (originKey{}) {
		return o
	}
	return o.Context.Value(key)
}

func withOrigin(message *service.Message, path string, at position) *service.Message {
	return message.WithContext(&origin{message.Context(), path, at})
}

func originOf(message *service.Message) *origin {
	found, _ := message.Context().Value(originKey{}).(*origin)
	return found
}

// placeOf implements delivery.Rules.Place.
func placeOf(message *service.Message) string {
	from := originOf(message)
	if from == nil {
		return ""
	}
	return fmt.Sprintf("%s, %v", sourceName(from.path), from.position)
}

func sourceName(path string) string { return cmp.Or(path, "standard input") }
