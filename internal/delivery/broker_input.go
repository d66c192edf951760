package delivery

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// The `batched` and `broker` inputs are ours because the engine's start their batchers before anything can replace those.

func newBatchedInput(config *service.ParsedConfig, resources *service.Resources) (enginefix.Input, error) {
	child, err := config.FieldInput("child")
	if err != nil {
		return nil, err
	}
	policy, err := config.FieldBatchPolicy("policy")
	if err != nil {
		return nil, err
	}
	batching, err := policy.NewBatcher(resources)
	if err != nil {
		return nil, err
	}
	return batchedInput{enginefix.InputOf(child), newBatcher(batching, resources)}, nil
}

func newBrokerInput(config *service.ParsedConfig, resources *service.Resources) (enginefix.Input, error) {
	copies, err := config.FieldInt("copies")
	if err != nil {
		return nil, err
	}
	var children fanIn
	for range max(copies, 1) {
		owned, err := config.FieldInputList("inputs")
		if err != nil {
			return nil, err
		}
		for _, each := range owned {
			children = append(children, &fanInChild{Input: enginefix.InputOf(each)})
		}
	}
	if len(children) == 0 {
		return nil, errNoInputs
	}
	batching, err := batchPolicy(config, resources, "batching")
	if batching == nil {
		return children, err
	}
	return batchedInput{children, newBatcher(batching, resources)}, nil
}

// fanIn reads several inputs at once, until all have ended.
type fanIn []*fanInChild

type fanInChild struct {
	enginefix.Input
	ended atomic.Bool
}

func (children fanIn) Run(ctx context.Context, send enginefix.Send) {
	var running sync.WaitGroup
	for _, child := range children {
		running.Go(func() {
			child.Run(ctx, send)
			child.ended.Store(true)
		})
	}
	running.Wait()
}

func (children fanIn) Stop() {
	for _, child := range children {
		child.Stop()
	}
}

// Connections leaves out the inputs that have ended well, since the stream is still ready without them.
func (children fanIn) Connections() (all []*enginefix.Connection) {
	for _, child := range children {
		if own := child.Connections(); !child.ended.Load() || slices.ContainsFunc(own, hasReadError) {
			all = append(all, own...)
		}
	}
	return all
}
