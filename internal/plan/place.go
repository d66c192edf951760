package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// Place is where a component stands.
type Place struct {
	// Stream is the id of its stream in streams mode, and otherwise empty.
	Stream string
	// Path leads to it from the top of the config, as `output`, `fallback`, `1`.
	Path  []string
	Label string
}

// PlaceOf returns the place of the component that was given these resources.
func PlaceOf(resources *service.Resources) Place {
	stream, path := enginefix.PlaceOf(resources)
	return Place{stream, path, resources.Label()}
}

// String gives the stream and the path, as "orders output.fallback.1".
func (p Place) String() string { return strings.TrimSpace(p.Stream + " " + strings.Join(p.Path, ".")) }

// Name is what errors call the component: its label, or failing that its path.
func (p Place) Name() string {
	if p.Label != "" {
		return p.Label
	}
	return strings.Join(p.Path, ".")
}

// Section is the top-level field that holds the component, as `input` or `cache_resources`.
func (p Place) Section() string {
	if len(p.Path) == 0 {
		return ""
	}
	return p.Path[0]
}

// InStream is false for a resource, which outlives the streams that use it.
func (p Place) InStream() bool {
	return slices.Contains([]string{"input", "buffer", "pipeline", "output"}, p.Section())
}

// IsResource reports whether the component is a resource itself, and not inside one.
func (p Place) IsResource() bool { return len(p.Path) == 1 && !p.InStream() }

// IsTopLevel reports whether the component is a stream's input, buffer or output, or one of its pipeline's own processors.
func (p Place) IsTopLevel() bool {
	_, inPipeline := p.PipelineIndex()
	return inPipeline || p.InStream() && len(p.Path) == 1
}

// PipelineIndex returns a processor's index, if it stands directly in `pipeline.processors`.
func (p Place) PipelineIndex() (int, bool) {
	if len(p.Path) != 3 || p.Section() != "pipeline" {
		return 0, false
	}
	index, err := strconv.Atoi(p.Path[2])
	return index, err == nil
}

// IsOutermostProcessor is false for a processor that another one calls, or that is a resource.
func (p Place) IsOutermostProcessor() bool {
	return len(p.Path) > 2 && p.Section() != "processor_resources" && slices.Index(p.Path, "processors") == len(p.Path)-2
}

// IsDynamicOutput reports whether the component is one of the outputs of a `dynamic`.
func (p Place) IsDynamicOutput() bool {
	return len(p.Path) > 3 && slices.Equal(p.Path[len(p.Path)-3:len(p.Path)-1], []string{"dynamic", "outputs"})
}

// IsInside reports whether any of the components around this one has one of these types.
func (p Place) IsInside(types ...string) bool {
	return slices.ContainsFunc(p.Path, func(step string) bool { return slices.Contains(types, step) })
}

// RunsInTurn reports whether a message meets this processor and the pipeline's others one after another.
func (p Place) RunsInTurn() bool { return p.Section() == "pipeline" && !p.IsInside("workflow") }

// LastsAsLongAsStream is false for an input that comes and goes inside another.
func (p Place) LastsAsLongAsStream() bool {
	return p.Section() == "input" && !p.IsInside("sequence", "read_until", "dynamic")
}

// RejectsToInput is false for an output whose rejections another output may take or drop.
func (p Place) RejectsToInput() bool {
	return p.Section() == "output" && !p.IsInside("fallback", "drop_on")
}
