package delivery

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// maxRestartDelay keeps an input that ends at once from being restarted in a busy loop.
const maxRestartDelay = 100 * time.Millisecond

// readUntil is the `read_until` input. The engine's closes its child by force after the last message, so that an earlier
// one is neither replayed nor acknowledged. This one goes on passing replays until the child has delivered them.
type readUntil struct {
	succession
	config      *service.ParsedConfig
	check       *bloblang.Executor // Nil if there is none.
	idleTimeout time.Duration      // 0 if there is none.
	restarts    bool

	passing sync.Mutex // Held while a batch is passed on, so that none follows the last.
	idle    *time.Timer
	last    *origin
}

func newReadUntil(config *service.ParsedConfig, resources *service.Resources) (_ enginefix.Input, err error) {
	r := &readUntil{config: config}
	if text, _ := config.FieldString("check"); text != "" {
		if r.check, err = config.FieldBloblang("check"); err != nil {
			return nil, err
		}
	}
	if text, _ := config.FieldString("idle_timeout"); text != "" {
		if r.idleTimeout, err = config.FieldDuration("idle_timeout"); err != nil {
			return nil, err
		}
	} else if r.check == nil {
		return nil, errors.New("give `check`, `idle_timeout` or both")
	}
	if r.restarts, err = config.FieldBool("restart_input"); err != nil {
		return nil, err
	}
	return r, r.start(resources, config, "input")
}

func (r *readUntil) Run(ctx context.Context, send enginefix.Send) {
	if r.idleTimeout > 0 && r.stream.awaitStart(ctx) == nil {
		r.idle = time.AfterFunc(r.idleTimeout, func() {
			r.log.Info("No message has come for `idle_timeout`, so the input ends")
			r.Stop()
		})
		defer r.idle.Stop()
	}
	for delay := time.Millisecond; ; delay = min(2*delay, maxRestartDelay) {
		r.current().Run(ctx, func(ctx context.Context, t enginefix.Transaction) { r.pass(ctx, t, send) })
		if !r.restarts {
			return
		}
		if time.Sleep(delay); !r.advance(ctx, r.config, "input") {
			return
		}
	}
}

func (r *readUntil) pass(ctx context.Context, t enginefix.Transaction, send enginefix.Send) {
	r.passing.Lock()
	defer r.passing.Unlock()
	if r.idle != nil && r.idle.Stop() {
		defer r.idle.Reset(r.idleTimeout)
	}
	origins := originsOf(t.Messages[0])
	switch {
	case slices.ContainsFunc(t.Messages, isReplay):
	case r.last != nil:
		for _, message := range t.Messages {
			withhold(nearest(message, feedsPipeline))
		}
		t.Ack(nil)
		return
	case r.isLast(t.Messages):
		r.last = origins[0]
		r.Stop()
	}
	if origins[0] == r.last {
		t.Messages[0].MetaSetMut("benthos_read_until", "final")
	}
	send(ctx, t)
}

func (r *readUntil) isLast(batch service.MessageBatch) bool {
	if r.check == nil {
		return false
	}
	passes, err := check(batch.BloblangExecutor(r.check), 0)
	if err != nil {
		r.log.Errorf("The check failed: %v", err)
	}
	return passes
}
