package worker

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/live"
	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// quickThread returns the thread of a pool whose one worker shares it, if that worker's calls have been quick.
func (p *Pool) quickThread() *thread {
	if p.config.Shares == nil || p.config.Batch || p.isAsync {
		return nil
	}
	if worker, ok := p.slots[0].worker.Load().backend.(*embedded); ok && worker.ownCalls.areShort() {
		return worker.thread
	}
	return nil
}

// CanLead reports whether a batch is one frame, and whether what Python is sent of it, or makes of it, is what a later
// processor would be sent.
func (p *Pool) CanLead(batch service.MessageBatch) bool {
	return p.needs.Value && p.quickThread() != nil && !live.InUse.Load() && (len(batch) == 1 || len(p.split(batch)) == 2) &&
		!slices.ContainsFunc(batch, func(message *service.Message) bool { return logical.ViewOf(message) != nil })
}

// CanFollow reports whether the pool can run in the leader's call, where it gets only a message's bytes.
func (p *Pool) CanFollow(leader *Pool) bool {
	thread := p.quickThread()
	return thread != nil && thread == leader.quickThread() && !p.needs.Metadata && !p.needs.Errors
}

// RunChain runs a batch through the pool and its followers in one call, and fails only if ctx ends. It returns the
// outcomes of each that ran, end to end. Python stops early once a message fails, fans out, or is large or other than bytes.
func (p *Pool) RunChain(ctx context.Context, batch service.MessageBatch, followers []*Pool) ([]any, error) {
	reply, err := p.slots[0].send(ctx, batch, followers...)
	if outcomes, _ := reply.([]any); len(outcomes) >= len(batch) {
		return outcomes, nil
	}
	return p.allFailed(ctx, batch, err)
}
