package component

import (
	"context"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

// Step is a processor's Runner, which knows the `python` processor straight after it in `pipeline.processors`.
//
// For a quick script, the trip to Python is much of the cost, and in batches of one most of it. So a step runs the quick
// steps after it in the same trip. Each still applies its own outcomes in its turn, so that errors and counts stay its own.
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
	if position, inPipeline := settings.Place.PipelineIndex(); inPipeline {
		s.position = position
		key := newestStepKey{settings.Place.Stream}
		stored, _ := resources.GetGeneric(key)
		newest, _ := stored.(weak.Pointer[Step])
		if before := newest.Value(); before != nil && before.position == s.position-1 && before.isOpen() {
			before.next.Store(s)
		}
		resources.SetGeneric(key, weak.Make(s))
	}
	return s
}

// Run is Runner.Run. If later steps ran too, their outcomes must be attached to the first message that results.
func (s *Step) Run(ctx context.Context, batch service.MessageBatch) (worker.Result, *Ahead, error) {
	if s.position > 0 {
		if ahead, _ := batch[0].Context().Value(aheadKey{}).(*Ahead); ahead != nil && ahead.step == s {
			result, later := ahead.take(len(batch))
			return result, later, nil
		}
	}
	if s.next.Load() != nil && !slices.ContainsFunc(batch, mayMoveBetweenSteps) {
		if outcomes, err := s.runChain(ctx, batch); outcomes != nil || err != nil {
			result, later := divide(outcomes, len(batch), s)
			return result, later, err
		}
	}
	result, err := s.Runner.Run(ctx, batch)
	return result, nil, err
}

// mayMoveBetweenSteps is true for a blank line, which delivery may drop, and for a flagged message, which it may put back.
func mayMoveBetweenSteps(message *service.Message) bool {
	return message.GetError() != nil || delivery.WasBlankLine(message)
}

// runChain returns nothing if no step can follow this one.
func (s *Step) runChain(ctx context.Context, batch service.MessageBatch) ([]any, error) {
	pools := make([]*worker.Pool, 0, 8)
	for step := s; step != nil; step = step.next.Load() {
		pool := step.tryHold()
		if pool == nil {
			break
		}
		if step == s && !pool.CanLead(batch) || step != s && !pool.CanFollow(pools[0]) {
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

// Ahead holds the outcomes of steps that ran before their turn. It travels as the first message's context.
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

// take gives a step's outcomes once, since a message can come round again. It returns those of later steps too.
func (a *Ahead) take(size int) (worker.Result, *Ahead) {
	step, outcomes := a.step, a.outcomes
	a.step, a.outcomes = nil, nil
	return divide(outcomes, size, step)
}

// divide parts the outcomes of a step that got size messages from those of the steps after it.
func divide(outcomes []any, size int, step *Step) (worker.Result, *Ahead) {
	if len(outcomes) <= size {
		return worker.Result{Outcomes: outcomes}, nil
	}
	return worker.Result{Outcomes: outcomes[:size]}, &Ahead{step: step.next.Load(), outcomes: outcomes[size:]}
}
