package input

import (
	"context"
	"sync"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/rp-connect-python/rp-connect-python/internal/component"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

// updateTime is how long a stream may be gone before it counts as deleted: the engine updates one by deleting it.
const updateTime = 30 * time.Second

// leftovers are messages that a source gave and that its stream could not deliver before it was reloaded. A source
// without `ack` may have no other copy, so the input that takes its place delivers them.
type leftovers struct {
	messages []any
	part     *lifecycle.Part
}

var leftoversByHeir sync.Map

// heirOf identifies the input that replaces this one. Where its place does not tell, the source must be the same too: a
// stream's id may be used again for other work, and the inputs of a `sequence` all have one path.
func heirOf(s *component.Settings) string {
	identity := []any{s.Place.Path}
	switch {
	case s.Place.Section() == "input_resources" && s.Place.Label != "":
		identity = append(identity, s.Place.Label)
	case s.Place.Stream != "" || !s.Place.LastsAsLongAsStream():
		identity = append(identity, s.Place.Stream, s.Script, s.Function, s.Name, s.Args, s.Serializer)
	}
	key, _ := yaml.Marshal(identity) // JSON lacks some of what `args` can hold.
	return string(key)
}

// keepLeftovers holds messages for claimLeftovers, and calls lost if that never comes.
func keepLeftovers(heir string, expire bool, messages []any, lost func()) {
	kept := &leftovers{messages: append(claimLeftovers(heir), messages...)}
	kept.part = lifecycle.Register(func(context.Context) {
		if leftoversByHeir.CompareAndDelete(heir, kept) {
			lost()
		}
	})
	leftoversByHeir.Store(heir, kept)
	if expire {
		time.AfterFunc(updateTime, kept.part.Close)
	}
}

func claimLeftovers(heir string) []any {
	found, ok := leftoversByHeir.LoadAndDelete(heir)
	if !ok {
		return nil
	}
	kept := found.(*leftovers)
	kept.part.Close()
	messages := kept.messages
	kept.messages = nil // The timer still refers to it.
	return messages
}
