package component

import (
	"context"
	"strconv"
	"sync/atomic"
	"weak"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// Step is a processor's Runner, which knows the `python` processor straight after it in `pipeline.processors`.
//
// In batches of one, a quick script takes less time than the trip to Python does. So a step runs the quick steps that
// follow it in the same trip. Each still applies its own outcome in its turn, so that errors and counts stay its own.
type Step struct {
	*Runner
	position int
	next     atomic.Pointer[Step]
}

// newestStepKey finds a stream's latest step to be made. The pointer is weak, since the steps of a stream that fails
// to start are closed only by being collected.
type newestStepKey struct{ stream string }

// NewStep relies on the engine making a pipeline's processors in order.
func NewStep(runner *Runner, settings *Settings, resources *service.Resources) *Step {
	s := &Step{Runner: runner}
	if path := settings.Path; len(path) == 3 && path[0] == "pipeline" {
		s.position, _ = strconv.Atoi(path[2])
		key := newestStepKey{settings.Stream}
		stored, _ := resources.GetGeneric(key)
		newest, _ := stored.(weak.Pointer[Step])
		if before := newest.Value(); before != nil && before.position == s.position-1 && before.isOpen() {
			before.next.Store(s)
		}
		resources.SetGeneric(key, weak.Make(s))
	}
	return s
}

// Run is Runner.Run. If later steps ran too, their outcomes must be attached to the one message that results.
func (s *Step) Run(ctx context.Context, batch service.MessageBatch) (worker.Result, *Ahead, error) {
	if len(batch) == 1 && s.position > 0 {
		if ahead, _ := batch[0].Context().Value(aheadKey{}).(*Ahead); ahead != nil && ahead.isFor(s) {
			return ahead.take(), nil, nil
		}
	}
	if len(batch) == 1 && s.next.Load() != nil {
		if outcomes, err := s.runChain(ctx, batch); len(outcomes) > 1 {
			return worker.Result{Outcomes: outcomes[:1]}, &Ahead{step: s.next.Load(), outcomes: outcomes[1:]}, nil
		} else if outcomes != nil || err != nil {
			return worker.Result{Outcomes: outcomes}, nil, err
		}
	}
	result, err := s.Runner.Run(ctx, batch)
	return result, nil, err
}

// runChain returns nothing if no step can follow this one.
func (s *Step) runChain(ctx context.Context, batch service.MessageBatch) ([]any, error) {
	pools := make([]*worker.Pool, 0, 8)
	for step := s; step != nil; step = step.next.Load() {
		pool := step.tryHold()
		if pool == nil {
			break
		}
		if step == s && !pool.CanLead(batch[0]) || step != s && !pool.CanFollow(pools[0]) {
			step.letGo()
			break
		}
		pools = append(pools, pool)
	}
	defer func() {
		for step, held := s, len(pools); held > 0; step, held = step.next.Load(), held-1 {
			step.letGo()
		}
	}()
	if len(pools) < 2 {
		return nil, nil
	}
	return pools[0].RunChain(ctx, batch, pools[1:])
}

// isOpen is false for a step of the stream that the new one replaces.
func (s *Step) isOpen() bool {
	if s.tryHold() == nil {
		return false
	}
	s.letGo()
	return true
}

// Ahead holds the outcomes of steps that ran before their turn. It travels as the message's context.
type Ahead struct {
	context.Context
	step     *Step
	outcomes []any
}

type aheadKey struct{}

// AttachTo returns the message with the outcomes.
func (a *Ahead) AttachTo(message *service.Message) *service.Message {
	a.Context = message.Context()
	return message.WithContext(a)
}

// Value implements context.Context.
func (a *Ahead) Value(key any) any {
	if key == (aheadKey{}) {
		return a
	}
	return a.Context.Value(key)
}

func (a *Ahead) isFor(step *Step) bool { return a.step == step }

// take gives an outcome once, since a message can come round again.
func (a *Ahead) take() worker.Result {
	result := worker.Result{Outcomes: a.outcomes[:1]}
	if a.step, a.outcomes = a.step.next.Load(), a.outcomes[1:]; len(a.outcomes) == 0 {
		a.step, a.outcomes = nil, nil
	}
	return result
}
