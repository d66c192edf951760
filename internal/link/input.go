package link

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

// An input is read ahead until this much waits, so that batches of one cross to Python together.
const (
	readAheadMessages = 1024
	readAheadBytes    = 8 << 20
)

// delivery is one of the engine's batches, awaiting its outcome.
type delivery struct {
	batch service.MessageBatch
	ack   service.AckFunc
	first int // The index of its first message, in the read that gave it.
}

type input struct {
	owned    *service.OwnedInput
	cancel   context.CancelFunc
	failures *readFailures

	mu              sync.Mutex
	changed         sync.Cond
	waiting         []delivery
	messages, bytes int // in waiting
	started, ended  bool
	unsettled       map[int64][]delivery
	lastNumber      int64
}

func newInput(owned *service.OwnedInput, failures *readFailures) *input {
	ctx, cancel := context.WithCancel(context.Background())
	in := &input{owned: owned, cancel: cancel, failures: failures, unsettled: map[int64][]delivery{}}
	in.changed.L = &in.mu
	failures.watch(in.wake)
	go in.readAhead(ctx)
	return in
}

func (in *input) readAhead(ctx context.Context) {
	for {
		batch, ack, err := in.owned.ReadBatch(ctx)
		if err != nil {
			in.end()
			return
		}
		in.failures.succeeded()
		if !in.add(delivery{batch: batch, ack: ack}) {
			return
		}
	}
}

// add queues a delivery, and returns once there is room for another, or false at the end.
func (in *input) add(d delivery) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.started = true
	in.waiting = append(in.waiting, d)
	in.messages += len(d.batch)
	for _, message := range d.batch {
		if message.HasBytes() {
			content, _ := message.AsBytes()
			in.bytes += len(content)
		}
	}
	in.changed.Broadcast()
	for !in.ended && (in.messages >= readAheadMessages || in.bytes >= readAheadBytes) {
		in.changed.Wait()
	}
	return !in.ended
}

func (in *input) end() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.started, in.ended = true, true
	in.changed.Broadcast()
}

func (in *input) wake() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.changed.Broadcast()
}

// read waits for messages, and returns all that have arrived under a number for settle, or nil at the end.
func (in *input) read() (int64, service.MessageBatch, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.waiting) == 0 {
		if err := in.failures.err(); in.ended || err != nil {
			return 0, nil, err
		}
		in.changed.Wait()
	}
	batch := make(service.MessageBatch, 0, in.messages)
	for i, d := range in.waiting {
		in.waiting[i].first = len(batch)
		batch = append(batch, d.batch...)
	}
	in.lastNumber++
	in.unsettled[in.lastNumber] = in.waiting
	in.waiting, in.messages, in.bytes = nil, 0, 0
	in.changed.Broadcast()
	return in.lastNumber, batch, nil
}

// settle rejects the messages of one read that failures names by index, and acknowledges the others.
// It leaves for a later call any of the engine's batches that is not wholly among the first upTo messages.
func (in *input) settle(ctx context.Context, number int64, failures map[int]string, upTo int) error {
	in.mu.Lock()
	deliveries := in.unsettled[number]
	delete(in.unsettled, number)
	if i := slices.IndexFunc(deliveries, func(d delivery) bool { return d.first+len(d.batch) > upTo }); i >= 0 {
		deliveries, in.unsettled[number] = deliveries[:i], deliveries[i:]
	}
	in.mu.Unlock()

	var errs []error
	for _, d := range deliveries {
		errs = append(errs, d.ack(ctx, outcome(d.batch, d.first, failures)))
	}
	return errors.Join(errs...)
}

// progress tells the source that the first count messages of a read are dealt with.
func (in *input) progress(number int64, count int) {
	in.mu.Lock()
	deliveries := in.unsettled[number]
	in.mu.Unlock()
	for _, d := range deliveries {
		if done := min(count-d.first, len(d.batch)); done > 0 {
			kafkamsg.MarkDone(d.batch[done-1])
		}
	}
}

func outcome(batch service.MessageBatch, first int, failures map[int]string) error {
	var rejection *service.BatchError
	for i := range batch {
		if cause, failed := failures[first+i]; failed {
			err := errors.New(cause)
			if rejection == nil {
				rejection = service.NewBatchError(batch, err)
			}
			rejection = rejection.Failed(i, err)
		}
	}
	if rejection == nil {
		return nil
	}
	return rejection
}

func (in *input) connectionError() error {
	return connectionError(unwrap(in.owned))
}

// ready also passes a short input that connected and ended between two looks.
func (in *input) ready() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.started || in.failures.err() != nil { // The first read then has the news.
		return nil
	}
	return in.connectionError()
}

// close leaves unsettled messages as they are. Rejecting them would lose them, where a rejection means
// a dead letter or a commit.
func (in *input) close(ctx context.Context, _ time.Duration) error {
	in.cancel()
	in.end()
	if err := stop(ctx, unwrap(in.owned), in.owned.Close, minGrace); err != nil {
		return err
	}
	return beforeProcessors(unwrap(in.owned)).WaitForClose(ctx)
}
