package logical

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Content is the slot of a message's own value. Any other slot is a metadata key.
const Content = ""

// View is the typed twin of a plain value in a message.
//
// Bloblang cannot compare or convert this package's types, and the engine's JSON cannot hold a NaN. So a
// decoder leaves plain text in the message, and attaches the exact value for Python and for encoders.
// The view holds only while the plain value is in place: once a mapping has replaced it, the result stands.
type View struct {
	context.Context
	slot  string
	plain any
	typed func() any
}

type viewKey struct{}

// Attach returns msg with a view of the plain value in a slot. That value must be read-only from now on.
func Attach(msg *service.Message, slot string, plain any, typed func() any) *service.Message {
	return msg.WithContext(&View{msg.Context(), slot, plain, typed})
}

// ViewOf returns a message's views. It is nil if there are none, and can be used all the same.
func ViewOf(msg *service.Message) *View {
	view, _ := msg.Context().Value(viewKey{}).(*View)
	return view
}

// Value implements context.Context, by which a view follows its message's copies.
func (v *View) Value(key any) any {
	if key == (viewKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// Typed returns the typed twin of a slot's current value, and whether there is one. If not, it returns current.
func (v *View) Typed(slot string, current any) (any, bool) {
	for ; v != nil; v, _ = v.Context.Value(viewKey{}).(*View) {
		if v.slot == slot && identical(v.plain, current) {
			return v.typed(), true
		}
	}
	return current, false
}

func identical(a, b any) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	switch {
	case x.Kind() != y.Kind():
		return false
	case x.Kind() == reflect.Map, x.Kind() == reflect.Slice:
		return x.UnsafePointer() == y.UnsafePointer() && x.Len() == y.Len()
	default:
		return a == b
	}
}
