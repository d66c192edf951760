package lifecycle

import (
	"context"
	"runtime"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

var start struct {
	done    chan struct{} // Nil without a main that runs the engine's CLI.
	streams *service.RunningStreamSummary
}

var startContext, abandonStarts = context.WithCancel(context.Background())

// StartContext is for a component's start, and ends on a signal. The engine stops no stream while it is making one, so
// a blocked `init` would keep every other component from closing.
func StartContext() context.Context { return startContext }

// Starting has AwaitStream wait for Started. Call it before any component is made.
func Starting() { start.done = make(chan struct{}) }

// Started records that the first streams are running.
func Started(streams *service.RunningStreamSummary) {
	start.streams = streams
	close(start.done)
}

// AwaitStream waits until the stream of the input at a path is whole, and reports false if it never will be.
//
// The engine runs an input as soon as it is made. If a later component then fails to start, it forgets the input
// without closing it, and whatever that had read would be lost.
func AwaitStream(ctx context.Context, path []string) bool {
	if start.done == nil {
		return true
	}
	statuses := make(chan []service.ConnectionStatus, 1)
	go func() {
		<-start.done
		statuses <- start.streams.ConnectionStatuses() // It waits for a stream that is being made.
	}()
	select {
	case <-ctx.Done():
		return false
	case running := <-statuses:
		// Streams have equal paths, but each component's status holds that component's own slice.
		isOurs := func(status service.ConnectionStatus) bool {
			return len(status.Path()) > 0 && &status.Path()[0] == &path[0]
		}
		if !isListed(path) || slices.ContainsFunc(running, isOurs) {
			return true
		}
		runtime.GC() // Which closes the processors that were forgotten with it.
		return false
	}
}
