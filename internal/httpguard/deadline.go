package httpguard

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

const (
	// answerTime is the least that the engine gets to answer once it has abandoned a stream.
	answerTime   = 2 * time.Second
	stillWaiting = "Error: this waits for a stream that is still starting, and will be done once that has started\n"
)

// stoppingInTime has the engine abandon a stream that does not stop. It would wait for as long as the caller does, and
// abandon a healthy stream's messages if the caller hung up. The engine's own `?timeout=` takes the place of this.
func stoppingInTime(next http.Handler) http.Handler {
	limited := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := newStopContext(context.WithoutCancel(r.Context()), lifecycle.Timeout())
		defer ctx.release()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("timeout"):
			next.ServeHTTP(w, r)
		case r.Method == http.MethodDelete: // The engine stops no stream while it makes one, and an `init` may block.
			timeout := lifecycle.Timeout()
			http.TimeoutHandler(limited, max(timeout, timeout-timeout/8+answerTime), stillWaiting).ServeHTTP(w, r)
		default:
			limited.ServeHTTP(w, r)
		}
	})
}

// stopContext counts its time from its first use, so that a stream which waited its turn still gets to drain. It ends an
// eighth before the deadline that it states: the engine drains for three quarters of that, and the answer must be in time.
type stopContext struct {
	context.Context
	timeout time.Duration
	started func() (context.Context, context.CancelFunc)
}

func newStopContext(parent context.Context, timeout time.Duration) stopContext {
	return stopContext{parent, timeout, sync.OnceValues(func() (context.Context, context.CancelFunc) {
		return context.WithTimeout(parent, timeout-timeout/8)
	})}
}

func (c stopContext) running() context.Context {
	ctx, _ := c.started()
	return ctx
}

func (c stopContext) release() {
	_, cancel := c.started()
	cancel()
}

func (c stopContext) Deadline() (time.Time, bool) {
	end, _ := c.running().Deadline()
	return end.Add(c.timeout / 8), true
}

func (c stopContext) Done() <-chan struct{} { return c.running().Done() }

func (c stopContext) Err() error { return c.running().Err() }
