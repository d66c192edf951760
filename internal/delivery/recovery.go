package delivery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// The delay before a replay doubles with each rejection.
const (
	firstDelay = time.Millisecond
	// firstCountedDelay is for attempts that count towards `max_attempts`, which should outlast a brief fault.
	firstCountedDelay = 100 * time.Millisecond
	maxDelay          = time.Second
)

// blankLineReplays is how often a blank line among JSON is replayed. An output that keeps rejecting one parses each message.
const blankLineReplays = 2

// recovery replays one batch that was not delivered whole. It makes one attempt at a time.
type recovery struct {
	*replayer
	batch   *trackedBatch
	send    enginefix.Send
	began   time.Time
	waiting []attempt
	halts   bool
	// sendsApart is true if batches of the partition are replayed one by one, so that none may wait to be gathered.
	sendsApart bool
}

// attempt is a part of a batch that is sent together.
type attempt struct {
	origins    []*origin
	rejections int // Those of the attempts that it came from.
	separate   bool
	due        time.Time
}

// beginRecovery holds back new batches until the recovery has seen what went wrong.
func (r *replayer) beginRecovery(b *trackedBatch, send enginefix.Send) *recovery {
	r.update(func() { r.recovering, r.halting = r.recovering+1, r.halting+1 })
	return &recovery{replayer: r, batch: b, send: send, began: time.Now(), halts: true}
}

// run starts from the review of the batch's first attempt.
func (r *recovery) run(ctx context.Context, first review) {
	r.plan(ctx, first)
	for len(r.waiting) > 0 && r.await(ctx) {
		next := r.waiting[0]
		r.waiting = r.waiting[1:]
		r.plan(ctx, r.review(next, r.replay(ctx, next)))
	}
	r.finish(r.batch)
	r.halt(false)
	r.update(func() { r.recovering-- })
}

func (r *recovery) halt(halts bool) {
	r.update(func() {
		if r.halts && !halts {
			r.halting--
		} else if halts && !r.halts {
			r.halting++
		}
	})
	r.halts = halts
}

// review is what an attempt came to.
type review struct {
	sent                          attempt
	delivered, again              []*origin
	exhausted                     []failure
	isOutage, isSuspect, isShared bool
	counted                       int // The most attempts that any origin in again has had counted.
}

// review gives each origin of an attempt its fate, or marks it for a later attempt. It never blocks.
func (r *recovery) review(sent attempt, err error) review {
	r.batch.trace(sent.origins, err)
	found := review{sent: sent}
	r.batch.mutex.Lock()
	defer r.batch.mutex.Unlock()
	for _, o := range sent.origins {
		switch rejected := o.rejection; {
		case o.fate == Withheld:
		case o.suspect:
			found.again, found.isSuspect = append(found.again, o), true
		case o.postponed:
			found.again = append(found.again, o)
		case rejected == nil:
			o.fate, found.delivered = Delivered, append(found.delivered, o)
		case rejected.blame == unfinished && !r.rules.Replay:
		case rejected.blame == alone && !rejected.merged && sent.rejections >= blankLineReplays && isBlankAmongJSON(o):
			o.fate = Delivered
		case r.counts(rejected) && o.attempts+1 >= r.policy.maxAttempts, r.wouldBeDiscarded():
			found.exhausted = append(found.exhausted, failure{copiesOf(o.origins)[0], rejected.cause, rejected.output})
		case r.isFinal(rejected):
			o.fate = Rejected
		default:
			if found.again = append(found.again, o); r.counts(rejected) {
				o.attempts++
				found.counted = max(found.counted, o.attempts)
			}
			found.isOutage = found.isOutage || rejected.blame == transient || rejected.blame == unfinished
			found.isShared = found.isShared || rejected.blame == shared || rejected.blame == alone && rejected.merged
		}
	}
	if len(found.again) > 0 {
		r.batch.rejected.Store(true)
	}
	return found
}

// plan schedules the attempts that a review calls for.
func (r *recovery) plan(ctx context.Context, found review) {
	sent := found.sent
	r.halt(found.isOutage || found.isSuspect || hasKeys(r.batch))
	r.failExhausted(ctx, found.exhausted)
	next := attempt{origins: found.again, rejections: sent.rejections + 1, separate: sent.separate}
	switch narrows := !r.keepsWhole && (found.isSuspect || found.isShared && sent.rejections > 0); {
	case len(found.again) == 0:
	case narrows && (len(found.again) > 1 || !sent.separate):
		r.waiting = append(halves(next), r.waiting...)
	case found.counted > 0:
		r.schedule(next, delayAfter(firstCountedDelay, found.counted))
	default:
		r.schedule(next, delayAfter(firstDelay, next.rejections))
	}
	if sent.rejections > 0 {
		if newer := r.newerWithSameKeys(found.delivered); len(newer) > 0 {
			r.schedule(attempt{origins: newer, rejections: 1}, 0)
		}
	}
}

// counts reports whether a rejection counts towards `max_attempts`.
func (r *recovery) counts(rejected *rejection) bool {
	return r.policy != nil && r.policy.maxAttempts > 0 && rejected.blame == alone && (!rejected.merged || r.keepsWhole)
}

// wouldBeDiscarded reports whether a rejected message must be a dead letter at once, because its input does not replay it
// and has no sender to tell.
func (r *recovery) wouldBeDiscarded() bool {
	return r.source != nil && !r.rules.Replay && !r.source.answers && r.policy.action == actionDeadLetter
}

// isFinal reports whether a rejection goes back to the input.
func (r *recovery) isFinal(rejected *rejection) bool {
	if r.rules.Redelivers { // Its broker would bring a batch back whole, and does not count attempts for us.
		return rejected.blame == transient || rejected.blame == alone && !rejected.merged && !r.counts(rejected)
	}
	return !r.rules.Replay
}

// failExhausted applies `on_error` to messages that have had their last attempt.
func (r *recovery) failExhausted(ctx context.Context, exhausted []failure) {
	if len(exhausted) == 0 {
		return
	}
	outcome := make(chan error, 1)
	r.policy.fail(ctx, exhausted, func(err error) { outcome <- err })
	if awaitOutcome(ctx, outcome) != nil {
		return
	}
	r.batch.mutex.Lock()
	defer r.batch.mutex.Unlock()
	for _, failed := range exhausted {
		if o := originsOf(failed.message)[0]; o.fate != Withheld {
			o.fate = Delivered
		}
	}
}

// halves parts an attempt in two, so that a bad message comes to stand alone. They go at once.
func halves(whole attempt) []attempt {
	first, second := whole, whole
	middle := (len(whole.origins) + 1) / 2
	first.origins, second.origins = whole.origins[:middle], whole.origins[middle:]
	first.separate, second.separate = true, true
	return slices.DeleteFunc([]attempt{first, second}, func(half attempt) bool { return len(half.origins) == 0 })
}

func delayAfter(first time.Duration, rejections int) time.Duration {
	return min(first<<min(rejections-1, 10), maxDelay)
}

func (r *recovery) schedule(next attempt, delay time.Duration) {
	next.due = time.Now().Add(delay)
	r.waiting = append(r.waiting, next)
	slices.SortStableFunc(r.waiting, func(a, b attempt) int { return a.due.Compare(b.due) })
}

// await waits until the next attempt is due, and reports false if it must not be made.
func (r *recovery) await(ctx context.Context) bool {
	next := r.waiting[0]
	if r.rules.OnWait != nil {
		r.rules.OnWait(r.firstWaiting())
	}
	r.sendsApart = r.sendsApart || r.hasOthers(r.batch)
	r.awaitEarlier(ctx, r.batch)
	select {
	case <-time.After(time.Until(next.due)):
	case <-ctx.Done():
		return false
	}
	if r.rules.MayReplay != nil && !r.rules.MayReplay(r.batch.origins[0].message) {
		for _, skipped := range r.waiting {
			withhold(skipped.origins)
		}
		return false
	}
	root := firstRoot(next.origins[0])
	if source := root.source(); source != nil && !root.batch.finished.Load() && source.hasLostPatience(r.began) {
		return false
	}
	return !r.hasGivenUp()
}

// firstWaiting returns the earliest message that is still to be delivered, and why.
func (r *recovery) firstWaiting() (*service.Message, error) {
	r.batch.mutex.Lock()
	defer r.batch.mutex.Unlock()
	first := r.batch.origins[max(0, slices.IndexFunc(r.batch.origins, func(o *origin) bool { return o.fate != Delivered }))]
	if first.rejection == nil {
		return first.message, nil
	}
	return first.message, first.rejection.cause
}

func (r *recovery) replay(ctx context.Context, next attempt) error {
	slices.SortFunc(next.origins, func(a, b *origin) int { return cmp.Compare(a.number, b.number) })
	r.batch.mutex.Lock()
	for _, o := range next.origins {
		o.rejection, o.suspect, o.postponed = nil, false, false
		o.replayed, o.separate = true, next.separate || r.sendsApart
	}
	r.batch.mutex.Unlock()
	r.batch.haltedAt.Store(nil)
	outcome := make(chan error, 1)
	r.send(ctx, enginefix.Transaction{Messages: copiesOf(next.origins), Ack: func(err error) { outcome <- err }})
	return awaitOutcome(ctx, outcome)
}

func awaitOutcome(ctx context.Context, outcome <-chan error) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func withhold(origins []*origin) {
	for _, o := range origins {
		o.change(func() { o.fate = Withheld })
	}
}
