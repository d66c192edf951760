package worker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/rp-connect-python/rp-connect-python/internal/cpython"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/live"
	"github.com/rp-connect-python/rp-connect-python/python"
)

func init() {
	cpython.HostFunction = func(caller cpython.Caller, request []byte) []byte { return answer(nil, &caller, request) }
	live.Python = mainInterpreter{}
}

// bootstrapFrame is the argument of the runtime's start function.
func bootstrapFrame(mode Mode, interpreterNumber int) []byte {
	settings := map[string]any{"mode": string(mode), "interpreter": interpreterNumber, "installed": python.Installed()}
	return frame.Encode(frame.Tuple{python.Sources(), settings})
}

func program(mode Mode, interpreterNumber int) cpython.Program {
	return cpython.Program{Source: python.Bootstrap, Argument: bootstrapFrame(mode, interpreterNumber)}
}

// subInterpreter is kept for later workers, since one that is ended leaks megabytes and may crash.
type subInterpreter struct {
	*cpython.Interpreter
	number int
	mode   Mode
	owner  string // Its last worker.
	inUse  bool
}

// suitability ranks an idle interpreter for a worker, which must not have it if the rank is 0. One that has imported a
// package that no other can is kept for a worker that is likely to need it.
func (s *subInterpreter) suitability(owner, code string) int {
	hasPackage, hasNamedPackage := false, false
	for name, number := range claims.Range {
		if number == int64(s.number) {
			hasPackage, hasNamedPackage = true, hasNamedPackage || strings.Contains(code, name.(string))
		}
	}
	switch {
	case hasNamedPackage:
		return 3
	case s.owner == owner:
		return 2
	case hasPackage:
		return 0
	default:
		return 1
	}
}

var subInterpreters struct {
	sync.Mutex
	all []*subInterpreter
}

// checkMode returns why a Python cannot run a mode, or nil.
func checkMode(found *cpython.Python, mode Mode) error {
	if mode == Isolated && found.Minor < 12 {
		return fmt.Errorf("`mode: isolated` needs Python 3.12 or later, and %s is %s: set `exe`, or use `mode: process`",
			found.Executable, found.Version)
	}
	return nil
}

func startRuntime(found *cpython.Python) (*cpython.Runtime, error) {
	return cpython.Start(found, func() cpython.Program { return program(Global, 0) })
}

func takeSubInterpreter(runtime *cpython.Runtime, config *Config, index int) (*subInterpreter, error) {
	mode, owner := config.Mode, fmt.Sprint(config.Name, " ", index)
	code := fmt.Sprint(config.Spec["init"], config.Spec["connect"], config.Spec["script"])
	pool := &subInterpreters
	pool.Lock()
	defer pool.Unlock()
	var chosen *subInterpreter
	best := 0
	for _, each := range pool.all {
		if rank := each.suitability(owner, code); !each.inUse && each.mode == mode && rank > best {
			chosen, best = each, rank
		}
	}
	if chosen == nil {
		if _, err := decodeReply(runtime.Call(request("prepare", 0))); err != nil {
			return nil, err
		}
		number := len(pool.all) + 1
		interpreter, err := runtime.NewInterpreter(mode == Isolated, program(mode, number))
		if err != nil {
			return nil, err
		}
		chosen = &subInterpreter{Interpreter: interpreter, number: number, mode: mode}
		pool.all = append(pool.all, chosen)
	}
	chosen.owner, chosen.inUse = owner, true
	return chosen, nil
}

func (s *subInterpreter) giveBack() {
	subInterpreters.Lock()
	defer subInterpreters.Unlock()
	s.inUse = false
}

// Finish runs `atexit` functions and closes open files in every interpreter. Call it as the process ends.
func Finish(ctx context.Context) {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		runtime := cpython.Running()
		if runtime == nil {
			return
		}
		subInterpreters.Lock()
		all := slices.Clone(subInterpreters.all)
		subInterpreters.Unlock()
		var running sync.WaitGroup
		for _, each := range all {
			if thread, err := startThread(each.Interpreter); err == nil {
				running.Go(func() { _, _ = thread.run(ctx, request("finish", 0), new(spinner)) })
			}
		}
		_, _ = runtime.Call(request("finish", 0))
		running.Wait()
	}()
	select {
	case <-finished:
	case <-ctx.Done():
	}
}

// mainInterpreter holds the live objects.
type mainInterpreter struct{}

func (mainInterpreter) Render(handle int64) (content []byte, fault string, err error) {
	result, err := decodeReply(cpython.Running().Call(request("render", 0, handle)))
	parts, _ := result.(frame.Tuple)
	return frame.Item[[]byte](parts, 0), frame.Item[string](parts, 1), err
}

func (mainInterpreter) Release(handles []any) {
	_, _ = cpython.Running().Call(request("release", 0, handles))
}
