package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

var errNoOutputs = errors.New("at least one output is needed")

func newBrokerOutput(config *service.ParsedConfig, resources *service.Resources) (enginefix.Output, error) {
	pattern, patternErr := config.FieldString("pattern")
	copies, copiesErr := config.FieldInt("copies")
	batching, batchingErr := batchPolicy(config, resources, "batching")
	if err := errors.Join(patternErr, copiesErr, batchingErr); err != nil {
		return nil, err
	}
	var children outputs
	for range copies {
		owned, err := config.FieldOutputList("outputs")
		if err != nil {
			return nil, err
		}
		children = append(children, outputsOf(owned)...)
	}
	if len(children) == 0 {
		return nil, errNoOutputs
	}
	if pattern == "fan_out" || pattern == "fan_out_sequential" {
		for i := range children {
			children[i] = retrying(children[i], policyOf(resources))
		}
	}
	var broker enginefix.Output
	switch pattern {
	case "fan_out", "fan_out_fail_fast":
		broker = fanOut{children}
	case "fan_out_sequential", "fan_out_sequential_fail_fast":
		broker = sequential{children}
	case "round_robin":
		broker = &roundRobin{outputs: children}
	case "greedy":
		broker = &greedy{outputs: children, waiting: make(chan enginefix.Transaction)}
	default:
		return nil, fmt.Errorf("there is no broker pattern %q", pattern)
	}
	if batching != nil {
		broker = batchedOutput{broker, newBatcher(batching, resources)}
	}
	return broker, nil
}

// fanOut writes each message to all of its outputs at once. It waits for them all even if one rejects, since only then is it
// known what must be replayed.
type fanOut struct{ outputs }

func (f fanOut) Write(ctx context.Context, t enginefix.Transaction) {
	acks := NewAckGroup(t.Ack)
	for _, output := range f.outputs {
		output.Write(ctx, enginefix.Transaction{Messages: t.Messages.Copy(), Ack: acks.Add()})
	}
	acks.Done(nil)
}

// sequential gives each of its outputs what the one before delivered.
type sequential struct{ outputs }

func (s sequential) Write(ctx context.Context, t enginefix.Transaction) {
	writeTraced(ctx, s.outputs[0], t.Messages, func(b *trackedBatch, rejected []*origin, err error) {
		passUpRejections(rejected)
		var delivered service.MessageBatch
		for _, o := range b.origins {
			if len(rejected) > 0 && rejected[0] == o {
				rejected = rejected[1:]
			} else {
				delivered = append(delivered, o.message)
			}
		}
		acks := NewAckGroup(t.Ack)
		if len(s.outputs) > 1 && len(delivered) > 0 {
			sequential{s.outputs[1:]}.Write(ctx, enginefix.Transaction{Messages: delivered, Ack: acks.Add()})
		}
		acks.Done(err)
	})
}

// roundRobin gives its outputs a batch each in turn.
type roundRobin struct {
	outputs
	count atomic.Uint64
}

func (r *roundRobin) Write(ctx context.Context, t enginefix.Transaction) {
	r.outputs[(r.count.Add(1)-1)%uint64(len(r.outputs))].Write(ctx, t)
}

// greedy gives each batch to the first of its outputs that is free.
type greedy struct {
	outputs
	waiting chan enginefix.Transaction
	close   context.CancelFunc
}

const connectionCheck = 10 * time.Millisecond

func (g *greedy) Open(ctx context.Context) error {
	ctx, g.close = context.WithCancel(ctx)
	for _, output := range g.outputs {
		go g.feed(ctx, output)
	}
	return g.outputs.Open(ctx)
}

// feed takes no batch for an output that is not connected, which might keep it for ever.
func (g *greedy) feed(ctx context.Context, output enginefix.Output) {
	for {
		waiting, recheck := g.waiting, (<-chan time.Time)(nil)
		if slices.ContainsFunc(output.Connections(), func(c *enginefix.Connection) bool { return !c.Connected }) {
			waiting, recheck = nil, time.After(connectionCheck)
		}
		select {
		case t := <-waiting:
			output.Write(ctx, t)
		case <-recheck:
		case <-ctx.Done():
			return
		}
	}
}

func (g *greedy) Write(ctx context.Context, t enginefix.Transaction) {
	handOver(ctx, t, g.waiting, nil)
}

func (g *greedy) Close() {
	g.outputs.Close()
	g.close()
}
