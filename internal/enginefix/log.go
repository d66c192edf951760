// Symptom: the engine logs to standard output unless the whole output is `stdout`, so its log mixes with the data of a
// `stdout` inside another output, or of a script that prints. It reports a failure to read only in its log, and has no
// way to filter what it logs or prints.
// Engine: internal/cli/common/{logger,opts}.go, internal/log/logrus.go, internal/component/input/async_reader.go.
// Test: tests/delivery/test_files.py, tests/link/test_link_components.py and tests/streams/test_secrets.py.

package enginefix

import (
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/sirupsen/logrus"
)

// SetOutputs says where a command prints. One that runs streams logs to either. Call it before the config is read.
func SetOutputs(builder *service.CLIOptBuilder, stdout, stderr io.Writer) {
	fieldOf(builder, "opts", "Stdout").Set(reflect.ValueOf(stdout))
	fieldOf(builder, "opts", "Stderr").Set(reflect.ValueOf(stderr))
}

// FilterLog passes the text of each entry through filter, before it is escaped for the log's format.
func FilterLog(logger *service.Logger, filter func(string) string) {
	fieldOf(logger, "m", "entry").Interface().(*logrus.Entry).Logger.AddHook(logFilter(filter))
}

type logFilter func(string) string

func (logFilter) Levels() []logrus.Level { return logrus.AllLevels }

func (filter logFilter) Fire(entry *logrus.Entry) error {
	entry.Message = filter(entry.Message)
	for name, value := range entry.Data {
		switch name {
		case "label", "path", "stream", "@service", "benthos_version": // Readers of the log select by these.
		default:
			text := fmt.Sprint(value)
			if filtered := filter(text); filtered != text {
				entry.Data[name] = filtered
			}
		}
	}
	return nil
}

// ReadFailure returns the cause, if a line of the log reports an input's failure to read.
func ReadFailure(line string) (cause string, found bool) {
	return strings.CutPrefix(line, "Failed to read message: ")
}
