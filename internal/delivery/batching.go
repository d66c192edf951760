package delivery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// A batcher that holds messages and gets no more asks this often whether its stream is stuck. It asks sooner if the stream
// was stuck at the last batch too, since that may be so for every batch.
const (
	idleCheck      = 50 * time.Millisecond
	stuckIdleCheck = 2 * time.Millisecond
)

// batcher gathers transactions by one of the engine's batch policies.
//
// Unlike the engine's batcher, it gives each transaction its own outcome, keeps a half that is being replayed apart, and
// sends a part batch when nothing more can come until that is acknowledged.
type batcher struct {
	policy   *service.Batcher
	incoming chan enginefix.Transaction
	released chan struct{}
	closing  chan struct{}
	closed   chan struct{}

	held []enginefix.Transaction
	// These are where the held messages came from, as far as they have been examined.
	examined  int
	replayers map[*replayer]bool
	streams   map[*stream]bool
	// stuckAt is the streams' count of calls when they last seemed stuck, plus one.
	stuckAt int64
}

func newBatcher(policy *service.Batcher, resources *service.Resources) *batcher {
	streamOf(resources).overlaps.Store(true)
	return &batcher{
		policy: policy, incoming: make(chan enginefix.Transaction),
		released: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
}

// release has the batcher send what it holds without waiting for its policy.
func (b *batcher) release() {
	select {
	case b.released <- struct{}{}:
	default:
	}
}

func (b *batcher) write(ctx context.Context, t enginefix.Transaction) {
	handOver(ctx, t, b.incoming, b.closed)
}

func (b *batcher) close() {
	close(b.closing)
	<-b.closed
}

func (b *batcher) run(ctx context.Context, send enginefix.Send) {
	defer close(b.closed)
	defer func() { _ = b.policy.Close(context.Background()) }()
	var period, idle <-chan time.Time
	hasNew, interval, release := false, idleCheck, b.release
	for {
		if wait, hasPeriod := b.policy.UntilNext(); period == nil && hasPeriod {
			period = time.After(wait)
		}
		if idle == nil && len(b.held) > 0 {
			idle, hasNew = time.After(interval), false
		}
		isDue, isStuck := false, false
		select {
		case t := <-b.incoming:
			if isDue = isSeparate(t.Messages); isDue {
				b.flush(ctx, send)
			}
			if isDue, hasNew = b.add(t) || isDue, true; !isDue {
				Hold(t.Messages, release)
			}
		case <-b.released:
			isDue = true
		case <-period:
			isDue, period = true, nil
		case <-idle:
			isStuck, idle = !hasNew && b.isStuck(), nil
			if b.stuckAt == 0 && !hasNew {
				interval = idleCheck
			}
		case <-b.closing:
			b.flush(ctx, send)
			return
		}
		if isStuck {
			interval = stuckIdleCheck
		}
		if isDue || isStuck {
			b.flush(ctx, send)
			period = nil
		}
	}
}

func isSeparate(batch service.MessageBatch) bool {
	return len(batch) > 0 && len(nearest(batch[0], func(o *origin) bool { return o.is(func(o *origin) bool { return o.separate }) })) > 0
}

func (b *batcher) add(t enginefix.Transaction) (isFull bool) {
	b.held = append(b.held, t)
	for _, message := range t.Messages {
		// A policy's processors may change the message, and the transaction's own must still lead to its origins.
		isFull = b.policy.Add(message.WithContext(message.Context())) || isFull
	}
	return isFull
}

// isStuck reports whether, now and at the last check, no processor or output was at work and no input could send more.
// That is so at the end of a file, and where a component waits for one batch before it takes the next.
func (b *batcher) isStuck() bool {
	b.examine()
	before := b.stuckAt
	b.stuckAt = 0
	calls := int64(1)
	for s := range b.streams {
		ended := s.ended.Load()
		if calls += ended; s.begun.Load() > ended {
			return false
		}
	}
	_, hasPeriod := b.policy.UntilNext()
	anyCan, anyIsBlocked := false, false
	for r := range b.replayers {
		can, isBlocked := r.canSendMore(hasPeriod)
		anyCan, anyIsBlocked = anyCan || can, anyIsBlocked || isBlocked
	}
	if len(b.streams) > 0 && (anyIsBlocked || !anyCan) {
		b.stuckAt = calls
	}
	return b.stuckAt != 0 && b.stuckAt == before
}

func (b *batcher) examine() {
	if b.examined == 0 {
		b.replayers, b.streams = map[*replayer]bool{}, map[*stream]bool{}
	}
	for _, t := range b.held[b.examined:] {
		for _, o := range ancestors(combinedOrigins(t.Messages), nil) {
			if o.batch.replayer != nil {
				b.replayers[o.batch.replayer] = true
			}
			if s := o.stream(); s != nil {
				b.streams[s] = true
			}
		}
	}
	b.examined = len(b.held)
}

func (b *batcher) flush(ctx context.Context, send enginefix.Send) {
	held := b.held
	b.held, b.examined, b.stuckAt = nil, 0, 0
	batch, _ := b.policy.Flush(ctx) // It never reports an error, so the policy's processors record theirs.
	switch {
	case len(batch) > 0:
		send(ctx, enginefix.Transaction{Messages: batch, Ack: func(err error) { acknowledgeEach(held, err) }})
	case ctx.Err() != nil:
		acknowledgeEach(held, ctx.Err())
	case slices.ContainsFunc(held, wasRejected):
		acknowledgeEach(held, errors.New("a processor of the batch policy could not run"))
	default:
		acknowledgeEach(held, nil)
	}
}

// acknowledgeEach gives an error to the transactions that it is about. That is all of them if none has a record of it.
func acknowledgeEach(transactions []enginefix.Transaction, err error) {
	outcomes := make([]error, len(transactions))
	if err != nil {
		isAboutAll := !slices.ContainsFunc(transactions, wasRejected)
		for i, t := range transactions {
			if isAboutAll {
				rejectEach(t.Messages, rejection{cause: err, blame: blameFor(err, len(transactions) == 1 && len(t.Messages) == 1)})
			}
			if isAboutAll || wasRejected(t) {
				outcomes[i] = err
			}
		}
	}
	for i, t := range transactions {
		t.Ack(outcomes[i])
	}
}

func wasRejected(t enginefix.Transaction) bool { return slices.ContainsFunc(t.Messages, hasRejection) }

func hasRejection(message *service.Message) bool {
	return slices.ContainsFunc(originsOf(message), func(o *origin) bool { return o.is(func(o *origin) bool { return o.rejection != nil }) })
}

// batchedOutput is an output with `batching`.
type batchedOutput struct {
	enginefix.Output
	batcher *batcher
}

func (o batchedOutput) Open(ctx context.Context) error {
	go o.batcher.run(ctx, o.Output.Write)
	return o.Output.Open(ctx)
}

func (o batchedOutput) Write(ctx context.Context, t enginefix.Transaction) { o.batcher.write(ctx, t) }

func (o batchedOutput) Close() {
	o.batcher.close()
	o.Output.Close()
}

// batchedInput is a `batched` input, or a `broker` with `batching`.
type batchedInput struct {
	enginefix.Input
	batcher *batcher
}

func (in batchedInput) Run(ctx context.Context, send enginefix.Send) {
	go in.batcher.run(ctx, send)
	defer in.batcher.close()
	in.Input.Run(ctx, in.batcher.write)
}

// batchPolicy returns nil for a policy that gathers nothing.
func batchPolicy(config *service.ParsedConfig, resources *service.Resources, field string) (*service.Batcher, error) {
	policy, err := config.FieldBatchPolicy(field)
	if err != nil || policy.IsNoop() {
		return nil, err
	}
	return policy.NewBatcher(resources)
}
