package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

const (
	// minGrace lets outcomes that were just given reach a component before it is stopped by force.
	minGrace = 50 * time.Millisecond
	// closeTimeout bounds what a component does after its grace: a last commit, or a script's `close`.
	closeTimeout = 10 * time.Second
)

type component interface {
	// ready returns nil once the first connection is made.
	ready() error
	connectionError() error
	// close lets work in flight go on for up to grace, and returns by the end of ctx.
	close(ctx context.Context, grace time.Duration) error
}

// opened is a component with the resources that only it uses.
type opened struct {
	component
	needs         frame.Needs
	stopResources func(context.Context) error
}

func (s *server) open(id uint32, request string) {
	var opts options
	if err := json.Unmarshal([]byte(request), &opts); err != nil {
		s.fail(id, failedConfig, err)
		return
	}
	started, err := s.start(&opts)
	if err != nil {
		s.fail(id, failedConfig, errors.New("bad config: "+holderPath.ReplaceAllString(err.Error(), "")))
		return
	}
	if opts.ConnectTimeout > 0 {
		err = awaitConnection(s.ctx, seconds(opts.ConnectTimeout), started.ready)
	}
	var handle int64
	if err == nil {
		handle, err = s.add(started)
	}
	if err != nil {
		s.fail(id, failedConnect, fmt.Errorf("the %s %w", opts.Kind, err))
		_ = s.closeAll([]*opened{started}, 0) // The failure to connect is the news.
		return
	}
	s.finish(id, handle, nil)
}

func (s *server) start(opts *options) (*opened, error) {
	handler := logHandler{send: s.log, readFailures: newReadFailures(opts)}
	if opts.Debug {
		handler.level = slog.LevelDebug
	}
	conf, stopResources, err := build(opts, slog.New(handler))
	if err != nil {
		return nil, err
	}
	built, err := newComponent(opts.Kind, conf, handler.readFailures)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		return nil, errors.Join(err, stopResources(ctx))
	}
	needs := frame.Needs{Value: true, Errors: true, Metadata: opts.AllMetadata}
	if len(opts.MetadataKeys) > 0 {
		needs.Metadata, needs.Keys = true, opts.MetadataKeys
	}
	return &opened{built, needs, stopResources}, nil
}

func newComponent(kind string, conf *service.ParsedConfig, failures *readFailures) (component, error) {
	switch kind {
	case kindInput:
		owned, err := conf.FieldInput(kind)
		if err != nil {
			return nil, err
		}
		return newInput(enginefix.InputOf(owned), conf.Resources(), failures), nil
	case kindOutput:
		owned, err := conf.FieldOutput(kind)
		if err != nil {
			return nil, err
		}
		return newOutput(enginefix.OutputOf(owned))
	default:
		chain, err := conf.FieldProcessorList(kind)
		if err != nil {
			return nil, err
		}
		return newProcessors(chain), nil
	}
}

func (s *server) add(component *opened) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	s.lastHandle++
	s.components[s.lastHandle] = component
	return s.lastHandle, nil
}

// take removes a component, if it is still there, so that no later request reaches it.
func (s *server) take(handle int64) []*opened {
	s.mu.Lock()
	defer s.mu.Unlock()
	component, found := s.components[handle]
	if !found {
		return nil
	}
	delete(s.components, handle)
	return []*opened{component}
}

func (s *server) takeAll() []*opened {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.components)
	return slices.Collect(maps.Values(s.components))
}

func (s *server) closeAll(components []*opened, grace time.Duration) error {
	grace = max(grace, minGrace)
	ctx, cancel := context.WithTimeout(context.Background(), grace+closeTimeout)
	defer cancel()
	errs := make([]error, len(components))
	var closing sync.WaitGroup
	for i, component := range components {
		closing.Go(func() { errs[i] = errors.Join(component.close(ctx, grace), component.stopResources(ctx)) })
	}
	closing.Wait()
	if err := errors.Join(append(errs, lifecycle.TakeFailures())...); err != nil {
		return fmt.Errorf("a component did not close cleanly: %w", err)
	}
	return nil
}
