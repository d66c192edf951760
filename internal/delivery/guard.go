package delivery

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/live"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

// Queuer is an output that has several writes in flight, and keeps their order if each is queued before the next begins.
type Queuer interface {
	// OnQueued is given a function that WriteBatch must call once, as soon as a later write can no longer overtake it.
	OnQueued(queued func())
}

// guard stands before an output that writes, after its processors and batching. It keeps failed messages from it, and
// records what it rejects.
type guard struct {
	enginefix.Output
	place  plan.Place
	policy *policy
	stream *stream

	partitions     partitionWrites
	rejectsToInput bool
	isRetried      bool // The output is inside a `retry`.

	readsFlag  bool          // The output looks at the flag, in its code or in a field such as its path.
	responds   bool          // The output answers the client of a server.
	encodes    bool          // The output writes each message's bytes.
	takesBytes bool          // The output takes a live object's bytes, and not the object.
	parses     bool          // The output is Python that takes each message for JSON.
	queuing    chan struct{} // For a Queuer, it holds a token while a write is not yet queued.
}

func newGuard(c *enginefix.Component, output enginefix.Output) *guard {
	g := &guard{Output: output, place: plan.PlaceOf(c.Resources), policy: policyOf(c.Resources), stream: streamOf(c.Resources)}
	g.rejectsToInput, g.isRetried = g.place.RejectsToInput(), g.place.IsInside("retry")
	g.readsFlag, g.responds = plan.OutputReadsFlag(c.Fields()), c.Name == "sync_response"
	// The others take no bytes, or reject such a message themselves.
	g.encodes = !slices.Contains([]string{"python", "drop", "reject", "redpanda", "kafka_franz"}, c.Name)
	g.takesBytes = !slices.Contains([]string{"python", "drop", "reject"}, c.Name)
	plugin := enginefix.OutputPlugin(output)
	if code, ok := plugin.(interface {
		ReadsFlag() bool
		ParsesEveryMessage() bool
	}); ok {
		g.readsFlag, g.parses = code.ReadsFlag(), code.ParsesEveryMessage()
	}
	if queuer, ok := plugin.(Queuer); ok {
		g.queuing = make(chan struct{}, 1)
		queuer.OnQueued(func() { <-g.queuing })
	}
	return g
}

func (g *guard) Write(ctx context.Context, t enginefix.Transaction) {
	messages := t.Messages
	if g.parses {
		messages = WithoutBlankLines(messages)
	}
	if g.takesBytes && live.InUse.Load() {
		flagLiveObjects(messages, g.place.Name())
	}
	if g.encodes {
		flagUnwritable(messages, g.place.Name())
	}
	write := g.write
	if g.stream.resources().hasPartitions.Load() {
		write = g.writeInTurn
	}
	if g.policy.stopping.Load() == 0 && !slices.ContainsFunc(messages, g.hasFailed) {
		write(ctx, messages, t.Ack)
		return
	}
	var failures []failure
	for _, message := range messages {
		if g.hasFailed(message) {
			failures = append(failures, failureOf(message))
		}
	}
	acks := NewAckGroup(t.Ack)
	g.policy.fail(ctx, failures, acks.Add())
	write(ctx, slices.DeleteFunc(slices.Clone(messages), g.holdsBack()), acks.Done)
}

var errNotJSON = errors.New("the message holds a value that JSON cannot, such as NaN")

// flagUnwritable flags the messages that the engine fails to encode. It says nothing, and they would be written empty.
func flagUnwritable(messages service.MessageBatch, output string) {
	for _, message := range messages {
		if message.HasStructured() && !isFlagged(message) {
			if content, _ := message.AsBytes(); len(content) == 0 {
				message.SetError(errNotJSON)
				setFlag(message, newFlag(context.Background(), errNotJSON, output))
			}
		}
	}
}

// flagLiveObjects flags the objects that have no JSON. For a dead letter, their repr is the best that can be kept.
func flagLiveObjects(messages service.MessageBatch, output string) {
	for _, message := range messages {
		if err := live.CheckBytes(message); err != nil && !isFlagged(message) && message.Context().Value(deadLetterKey{}) == nil {
			message.SetError(err)
			setFlag(message, newFlag(context.Background(), err, output))
		}
	}
}

func (g *guard) hasFailed(message *service.Message) bool {
	return isFlagged(message) && g.policy.action != actionPass && !g.readsFlag && !isExempt(message) &&
		(!g.responds || !slices.ContainsFunc(rootsOf(message), isAnsweredByFlag))
}

func isAnsweredByFlag(root *origin) bool { return root.source() != nil && root.source().answersByFlag }

// holdsBack returns the test of whether a message is not to be written, in a batch in which some may have failed.
func (g *guard) holdsBack() func(*service.Message) bool {
	isSentAgain := oncePerMerge(func(message *service.Message) bool { return comesAgain(nearest(message, feedsPipeline)) })
	return func(message *service.Message) bool { return g.hasFailed(message) || isSentAgain(message) }
}

// comesAgain reports whether a good message need not be written, because all of its origins will be sent again: in halves,
// or by the next run, since they follow the message that stopped this one.
func comesAgain(origins []*origin) bool {
	isLater := func(o *origin) bool {
		source := o.source()
		return source != nil && source.rules.Rewinds && o.number > source.failedAt.Load()
	}
	all := func(condition func(*origin) bool) bool {
		return len(origins) > 0 && !slices.ContainsFunc(origins, func(o *origin) bool { return !o.is(condition) })
	}
	if all(isLater) {
		withhold(origins)
		return true
	}
	return all(func(o *origin) bool { return o.suspect })
}

func (g *guard) write(ctx context.Context, messages service.MessageBatch, ack func(error)) {
	if len(messages) == 0 {
		ack(nil)
		return
	}
	if g.queuing != nil {
		select {
		case g.queuing <- struct{}{}:
		case <-ctx.Done(): // The output rejects the write.
		}
	}
	s := g.streamOf(messages)
	s.beginWork()
	g.Output.Write(ctx, enginefix.Transaction{Messages: messages, Ack: func(err error) {
		if s.endWork(); err != nil {
			g.rejected(ctx, messages, err)
		}
		ack(err)
	}})
}

// streamOf returns the guard's own stream, or for a resource that of its caller.
func (g *guard) streamOf(messages service.MessageBatch) *stream {
	if origins := originsOf(messages[0]); g.stream.shared == nil && len(origins) > 0 {
		return cmp.Or(firstRoot(origins[0]).stream(), g.stream)
	}
	return g.stream
}

func (g *guard) rejected(ctx context.Context, messages service.MessageBatch, err error) {
	if ctx.Err() != nil { // The output was interrupted, whatever it says.
		rejectEach(messages, rejection{cause: err, blame: unfinished})
		return
	}
	recordRejection(messages, err, g.place.Name())
	if fatal := fatalCause(messages, err); fatal != nil {
		lifecycle.Fail(g.place.String() + ": " + fatal.Error())
		for _, o := range ancestors(combinedOrigins(messages), nil) {
			if s := o.stream(); s != nil {
				s.abandon()
			}
		}
	}
}

// fatalCause returns the error that no retry can cure, if a write met one.
func fatalCause(written service.MessageBatch, err error) error {
	causes, _ := enginefix.FailuresByIndex(written, err)
	for _, cause := range causes {
		err = errors.Join(err, cause)
	}
	if fatal, found := errors.AsType[fatalError](err); found {
		return fatal
	}
	return nil
}
