package delivery

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// succession is the one child at a time of a `sequence` or a `read_until`.
type succession struct {
	stream *stream
	log    *service.Logger

	mutex   sync.Mutex
	child   enginefix.Input
	stopped bool
}

// start makes the first child. path leads to its config.
func (s *succession) start(resources *service.Resources, config *service.ParsedConfig, path ...string) error {
	s.stream, s.log = streamOf(resources), resources.Logger()
	owned, err := config.FieldInput(path...)
	if err == nil {
		s.child = enginefix.InputOf(owned)
	}
	return err
}

// advance makes the next child, and reports false if there is to be none. One that cannot be made fails the stream.
func (s *succession) advance(ctx context.Context, config *service.ParsedConfig, path ...string) bool {
	if s.isStopped() || ctx.Err() != nil || s.stream.isAbandoned() || slices.ContainsFunc(s.Connections(), hasReadError) {
		return false
	}
	owned, err := config.FieldInput(path...)
	if err != nil {
		if !s.isStopped() { // A signal interrupts the making of a component.
			s.stream.failWith(s.log, err)
		}
		return false
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.child = enginefix.InputOf(owned); s.stopped {
		s.child.Stop()
	}
	return true
}

func (s *succession) isStopped() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.stopped
}

func (s *succession) current() enginefix.Input {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.child
}

func (s *succession) Stop() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stopped = true
	s.child.Stop()
}

func (s *succession) Connections() []*enginefix.Connection { return s.current().Connections() }

// sequence is the `sequence` input, unless it has a `sharded_join`. The engine's stops reading its child as soon as it is
// told to stop, and so loses what that holds.
type sequence struct {
	succession
	later []*service.ParsedConfig
}

func newSequence(config *service.ParsedConfig, resources *service.Resources) (enginefix.Input, error) {
	inputs, err := config.FieldAnyList("inputs")
	if err != nil {
		return nil, err
	}
	if len(inputs) == 0 {
		return nil, errNoInputs
	}
	s := &sequence{later: inputs[1:]}
	return s, s.start(resources, inputs[0])
}

func (s *sequence) Run(ctx context.Context, send enginefix.Send) {
	s.current().Run(ctx, send)
	for _, next := range s.later {
		if !s.advance(ctx, next) {
			return
		}
		s.current().Run(ctx, send)
	}
}

var errNoInputs = errors.New("at least one input is needed")

// A read error stops a stream, and with it any succession. A resource belongs to no stream, so there the error is shown in
// the input's connection, which passes up through whatever inputs stand between.

func hasReadError(connection *enginefix.Connection) bool {
	_, isFatal := errors.AsType[fatalError](connection.Err)
	return isFatal
}

func reportingReadError(s *source) enginefix.Input {
	if s.reader == nil || s.place.InStream() || !s.place.IsInside("sequence", "read_until") {
		return s
	}
	watched := &watchedInput{BatchInput: s.reader.input}
	s.reader.input = watched
	return failingSource{s, watched}
}

type watchedInput struct {
	service.BatchInput
	failure atomic.Pointer[fatalError]
}

func (in *watchedInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	batch, ack, err := in.BatchInput.ReadBatch(ctx)
	if fatal, isFatal := errors.AsType[fatalError](err); isFatal {
		in.failure.Store(&fatal)
	}
	return batch, ack, err
}

type failingSource struct {
	*source
	watched *watchedInput
}

func (s failingSource) Connections() []*enginefix.Connection {
	if failure := s.watched.failure.Load(); failure != nil {
		return []*enginefix.Connection{{Label: s.place.Label, Path: s.place.Path, Err: *failure}}
	}
	return s.source.Connections()
}
