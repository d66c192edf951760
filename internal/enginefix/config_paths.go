// Symptom: the engine does not say where it looks for a config when it is given none.
// Engine: internal/cli/common/reader.go.
// Test: tests/streams/test_reloading.py, whose `streams` has no config.

package enginefix

import "github.com/redpanda-data/benthos/v4/public/service"

// DefaultConfigPaths returns the files of which the engine reads the first that exists.
func DefaultConfigPaths(builder *service.CLIOptBuilder) []string {
	return fieldOf(builder, "opts", "ConfigSearchPaths").Interface().([]string)
}
