package component

import (
	"context"
	"runtime"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// Runner is the workers of a processor or an output, over the engine's ways of closing.
//
// Each pipeline thread closes every processor as it ends, while another thread may still have a batch. So Close waits
// for the batches in hand, and a batch that comes later still opens the workers again. Its own thread then closes them.
type Runner struct {
	worker.Facts
	config *worker.Config
	mutex  sync.RWMutex
	open   *openPool
}

type openPool struct {
	*worker.Pool
	part    *lifecycle.Part
	cleanup runtime.Cleanup
}

// NewRunner starts the workers, so that a fault in the code stops the start.
func NewRunner(config *worker.Config) (*Runner, error) {
	r := &Runner{config: config}
	if err := r.ensureOpen(lifecycle.StartContext()); err != nil {
		return nil, err
	}
	r.Facts = r.open.Facts
	return r, nil
}

func (r *Runner) ensureOpen(ctx context.Context) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.open != nil {
		return nil
	}
	config := r.config
	pool, err := worker.Open(ctx, config)
	if err != nil {
		return err
	}
	part := lifecycle.Register(func(ctx context.Context) { RecordFailure(config, pool.Close(ctx)) })
	// When a stream fails to start, the engine drops the components that it had made, without closing them.
	r.open = &openPool{pool, part, runtime.AddCleanup(r, func(part *lifecycle.Part) { go part.Close() }, part)}
	return nil
}

// RecordFailure logs an error, if there is one, and has `run` exit non-zero.
func RecordFailure(config *worker.Config, err error) {
	if err != nil {
		config.Host.Resources.Logger().Errorf("%v", err)
		lifecycle.Fail(config.Name + ": " + err.Error())
	}
}

// IsAsync reports whether the code awaits. Call it before Close.
func (r *Runner) IsAsync() bool { return r.open.IsAsync() }

// Run is worker.Pool.Run.
func (r *Runner) Run(ctx context.Context, batch service.MessageBatch) (worker.Result, error) {
	for r.mutex.RLock(); r.open == nil; r.mutex.RLock() {
		r.mutex.RUnlock()
		if err := ctx.Err(); err != nil {
			return worker.Result{}, err
		}
		if err := r.ensureOpen(context.Background()); err != nil {
			return worker.Result{}, err
		}
	}
	defer r.mutex.RUnlock()
	return r.open.Run(ctx, batch)
}

// tryHold returns the pool if it is open and not closing. It then stays so until letGo.
func (r *Runner) tryHold() *worker.Pool {
	if !r.mutex.TryRLock() {
		return nil
	}
	if r.open == nil {
		r.letGo()
		return nil
	}
	return r.open.Pool
}

func (r *Runner) letGo() { r.mutex.RUnlock() }

// Close runs the user's `close`. It returns nil, since an error would make the engine skip later processors' Close.
func (r *Runner) Close(context.Context) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.open != nil {
		r.open.cleanup.Stop()
		r.open.part.Close()
		r.open = nil
	}
	return nil
}
