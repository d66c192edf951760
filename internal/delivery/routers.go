package delivery

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// The outputs that route to others are ours, under the engine's names and fields. The engine's pass over a rejection that
// they cannot trace, and cannot say why a flagged message took its way.

// outputs is the children of a router.
type outputs []enginefix.Output

func outputsOf(owned []*service.OwnedOutput) (children outputs) {
	for _, each := range owned {
		children = append(children, enginefix.OutputOf(each))
	}
	return children
}

func (children outputs) Open(ctx context.Context) error {
	for _, child := range children {
		if err := child.Open(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (children outputs) Close() {
	var closing sync.WaitGroup
	for _, child := range children {
		closing.Go(child.Close)
	}
	closing.Wait()
}

func (children outputs) Connections() (all []*enginefix.Connection) {
	for _, child := range children {
		all = append(all, child.Connections()...)
	}
	return all
}

// writeTraced writes copies of some messages, and calls done with the origins of those that were rejected.
func writeTraced(
	ctx context.Context, output enginefix.Output, messages service.MessageBatch, done func(b *trackedBatch, rejected []*origin, err error),
) {
	b := track(messages)
	output.Write(ctx, enginefix.Transaction{Messages: copiesOf(b.origins), Ack: func(err error) {
		if err == nil {
			done(b, nil, nil)
		} else {
			done(b, b.trace(b.origins, err), err)
		}
	}})
}

// passUpRejections records the rejections of some origins on the origins above them.
func passUpRejections(rejected []*origin) {
	for _, o := range rejected {
		reject(o.message, *o.rejection)
	}
}

// fallback gives each of its outputs what the one before rejected.
type fallback struct{ outputs }

func newFallback(config *service.ParsedConfig, _ *service.Resources) (enginefix.Output, error) {
	owned, err := config.FieldOutputList()
	if err == nil && len(owned) == 0 {
		err = errNoOutputs
	}
	return fallback{outputsOf(owned)}, err
}

func (f fallback) Write(ctx context.Context, t enginefix.Transaction) {
	writeTraced(ctx, f.outputs[0], t.Messages, func(_ *trackedBatch, rejected []*origin, err error) {
		isUnfinished := func(o *origin) bool { return o.rejection.blame == unfinished }
		if len(rejected) == 0 || len(f.outputs) == 1 || slices.ContainsFunc(rejected, isUnfinished) {
			passUpRejections(rejected)
			t.Ack(err)
			return
		}
		messages := make(service.MessageBatch, len(rejected))
		for i, o := range rejected {
			messages[i] = o.message.Copy()
			messages[i].MetaSetMut("fallback_error", secrets.Hide(o.rejection.cause.Error()))
			if o.rejection.forFlag && isFlagged(messages[i]) {
				exempt(messages[i])
			}
		}
		fallback{f.outputs[1:]}.Write(ctx, enginefix.Transaction{Messages: messages, Ack: t.Ack})
	})
}

// rejectErrored rejects flagged messages, and writes the others.
type rejectErrored struct{ enginefix.Output }

func newRejectErrored(config *service.ParsedConfig, _ *service.Resources) (enginefix.Output, error) {
	owned, err := config.FieldOutput()
	if err != nil {
		return nil, err
	}
	return rejectErrored{enginefix.OutputOf(owned)}, nil
}

func (r rejectErrored) Write(ctx context.Context, t enginefix.Transaction) {
	if !slices.ContainsFunc(t.Messages, isFlagged) {
		r.Output.Write(ctx, t)
		return
	}
	var good service.MessageBatch
	var err error
	for _, message := range t.Messages {
		if !isFlagged(message) {
			good = append(good, message)
			continue
		}
		err = fmt.Errorf("rejecting due to failed processing: %w", message.GetError())
		reject(message, rejection{cause: err, output: flagOf(message).component, blame: alone, forFlag: true})
	}
	acks := NewAckGroup(t.Ack)
	if len(good) > 0 {
		r.Output.Write(ctx, enginefix.Transaction{Messages: good, Ack: acks.Add()})
	}
	acks.Done(err)
}

// absorbing is one of the engine's outputs that may make good a rejection by an output inside it, as `retry` and `drop_on`
// do. The records of such rejections must then go no further.
type absorbing struct{ enginefix.Output }

func (a absorbing) Write(ctx context.Context, t enginefix.Transaction) {
	writeTraced(ctx, a.Output, t.Messages, func(_ *trackedBatch, rejected []*origin, err error) {
		passUpRejections(rejected)
		t.Ack(err)
	})
}
