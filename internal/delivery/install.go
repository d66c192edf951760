package delivery

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
)

var installed atomic.Bool

// Install puts delivery around every component that is registered so far. Call it before any is made. It fails if the
// engine is not the one that it was written for.
var Install = sync.OnceValue(func() error {
	if err := enginefix.Check(); err != nil {
		return err
	}
	if err := replaceCheckingProcessors(); err != nil {
		return err
	}
	enginefix.Intercept(enginefix.Hooks{Input: makeInput, Buffer: makeBuffer, Processor: makeProcessor, Output: makeOutput})
	installed.Store(true)
	return nil
})

// These take the place of the engine's components of the same names.
var (
	ownInputs = map[string]func(*service.ParsedConfig, *service.Resources) (enginefix.Input, error){
		"batched": newBatchedInput, "broker": newBrokerInput, "read_until": newReadUntil, "sequence": newSequence,
	}
	ownOutputs = map[string]func(*service.ParsedConfig, *service.Resources) (enginefix.Output, error){
		"broker": newBrokerOutput, "fallback": newFallback, "reject_errored": newRejectErrored, "switch": newSwitch,
	}
)

func makeOwn[T any](c *enginefix.Component, constructor func(*service.ParsedConfig, *service.Resources) (T, error)) (made T, err error) {
	config, err := c.Config()
	if err != nil {
		return made, err
	}
	return constructor(config, c.Resources)
}

func makeInput(c *enginefix.Component, engine func() (enginefix.Input, error)) (enginefix.Input, error) {
	place := plan.PlaceOf(c.Resources)
	if place.IsTopLevel() {
		beginStream(c.Resources)
	}
	var processors []enginefix.Processor
	input, err := makeBareInput(c, engine)
	if err == nil {
		processors, err = c.Processors()
	}
	if len(processors) > 0 {
		input = processedInput{input, &chain{processors: processors, divided: &streamOf(c.Resources).overlaps}}
	}
	switch s := streamOf(c.Resources); {
	case err != nil:
		return nil, failedToStart(c, err)
	case place.IsTopLevel():
		s.setInput(input)
		return streamInput{input, s}, nil
	case place.IsResource():
		s.inputResources.Store(place.Label, input)
	}
	return input, nil
}

func makeBareInput(c *enginefix.Component, engine func() (enginefix.Input, error)) (enginefix.Input, error) {
	if constructor, isOwn := ownInputs[c.Name]; isOwn && !joins(c) {
		return makeOwn(c, constructor)
	}
	setInputDefaults(c)
	input, err := makeLimitedInput(c, engine)
	switch {
	case err != nil:
		return nil, err
	case c.Name == "resource":
		label, _ := c.Fields().(string)
		return resourceReader{input, label, streamOf(c.Resources), sharedStream(c.Resources)}, nil
	case c.Name == "dynamic": // It only passes on what other inputs read.
		return input, nil
	}
	return reportingReadError(newSource(c, input)), nil
}

// joins reports whether an input is a `sequence` that makes new messages of those that its children read.
func joins(c *enginefix.Component) bool {
	config, err := c.Config()
	if c.Name != "sequence" || err != nil {
		return false
	}
	kind, _ := config.FieldString("sharded_join", "type")
	return kind != "none"
}

func makeBuffer(c *enginefix.Component, engine func() (enginefix.Input, error)) (enginefix.Input, error) {
	buffer, err := engine()
	if err != nil {
		return nil, failedToStart(c, err)
	}
	return newStreamBuffer(c, buffer), nil
}

func makeProcessor(
	c *enginefix.Component, engine func() (enginefix.Close, error),
) (func(enginefix.Process) enginefix.Process, error) {
	setProcessorDefaults(c)
	closeProcessor, err := engine()
	if err != nil {
		return nil, failedToStart(c, err)
	}
	streamOf(c.Resources).closeIfDiscarded(closeProcessor)
	return wrapProcessor(c)
}

func makeOutput(c *enginefix.Component, engine func() (enginefix.Output, error)) (enginefix.Output, error) {
	place := plan.PlaceOf(c.Resources)
	var processors []enginefix.Processor
	output, err := makeBareOutput(c, engine)
	if err == nil {
		processors, err = c.Processors()
	}
	if len(processors) > 0 {
		if output = (processedOutput{output, &chain{processors: processors}, output.Write}); !place.IsTopLevel() {
			output = newConcurrent(output)
		}
	}
	switch {
	case err != nil:
		return nil, failedToStart(c, err)
	case place.IsTopLevel():
		return &streamOutput{Output: output, stream: streamOf(c.Resources)}, nil
	case place.IsDynamicOutput(): // The engine would retry its whole batches, and never count an attempt.
		return retrying(output, policyOf(c.Resources)), nil
	}
	return output, nil
}

func makeBareOutput(c *enginefix.Component, engine func() (enginefix.Output, error)) (enginefix.Output, error) {
	if constructor, isOwn := ownOutputs[c.Name]; isOwn {
		return makeOwn(c, constructor)
	}
	if retriesForEver(c) {
		return makeOwn(c, newCountingRetry)
	}
	output, err := engine()
	if plugin, ok := enginefix.OutputPlugin(output).(service.Closer); ok {
		streamOf(c.Resources).closeIfDiscarded(plugin.Close)
	}
	switch {
	case err != nil:
		return nil, err
	case slices.Contains([]string{"resource", "inproc"}, c.Name): // These lead to outputs that have guards of their own.
		return output, nil
	case slices.Contains([]string{"retry", "drop_on", "dynamic"}, c.Name):
		return absorbing{output}, nil
	case c.Name == "http_client":
		enginefix.LimitOutputResponses(output)
	}
	output, batching := enginefix.WithoutBatching(output)
	if output = newGuard(c, output); batching != nil {
		output = batchedOutput{output, newBatcher(batching, c.Resources)}
	}
	return output, nil
}

// failedToStart discards a stream if one of its top-level components cannot be made, and returns the error.
func failedToStart(c *enginefix.Component, err error) error {
	if s := streamOf(c.Resources); plan.PlaceOf(c.Resources).IsTopLevel() && !s.isWhole() {
		s.discard()
	}
	return err
}
