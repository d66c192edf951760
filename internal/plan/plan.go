// Package plan reads a stream's config: where each component stands, and what it does with batches and failures.
//
// The engine shows a plugin no config but its own, and templates, resources and `dynamic` add components that the file
// does not show. So each component is read once, as the engine makes it, and that is before any message can reach it.
package plan

import (
	"sync"
	"sync/atomic"
)

// Plan is what is known of a stream as a whole, or of the resources that streams share.
type Plan struct {
	hasBuffer, hasPipeline, hasMergingBranch atomic.Bool
	isBranch                                 sync.Map // By the label of each processor resource that has been made.
}

// AddBuffer records the stream's buffer.
func (p *Plan) AddBuffer() { p.hasBuffer.Store(true) }

// AddProcessor records a processor, and returns what it does. fields gives its config.
func (p *Plan) AddProcessor(place Place, name string, fields func() any) Processor {
	processor := readProcessor(name, fields)
	if place.Section() == "pipeline" {
		p.hasPipeline.Store(true)
	}
	if processor.IsSharedBranch = name == "branch" && place.IsResource(); processor.IsSharedBranch && processor.Merges {
		p.hasMergingBranch.Store(true)
	}
	if place.IsResource() {
		p.isBranch.Store(place.Label, processor.IsSharedBranch)
	}
	return processor
}

// MayBeBranch is true for a processor resource that is a `branch`, or has not been made yet.
func (p *Plan) MayBeBranch(label string) bool {
	isBranch, isMade := p.isBranch.Load(label)
	return !isMade || isBranch.(bool)
}

// HasBuffer reports whether the pipeline reads from a buffer, rather than from the input.
func (p *Plan) HasBuffer() bool { return p.hasBuffer.Load() }

// CanReorder reports whether batches may overtake each other, as they do on a pipeline's threads.
func (p *Plan) CanReorder() bool { return p.hasPipeline.Load() }

// HasMergingBranch reports whether a resource that is a `branch` reads other messages of its batch.
func (p *Plan) HasMergingBranch() bool { return p.hasMergingBranch.Load() }
