package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

// Host is what the engine offers to a component's Python code. The other half is rp_connect._runtime.host.
type Host struct {
	Resources *service.Resources
	// Emit takes an input's messages, once there is room, and returns how many to gather next.
	Emit func(descriptions []any) (int, error)
	// End says that an input's source has ended, with the text of its failure if it had one.
	End func(failure string)

	metrics recorders
}

var (
	hosts  sync.Map // By worker id.
	claims sync.Map // By package, the number of the one interpreter that may import it.

	noComponent = &Host{}
)

// answer handles a request, (worker id, operation, *arguments), and returns (result, error). A child's socket says
// whose request it is. An embedded caller is known by the worker id.
func answer(host *Host, caller *cpython.Caller, content []byte) []byte {
	decoded, err := frame.Decode(content)
	call, _ := decoded.(frame.Tuple)
	var result any
	if len(call) >= 2 {
		if host == nil {
			host = noComponent
			if found, ok := hosts.Load(frame.Item[int64](call, 0)); ok {
				host = found.(*Host)
			}
		}
		result, err = host.perform(caller, frame.Item[string](call, 1), call[2:])
	}
	if err != nil {
		return frame.Encode(frame.Tuple{nil, err.Error()})
	}
	return frame.Encode(frame.Tuple{result, nil})
}

func (h *Host) perform(caller *cpython.Caller, operation string, arguments frame.Tuple) (any, error) {
	switch {
	case operation == "log":
		h.log(frame.Item[string](arguments, 0), frame.Item[string](arguments, 1))
		return nil, nil
	case operation == "claim":
		first, _ := claims.LoadOrStore(frame.Item[string](arguments, 0), frame.Item[int64](arguments, 1))
		return first == frame.Item[int64](arguments, 1), nil
	case operation == "interrupt" && caller != nil:
		caller.Interrupt(uintptr(frame.Item[int64](arguments, 0)), uintptr(frame.Item[int64](arguments, 1)))
		return nil, nil
	case h.Resources == nil:
		return nil, errClosed
	case operation == "emit":
		return h.Emit(frame.Item[[]any](arguments, 0))
	case operation == "end":
		h.End(frame.Item[string](arguments, 0))
		return nil, nil
	case operation == "measure":
		h.measure(frame.Item[frame.Tuple](arguments, 0), frame.Item[[]any](arguments, 1))
		return nil, nil
	default:
		return h.useCache(operation, arguments)
	}
}

func (h *Host) log(level, text string) {
	if h.Resources == nil {
		fmt.Fprintln(os.Stderr, text)
		return
	}
	switch logger := h.Resources.Logger(); level {
	case "error":
		logger.Errorf("%s", text)
	case "warn":
		logger.Warnf("%s", text)
	case "info":
		logger.Infof("%s", text)
	default:
		logger.Debugf("%s", text)
	}
}

// useCache takes (label, key[, value, seconds to live]).
func (h *Host) useCache(operation string, arguments frame.Tuple) (result any, err error) {
	label, key, value := frame.Item[string](arguments, 0), string(frame.Item[[]byte](arguments, 1)), frame.Item[[]byte](arguments, 2)
	var ttl *time.Duration
	if seconds, ok := frame.Item[any](arguments, 3).(float64); ok {
		ttl = new(time.Duration(seconds * float64(time.Second)))
	}
	if !h.Resources.HasCache(label) {
		return nil, fmt.Errorf("there is no cache resource %q: add one with that label under `cache_resources`", label)
	}
	ctx := context.Background()
	accessErr := h.Resources.AccessCache(ctx, label, func(cache service.Cache) {
		switch operation {
		case "cache_get":
			var stored []byte
			if stored, err = cache.Get(ctx, key); err == nil {
				result = stored
			}
		case "cache_set":
			err = cache.Set(ctx, key, value, ttl)
		case "cache_add":
			err = cache.Add(ctx, key, value, ttl)
			result = err == nil
		case "cache_delete":
			err = cache.Delete(ctx, key)
		default:
			err = fmt.Errorf("unknown operation %q", operation)
		}
	})
	if errors.Is(err, service.ErrKeyNotFound) || errors.Is(err, service.ErrKeyAlreadyExists) ||
		(operation == "cache_delete" && errors.Is(err, os.ErrNotExist)) {
		err = nil
	}
	if err = errors.Join(accessErr, err); err != nil {
		return nil, fmt.Errorf("cache %q: %w", label, err)
	}
	return result, nil
}
