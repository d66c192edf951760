package link

import (
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// inputFiles is the part of an input's config that names files, or inputs that may.
type inputFiles struct {
	File, CSV struct {
		Paths          []string
		DeleteOnFinish bool `json:"delete_on_finish"`
	}
	Broker, Sequence struct{ Inputs []inputFiles }
	Batched          struct{ Child *inputFiles }
	ReadUntil        struct{ Input *inputFiles } `json:"read_until"`
}

// checkPatterns warns of each pattern that matches no file, which the engine passes over in silence. It fails if the
// input has no file at all, unless it deletes what it reads, and so leaves an empty folder in the normal course.
func checkPatterns(config json.RawMessage, logger *slog.Logger) error {
	var in inputFiles
	_ = json.Unmarshal(config, &in) // The lint reports a bad config.
	unmatched, own := in.unmatched(), len(in.File.Paths)+len(in.CSV.Paths)
	if own > 0 && len(unmatched) == own && !in.File.DeleteOnFinish && !in.CSV.DeleteOnFinish {
		return fmt.Errorf("the input could not read: no file matches %q", unmatched)
	}
	for _, pattern := range unmatched {
		logger.Warn(fmt.Sprintf("no file matches %q", pattern))
	}
	return nil
}

func (in *inputFiles) unmatched() []string {
	if in == nil {
		return nil
	}
	patterns := append(in.Batched.Child.unmatched(), in.ReadUntil.Input.unmatched()...)
	for _, child := range append(in.Broker.Inputs, in.Sequence.Inputs...) {
		patterns = append(patterns, child.unmatched()...)
	}
	for _, pattern := range append(in.File.Paths, in.CSV.Paths...) {
		if paths, err := service.Globs(service.OSFS(), pattern); err == nil && len(paths) == 0 {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}
