package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const maxPendingWrites = 16384

var errOutputClosed = errors.New("the output was closed before delivery was confirmed")

// report takes the outcome of a write: the error of each message that failed, by index.
type report func(failures map[int]error)

type output struct {
	owned      *service.OwnedOutput
	unreported sync.WaitGroup

	mu      sync.Mutex
	pending map[*pendingWrite]struct{}
}

type pendingWrite struct {
	size   int
	report report
}

func newOutput(owned *service.OwnedOutput) (*output, error) {
	return &output{owned: owned, pending: map[*pendingWrite]struct{}{}}, owned.PrimeBuffered(maxPendingWrites)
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

	indexer := batch.Index()
	err := out.owned.WriteBatchNonBlocking(batch, func(_ context.Context, err error) error {
		out.finish(write, failuresOf(err, indexer, write.size))
		return nil
	})
	if err != nil {
		go out.finish(write, allFailed(write.size, fmt.Errorf("more than %d writes are pending: %w", maxPendingWrites, err)))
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

// failuresOf traces an error to the messages that were written. One that cannot be traced fails them all.
func failuresOf(err error, indexer *service.Indexer, size int) map[int]error {
	if err == nil {
		return nil
	}
	var batchErr *service.BatchError
	if !errors.As(err, &batchErr) {
		return allFailed(size, err)
	}
	failures := map[int]error{}
	//nolint:staticcheck // Its successor skips the messages that it cannot trace.
	batchErr.WalkMessages(func(_ int, message *service.Message, cause error) bool {
		if cause != nil {
			failures[indexer.IndexOf(message)] = cause
		}
		return true
	})
	if _, untraced := failures[-1]; untraced || len(failures) == 0 {
		return allFailed(size, err)
	}
	return failures
}

func allFailed(size int, err error) map[int]error {
	failures := make(map[int]error, size)
	for i := range size {
		failures[i] = err
	}
	return failures
}

func (out *output) connectionError() error {
	return connectionError(unwrap(out.owned))
}

func (out *output) ready() error {
	return out.connectionError()
}

// close first waits for pending writes: once told to close, an output that batches abandons its last batch.
func (out *output) close(ctx context.Context, grace time.Duration) error {
	drained := make(chan struct{})
	go func() {
		out.unreported.Wait()
		close(drained)
	}()
	patience := minGrace
	select {
	case <-drained:
		if out.connectionError() == nil { // One that is still connecting never closes gently.
			patience = closeTimeout / 2
		}
	case <-time.After(grace):
	}
	err := stop(ctx, unwrap(out.owned), out.owned.Close, patience)

	out.mu.Lock()
	abandoned := out.pending
	out.pending = nil
	out.mu.Unlock()
	for write := range abandoned {
		write.report(allFailed(write.size, errOutputClosed))
	}
	return err
}
