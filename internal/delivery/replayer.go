package delivery

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// maxRecovering is how many batches may be waiting for replays before no new one is sent. It lets a stream move past a
// few bad messages, while an output that rejects everything holds back the input.
const maxRecovering = 32

// replayer sends batches, and sends again what is rejected, until each message has its outcome.
type replayer struct {
	rules Rules
	// policy is nil unless a message can run out of attempts.
	policy *policy
	// source is nil unless the replayer stands after an input.
	source *source
	// feedsPipeline is true after an input or a buffer, where a replay runs the processors again.
	feedsPipeline bool
	// keepsWhole is true if a batch means something as a whole, as a window does, and so is never replayed in halves.
	keepsWhole bool

	sending atomic.Int32 // How many new batches are being sent.

	mutex     sync.Mutex
	changed   sync.Cond
	count     int64
	unsettled map[*trackedBatch]struct{}
	// recent holds the batches of each partition from the oldest unsettled one on, if their order matters.
	recent        map[any][]*trackedBatch
	gatheredBytes int
	recovering    int
	halting       int // How many of the recovering batches hold back all new ones.
	gaveUp        bool
}

func newReplayer(rules Rules, policy *policy) *replayer {
	r := &replayer{rules: rules, policy: policy, unsettled: map[*trackedBatch]struct{}{}, recent: map[any][]*trackedBatch{}}
	r.changed.L = &r.mutex
	return r
}

// write sends a batch, and calls done with the outcomes of its messages, or with nil if all were delivered.
func (r *replayer) write(ctx context.Context, messages service.MessageBatch, send enginefix.Send, done func([]Outcome)) {
	if len(messages) == 0 {
		done(nil)
		return
	}
	b := track(messages)
	b.replayer, b.done = r, done
	b.partition = r.partitionOf(b)
	if !r.admit(ctx, b) {
		r.finish(b)
		return
	}
	r.sending.Add(1)
	defer r.sending.Add(-1)
	send(ctx, enginefix.Transaction{Messages: copiesOf(b.origins), Ack: func(err error) {
		if err == nil && !b.marked.Load() {
			r.settle(b, nil)
			return
		}
		recovery := r.beginRecovery(b, send)
		// The review comes before Ack returns, so that a stop which follows at once acknowledges what was delivered.
		first := recovery.review(attempt{origins: b.origins}, err)
		go recovery.run(ctx, first)
	}})
}

// admit waits until a new batch may be sent, and reports false if it never may.
func (r *replayer) admit(ctx context.Context, b *trackedBatch) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.isHoldingBack() {
		defer context.AfterFunc(ctx, func() { r.update(func() {}) })()
		for r.isHoldingBack() && !r.gaveUp && ctx.Err() == nil {
			r.changed.Wait()
		}
	}
	for _, o := range b.origins {
		o.number = r.count
		r.count++
	}
	r.unsettled[b] = struct{}{}
	if b.partition != nil || !r.rules.Independent && hasKeys(b) {
		r.recent[b.partition] = append(r.recent[b.partition], b)
	}
	return !r.gaveUp && ctx.Err() == nil
}

func (r *replayer) isHoldingBack() bool {
	return !r.rules.Independent && (r.halting > 0 || r.recovering >= maxRecovering)
}

// update runs a change under the mutex, and wakes all who wait.
func (r *replayer) update(change func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	change()
	r.changed.Broadcast()
}

// finish ends a batch with the fates that its origins have now.
func (r *replayer) finish(b *trackedBatch) {
	b.mutex.Lock()
	outcomes := make([]Outcome, len(b.origins))
	var undo []func()
	for i, o := range b.origins {
		if o.fate != Delivered && !b.finished.Load() {
			undo = append(undo, b.undo[o]...)
		}
		if outcomes[i].Fate = o.fate; o.rejection != nil && !isInterruption(o.rejection.cause) {
			outcomes[i].Cause = o.rejection
		}
	}
	b.mutex.Unlock()
	for _, each := range undo {
		each()
	}
	if !slices.ContainsFunc(outcomes, func(outcome Outcome) bool { return outcome.Fate != Delivered }) {
		outcomes = nil
	}
	r.settle(b, outcomes)
}

func (r *replayer) settle(b *trackedBatch, outcomes []Outcome) {
	if b.finished.Swap(true) {
		return
	}
	b.done(outcomes)
	r.update(func() {
		delete(r.unsettled, b)
		r.gatheredBytes -= b.gatheredBytes
		if len(r.recent) > 0 {
			r.forgetFinished(b.partition)
		}
	})
}

func (r *replayer) forgetFinished(partition any) {
	recent := r.recent[partition]
	for len(recent) > 0 && recent[0].finished.Load() {
		recent[0], recent = nil, recent[1:]
	}
	if r.recent[partition] = recent; len(recent) == 0 {
		delete(r.recent, partition)
	}
}

// giveUp sends nothing more. The attempts that are under way still get their outcomes.
func (r *replayer) giveUp() { r.update(func() { r.gaveUp = true }) }

func (r *replayer) hasGivenUp() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.gaveUp
}

// abandon ends every batch at once, since an abandoned output may never answer.
func (r *replayer) abandon() {
	var batches []*trackedBatch
	r.update(func() { r.gaveUp, batches = true, slices.Collect(maps.Keys(r.unsettled)) })
	for _, b := range batches {
		r.finish(b)
	}
}

// wait returns once every batch has ended.
func (r *replayer) wait() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for len(r.unsettled) > 0 {
		r.changed.Wait()
	}
}

// canSendMore reports whether new batches may come without any of the earlier ones being acknowledged. isBlocked is true if
// one is ready and cannot be sent.
func (r *replayer) canSendMore(hasPeriod bool) (can, isBlocked bool) {
	r.mutex.Lock()
	isBlocked = r.isHoldingBack() || r.sending.Load() > 0
	// An input with a limit on what it has in flight may be waiting at that limit. A period would end that wait.
	mayBeWaiting := (r.rules.Independent || r.rules.Redelivers) && len(r.unsettled) > 0 && !hasPeriod
	r.mutex.Unlock()
	return r.source != nil && !isBlocked && !mayBeWaiting && !r.source.hasRunOut(), isBlocked
}

// retrying returns an output whose rejections are replayed to it alone.
func retrying(output enginefix.Output, policy *policy) enginefix.Output {
	return retryingOutput{output, newReplayer(Rules{Replay: true}, policy)}
}

type retryingOutput struct {
	enginefix.Output
	replayer *replayer
}

func (o retryingOutput) Open(ctx context.Context) error {
	context.AfterFunc(ctx, o.replayer.abandon)
	return o.Output.Open(ctx)
}

func (o retryingOutput) Write(ctx context.Context, t enginefix.Transaction) {
	o.replayer.write(ctx, t.Messages, o.Output.Write, func(outcomes []Outcome) { t.Ack(passUp(t.Messages, outcomes)) })
}
