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

// heirOf identifies the input that replaces this one. In streams mode an id may be used again for other work, so there
// the source must be the same too.
func heirOf(s *component.Settings) string {
	identity := []any{s.Path}
	if s.Stream != "" {
		identity = append(identity, s.Stream, s.Script, s.Function, s.Name, s.Args, s.Serializer)
	}
	key, _ := yaml.Marshal(identity) // JSON lacks some of what `args` can hold.
	return string(key)
}

// keepLeftovers holds messages for claimLeftovers, and calls lost if that never comes.
func keepLeftovers(settings *component.Settings, messages []any, lost func()) {
	heir, kept := heirOf(settings), &leftovers{messages: append(claimLeftovers(settings), messages...)}
	kept.part = lifecycle.Register(nil, func(context.Context) {
		if leftoversByHeir.CompareAndDelete(heir, kept) {
			lost()
		}
	})
	leftoversByHeir.Store(heir, kept)
	if settings.Stream != "" {
		time.AfterFunc(updateTime, kept.part.Close)
	}
}

func claimLeftovers(settings *component.Settings) []any {
	found, ok := leftoversByHeir.LoadAndDelete(heirOf(settings))
	if !ok {
		return nil
	}
	kept := found.(*leftovers)
	kept.part.Close()
	messages := kept.messages
	kept.messages = nil // The timer still refers to it.
	return messages
}
