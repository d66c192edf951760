// Symptom: the engine logs to standard output unless the whole output is `stdout`, so its log mixes with the data of a
// `stdout` inside another output, or of a script that prints. It also reports a failure to read only in its log.
// Engine: internal/cli/common/logger.go, internal/component/input/async_reader.go.
// Test: tests/delivery/test_files.py and tests/link/test_link_components.py.

package enginefix

import (
	"os"
	"reflect"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// LogToStderr has a command that runs streams log to standard error. Call it before the config is read.
func LogToStderr(builder *service.CLIOptBuilder) {
	fieldOf(builder, "opts", "Stdout").Set(reflect.ValueOf(os.Stderr))
}

// ReadFailure returns the cause, if a line of the log reports an input's failure to read.
func ReadFailure(line string) (cause string, found bool) {
	return strings.CutPrefix(line, "Failed to read message: ")
}
