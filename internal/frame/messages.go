package frame

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/live"
	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// Needs says what Python code can read of a message. Nothing else is sent.
type Needs struct {
	Value    bool     // A structured message is sent as its value.
	Content  bool     // With Value, a structured message's bytes are sent too.
	Metadata bool     // Metadata is sent: all of it, unless Keys lists some.
	Keys     []string // The only metadata keys that the code can read.
	Errors   bool
	Live     bool // The reader is the interpreter that holds live objects.
}

// Batch writes messages as three values: items, metadata and errors.
//
// An item is the content as bytes, or for a structured message (value,) or (value, content). Metadata is a list
// of dicts, and errors a list of str or None; each is None when it is not needed, as errors is when there are none.
func (w *Writer) Batch(batch service.MessageBatch, needs Needs) {
	w.Begin()
	for _, message := range batch {
		w.item(message, needs)
	}
	w.EndList()

	if needs.Metadata {
		w.Begin()
		for _, message := range batch {
			w.metadata(message, needs.Keys)
		}
		w.EndList()
	} else {
		w.Value(nil)
	}

	if needs.Errors {
		w.Value(errorTexts(batch))
	} else {
		w.Value(nil)
	}
}

func (w *Writer) item(message *service.Message, needs Needs) {
	if !needs.Value && !needs.Content {
		w.Bytes(nil)
		return
	}
	if needs.Value && needs.Live && w.liveItem(message) {
		return
	}
	if needs.Value && message.HasStructured() {
		// A message with both forms is sent as bytes, which keep the order of keys, unless that loses types.
		plain, _ := message.AsStructured()
		if value, typed := logical.ViewOf(message).Typed(logical.Content, plain); typed || !message.HasBytes() || HasTypes(value) {
			w.structured(message, value, needs)
			return
		}
	} else if view := logical.ViewOf(message); view != nil && needs.Value {
		// A decoder may know that the content is a value itself, and no JSON: an Avro string, say.
		content, _ := message.AsBytes()
		if text, typed := view.Typed(logical.Content, content); typed {
			w.Value(Tuple{text, content})
			return
		}
	}
	w.content(message)
}

func (w *Writer) structured(message *service.Message, value any, needs Needs) {
	w.wroteLongInteger = false
	w.Begin()
	object, _ := value.(map[string]any)
	if keys := logical.OrderedKeys(message, object); len(keys) > 0 {
		w.dictInOrder(object, keys)
	} else {
		w.Value(value)
	}
	if needs.Content {
		w.content(message)
	}
	if w.EndTuple(); w.wroteLongInteger { // As bytes, Python's parser refuses this message and no other.
		w.buf = append(w.buf, opPop)
		w.content(message)
	}
}

func (w *Writer) liveItem(message *service.Message) bool {
	switch object := live.Of(message).(type) {
	case *live.Object:
		w.global(memoPrefix + "rp_connect._runtime.frames\nlive_object\n")
		w.Int(object.Handle)
		w.buf = append(w.buf, opTuple1, opReduce, opTuple1)
	case live.Bytes:
		w.Value(Tuple{[]byte(object), []byte(object)})
	default:
		return false
	}
	return true
}

func (w *Writer) content(message *service.Message) {
	content, _ := message.AsBytes() // It never fails.
	w.Bytes(content)
}

func (w *Writer) metadata(message *service.Message, keys []string) {
	view := logical.ViewOf(message)
	w.Begin()
	if keys == nil {
		_ = message.MetaWalkMut(func(key string, value any) error {
			value, _ = view.Typed(key, value)
			w.entry(key, value)
			return nil
		})
	}
	for _, key := range keys {
		if value, found := message.MetaGetMut(key); found {
			value, _ = view.Typed(key, value)
			w.entry(key, value)
		}
	}
	w.buf = append(w.buf, opDict)
}

func errorTexts(batch service.MessageBatch) any {
	var texts []any
	for i, message := range batch {
		if err := message.GetError(); err != nil {
			if texts == nil {
				texts = make([]any, len(batch))
			}
			texts[i] = err.Error()
		}
	}
	if texts == nil {
		return nil
	}
	return texts
}

// null is a metadata value that is to be null, such as a null Kafka header.
type null struct{}

// Apply changes a message as Python described it. A description is a content, or (content, metadata[, error]).
// A content is bytes, (value,) for a structured value, or True for no change. A key set to None is removed.
func Apply(message *service.Message, description any) error {
	switch d := description.(type) {
	case []byte:
		message.SetBytes(d)
	case bool:
	case Tuple:
		if len(d) == 1 {
			if content, ok := d[0].(live.Bytes); ok {
				content.SetOn(message)
			} else {
				message.SetStructuredMut(d[0])
			}
			return nil
		}
		for key, value := range Item[map[string]any](d, 1) {
			switch value.(type) {
			case nil:
				message.MetaDelete(key)
			case null:
				message.MetaSetMut(key, nil)
			default:
				message.MetaSetMut(key, value)
			}
		}
		if text := Item[string](d, 2); text != "" {
			message.SetError(errors.New(text))
		}
		return Apply(message, Item[any](d, 0))
	default:
		return fmt.Errorf("bad frame from Python: wanted a message, got %T", description)
	}
	return nil
}

// NewBatch makes a message of each description; see Apply.
func NewBatch(descriptions []any) (service.MessageBatch, error) {
	batch := make(service.MessageBatch, len(descriptions))
	for i, description := range descriptions {
		batch[i] = service.NewMessage(nil)
		if err := Apply(batch[i], description); err != nil {
			return nil, err
		}
	}
	return batch, nil
}
