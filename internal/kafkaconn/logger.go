package kafkaconn

import (
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

// WithLogger sends a client's warnings and errors, such as a lost broker, to the engine's log.
func WithLogger(log *service.Logger) kgo.Opt {
	return kgo.WithLogger(engineLogger{log})
}

type engineLogger struct{ log *service.Logger }

func (engineLogger) Level() kgo.LogLevel { return kgo.LogLevelWarn }

// Log reports errors as warnings too: the client retries them, and returns those that it gives up on.
func (l engineLogger) Log(_ kgo.LogLevel, msg string, pairs ...any) {
	// The client also says this of a new group's first commit, made before any fetch. A real expulsion has its own errors.
	if strings.HasPrefix(msg, "received an OffsetCommitResponse after our group session has ended") {
		return
	}
	var line strings.Builder
	line.WriteString(msg)
	for i := 0; i+1 < len(pairs); i += 2 {
		fmt.Fprintf(&line, ", %v: %v", pairs[i], pairs[i+1])
	}
	l.log.Warn(line.String())
}
