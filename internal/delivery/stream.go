package delivery

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// stream is one run of a stream's components. The resources, which all streams share, have one too.
type stream struct {
	plan plan.Plan
	id   string
	// shared is the stream of the resources, and nil in that one.
	shared *stream
	order  sequencer
	values sync.Map // See GetOrSet.

	// ctx ends when the stream is abandoned.
	ctx     context.Context
	abandon context.CancelFunc
	whole   chan struct{} // Closed once every component is made.
	// These count the calls of its processors and outputs.
	begun, ended atomic.Int64

	// overlaps is true if a partition may have several batches in the pipeline.
	overlaps atomic.Bool

	// Only the stream of the resources uses these.
	hasPartitions  atomic.Bool  // Whether any input's batches have an order to keep, or may be revoked.
	inputResources sync.Map     // Each enginefix.Input, by its label.
	readers        atomic.Int32 // How many `resource` inputs are reading them.

	mutex  sync.Mutex
	input  enginefix.Input
	unused []enginefix.Close // What closes its components, until the stream is whole.

	stopping, failed atomic.Bool
	onStop           func() // Nil unless its buffer must know. The mutex guards it.
	// giving counts its readers that have not run out.
	giving sync.WaitGroup
	// isAwaited is true if a program is draining it, and decides itself when to give up.
	isAwaited atomic.Bool
}

type (
	streamKey    struct{ id string }
	resourcesKey struct{}
)

func newStream(id string, shared *stream) *stream {
	s := &stream{id: id, shared: shared, whole: make(chan struct{})}
	s.ctx, s.abandon = context.WithCancel(context.Background())
	if shared == nil {
		close(s.whole)
	}
	return s
}

func sharedStream(resources *service.Resources) *stream {
	found, ok := resources.GetGeneric(resourcesKey{})
	if !ok {
		found, _ = resources.GetOrSetGeneric(resourcesKey{}, newStream("", nil))
	}
	return found.(*stream)
}

// beginStream is called before a stream's first component is made. The engine has stopped any earlier one with its id.
func beginStream(resources *service.Resources) *stream {
	id := plan.PlaceOf(resources).Stream
	s := newStream(id, sharedStream(resources))
	resources.SetGeneric(streamKey{id}, s)
	return s
}

// streamOf returns the stream of a component that is being made.
func streamOf(resources *service.Resources) *stream {
	if place := plan.PlaceOf(resources); place.InStream() {
		if found, ok := resources.GetGeneric(streamKey{place.Stream}); ok {
			return found.(*stream)
		}
	}
	return sharedStream(resources)
}

// GetOrSet returns the value that the components of this run of a stream share under a key, which is value at the first call.
func GetOrSet(resources *service.Resources, key, value any) any {
	shared, _ := streamOf(resources).values.LoadOrStore(key, value)
	return shared
}

// awaitStart waits until the stream can take messages. The engine runs an input as soon as it is made, and if a later
// component fails to start, whatever the input had read would be lost.
func (s *stream) awaitStart(ctx context.Context) error {
	select {
	case <-s.whole:
		return lifecycle.AwaitStart(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// resources returns the stream of the resources, which may be this one.
func (s *stream) resources() *stream { return cmp.Or(s.shared, s) }

func (s *stream) isWhole() bool {
	select {
	case <-s.whole:
		return true
	default:
		return false
	}
}

func (s *stream) isAbandoned() bool { return s.ctx.Err() != nil }

// isUnread reports whether these are the resources, and no stream reads their inputs.
func (s *stream) isUnread() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.shared == nil && s.input == nil && s.readers.Load() == 0
}

func (s *stream) setInput(input enginefix.Input) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.input = input
}

// stop ends the stream once all that its inputs have read is delivered. It does not wait.
func (s *stream) stop() {
	s.mutex.Lock()
	input, onStop := s.input, s.onStop
	s.mutex.Unlock()
	if onStop != nil {
		go onStop()
	}
	if input != nil { // Or these are the resources, which end with the process.
		s.stopping.Store(true)
		input.Stop()
	}
}

// OnStop has a function called whenever a buffer's stream is told to stop. Its input ends only once all that it gave is
// acknowledged, so a buffer that keeps acknowledgements would never hear of that.
func OnStop(resources *service.Resources, onStop func()) {
	s := streamOf(resources)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.onStop = onStop
}

// fail stops the stream because of a failure, and reports whether that is its first.
func (s *stream) fail() bool {
	isFirst := !s.failed.Swap(true)
	if isFirst {
		s.stop()
	}
	return isFirst
}

// failWith is fail for an input that cannot go on.
func (s *stream) failWith(log *service.Logger, err error) {
	log.Error(err.Error())
	lifecycle.Fail(err.Error())
	s.fail()
}

// beginWork records that a processor or an output has begun a call, so that a batcher does not take the stream for stuck.
func (s *stream) beginWork() { s.begun.Add(1) }

func (s *stream) endWork() { s.ended.Add(1) }

// closeIfDiscarded takes what closes a component of a stream that is being made.
func (s *stream) closeIfDiscarded(closeComponent enginefix.Close) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.isWhole() {
		s.unused = append(s.unused, closeComponent)
	}
}

// start records that every component is made.
func (s *stream) start() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.unused = nil
	close(s.whole)
}

// discard closes the components of a stream that has failed to start, which the engine would forget.
func (s *stream) discard() {
	s.abandon()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, closeComponent := range s.unused {
		go func() { _ = closeComponent(context.Background()) }()
	}
	if s.unused = nil; s.input != nil {
		go s.input.Run(s.ctx, refuseAll)
	}
}

func refuseAll(_ context.Context, t enginefix.Transaction) { t.Ack(context.Canceled) }

// within returns a context that also ends when the stream is abandoned.
func (s *stream) within(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(s.ctx, cancel)
	return ctx
}
