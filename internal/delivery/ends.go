package delivery

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

// streamInput is a stream's whole input.
type streamInput struct {
	enginefix.Input
	stream *stream
}

// Standalone is for an input that is read outside any stream. A failure to read then ends all of it. It returns the context
// to run it with, and the function that abandons it without counting its unacknowledged messages as a failure.
func Standalone(resources *service.Resources, input enginefix.Input) (context.Context, context.CancelFunc) {
	s := sharedStream(resources)
	s.setInput(input)
	return s.ctx, s.abandon
}

// DrainStandalone has such an input take no more data. It returns once our own inputs in it have given what they hold.
func DrainStandalone(resources *service.Resources) {
	s := sharedStream(resources)
	s.isAwaited.Store(true)
	s.stop()
	s.giving.Wait()
}

func (in streamInput) Run(ctx context.Context, send enginefix.Send) {
	if !in.stream.plan.HasBuffer() {
		send = in.stream.intoPipeline(send)
	}
	in.Input.Run(in.stream.within(ctx), send)
}

func (in streamInput) Stop() { in.stream.stop() }

// intoPipeline returns the way to send to a stream's pipeline.
func (s *stream) intoPipeline(send enginefix.Send) enginefix.Send {
	if s.plan.CanReorder() {
		return s.order.numbering(send, s.keepsOrder)
	}
	return send
}

// keepsOrder reports whether a batch must reach the output in its turn. A partition has several in the pipeline only if
// something gathers them, or the input's processors divide them.
func (s *stream) keepsOrder(batch service.MessageBatch) bool {
	if len(batch) == 0 {
		return false
	}
	origins := originsOf(batch[0])
	if len(origins) == 0 {
		return false
	}
	if origins[0].batch.partition != nil {
		return s.overlaps.Load() || s.resources().overlaps.Load()
	}
	return origins[0].source() == nil || origins[0].source().keepsOrder()
}

// streamBuffer is the side of a stream's buffer that is read. A buffer's messages may be acknowledged already, or be a
// window that cannot be made again, so they are replayed from here.
type streamBuffer struct {
	enginefix.Input
	stream   *stream
	replayer *replayer
}

func newStreamBuffer(c *enginefix.Component, buffer enginefix.Input) streamBuffer {
	b := streamBuffer{buffer, streamOf(c.Resources), newReplayer(Rules{Replay: true}, policyOf(c.Resources))}
	b.replayer.feedsPipeline, b.replayer.keepsWhole = true, c.Name != "memory"
	b.stream.plan.AddBuffer()
	return b
}

func (b streamBuffer) Run(ctx context.Context, send enginefix.Send) {
	ctx, send = b.stream.within(ctx), b.stream.intoPipeline(send)
	defer context.AfterFunc(ctx, b.replayer.abandon)()
	b.Input.Run(ctx, func(ctx context.Context, t enginefix.Transaction) {
		b.replayer.write(ctx, t.Messages, send, func(outcomes []Outcome) { t.Ack(passUp(t.Messages, outcomes)) })
	})
}

// resourceReader is a `resource` input. It notes which stream took each batch, since a failure must stop that one.
type resourceReader struct {
	enginefix.Input
	label          string
	stream, shared *stream
}

// Stop drains the resource itself if the process is ending, and reads on until that has closed.
func (r resourceReader) Stop() {
	endsProcess := lifecycle.Signalled() || r.stream.failed.Load() && r.stream.id == ""
	if resource, found := r.shared.inputResources.Load(r.label); found && endsProcess {
		resource.(enginefix.Input).Stop()
	} else {
		r.Input.Stop()
	}
}

func (r resourceReader) Run(ctx context.Context, send enginefix.Send) {
	r.shared.readers.Add(1)
	defer r.shared.readers.Add(-1)
	r.Input.Run(ctx, func(ctx context.Context, t enginefix.Transaction) {
		for _, message := range t.Messages {
			for _, o := range originsOf(message) {
				o.batch.reader.Store(r.stream)
			}
		}
		send(ctx, t)
	})
}

// streamOutput is a stream's whole output. It restores the order that the pipeline's threads lose, and if it is abandoned
// it answers the writes in flight, for which the pipeline may be waiting.
type streamOutput struct {
	enginefix.Output
	stream  *stream
	ctx     context.Context
	part    *lifecycle.Part
	emptied atomic.Bool

	mutex    sync.Mutex
	inFlight map[*enginefix.Transaction]struct{}
}

func (out *streamOutput) Open(ctx context.Context) error {
	out.ctx, out.inFlight = out.stream.within(ctx), map[*enginefix.Transaction]struct{}{}
	out.stream.order.write = func(t enginefix.Transaction) { out.Output.Write(out.ctx, t) }
	if err := out.Output.Open(out.ctx); err != nil {
		out.stream.discard()
		return err
	}
	out.part = lifecycle.Register(func(context.Context) {
		if !out.emptied.Load() && lifecycle.Signalled() && !out.stream.isAbandoned() {
			lifecycle.Fail("the pipeline did not empty within `shutdown_timeout`, so messages may be undelivered")
		}
	})
	context.AfterFunc(out.ctx, out.abandon)
	out.stream.start()
	return nil
}

func (out *streamOutput) Write(_ context.Context, t enginefix.Transaction) {
	out.mutex.Lock()
	out.inFlight[&t] = struct{}{}
	out.mutex.Unlock()
	if out.ctx.Err() != nil {
		out.abandon()
		return
	}
	out.stream.order.arrive(enginefix.Transaction{Messages: t.Messages, Ack: func(err error) {
		out.mutex.Lock()
		_, isInFlight := out.inFlight[&t]
		delete(out.inFlight, &t)
		out.mutex.Unlock()
		if isInFlight {
			t.Ack(err)
		}
	}})
}

func (out *streamOutput) abandon() {
	out.mutex.Lock()
	abandoned := slices.Collect(maps.Keys(out.inFlight))
	clear(out.inFlight)
	out.mutex.Unlock()
	for _, t := range abandoned {
		rejectEach(t.Messages, rejection{cause: errUndelivered, blame: unfinished})
		t.Ack(context.Canceled)
	}
}

func (out *streamOutput) Close() {
	out.emptied.Store(out.ctx.Err() == nil)
	out.part.Close()
	out.Output.Close()
}
