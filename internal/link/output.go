package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

const maxPendingWrites = 16384

var errOutputClosed = errors.New("the output was closed before delivery was confirmed")

// report takes the outcome of a write: the error of each message that failed, by index.
type report func(failures map[int]error)

type output struct {
	engine     enginefix.Output
	abandon    context.CancelFunc
	queue      chan enginefix.Transaction
	closed     chan struct{}
	unreported sync.WaitGroup

	mu      sync.Mutex
	pending map[*pendingWrite]struct{}
}

type pendingWrite struct {
	size   int
	report report
}

func newOutput(engine enginefix.Output) (*output, error) {
	ctx, abandon := context.WithCancel(context.Background())
	out := &output{
		engine: engine, abandon: abandon, queue: make(chan enginefix.Transaction, maxPendingWrites),
		closed: make(chan struct{}), pending: map[*pendingWrite]struct{}{},
	}
	if err := engine.Open(ctx); err != nil {
		abandon()
		return nil, err
	}
	go func() {
		defer close(out.closed)
		defer engine.Close()
		for {
			select {
			case t := <-out.queue:
				engine.Write(ctx, t)
			case <-ctx.Done():
				return
			}
		}
	}()
	return out, nil
}

// write queues a batch behind the earlier ones, and reports its outcome exactly once.
func (out *output) write(batch service.MessageBatch, done report) {
	if len(batch) == 0 {
		go done(nil)
		return
	}
	out.unreported.Add(1)
	write := &pendingWrite{len(batch), func(failures map[int]error) {
		done(failures)
		out.unreported.Done()
	}}
	out.mu.Lock()
	out.pending[write] = struct{}{}
	out.mu.Unlock()

	copies, failuresOf := delivery.Track(batch)
	select {
	case out.queue <- enginefix.Transaction{Messages: copies, Ack: func(err error) { out.finish(write, failuresOf(err)) }}:
	default:
		go out.finish(write, allFailed(write.size, fmt.Errorf("more than %d writes are pending", maxPendingWrites)))
	}
}

func (out *output) finish(write *pendingWrite, failures map[int]error) {
	out.mu.Lock()
	_, pending := out.pending[write]
	delete(out.pending, write)
	out.mu.Unlock()
	if pending {
		write.report(failures)
	}
}

func allFailed(size int, err error) map[int]error {
	failures := make(map[int]error, size)
	for i := range size {
		failures[i] = err
	}
	return failures
}

func (out *output) connectionError() error {
	return connectionError(out.engine.Connections())
}

func (out *output) ready() error {
	return out.connectionError()
}

// close first waits for pending writes, and then fails those that are left.
func (out *output) close(ctx context.Context, grace time.Duration) error {
	drained := make(chan struct{})
	go func() {
		out.unreported.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(grace):
	}
	out.mu.Lock()
	abandoned := out.pending
	out.pending = nil
	out.mu.Unlock()
	out.abandon()
	for write := range abandoned {
		write.report(allFailed(write.size, errOutputClosed))
	}
	return await(ctx, out.closed)
}
