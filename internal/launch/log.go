package launch

import (
	"bytes"
	"io"
	"os"
	"reflect"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/private"
)

// engineLog keeps the log apart from what a `python` output prints. The engine does that only for its own `stdout`.
var engineLog struct {
	sync.Mutex
	logger      interface{ SetOutput(io.Writer) } // Nil unless the engine chose standard output.
	held        *bytes.Buffer                     // The first lines, while it is not known where they belong.
	stdoutTaken bool
}

// AdoptLog lets TakeStdout move the engine's log. With hold, lines wait for ReleaseLog: in streams mode the engine
// logs before it has read the streams.
func AdoptLog(logger *service.Logger, hold bool) {
	inner := private.Field(reflect.ValueOf(logger), "m", "entry", "Logger")
	if out := private.Field(inner, "Out"); !out.IsValid() || out.Interface() != os.Stdout {
		return
	}
	engineLog.Lock()
	defer engineLog.Unlock()
	engineLog.logger = inner.Interface().(interface{ SetOutput(io.Writer) })
	if engineLog.stdoutTaken {
		moveLog(os.Stderr)
	} else if info, err := os.Stdout.Stat(); hold && err == nil && info.Mode()&os.ModeCharDevice == 0 {
		// Not on a terminal, where the first line decides whether the log has colours.
		engineLog.held = &bytes.Buffer{}
		engineLog.logger.SetOutput(engineLog.held)
	}
}

// TakeStdout records that a config has a `python` output, and so sends the log to standard error.
func TakeStdout() {
	engineLog.Lock()
	defer engineLog.Unlock()
	engineLog.stdoutTaken = true
	if engineLog.logger != nil {
		moveLog(os.Stderr)
	}
}

// ReleaseLog writes any lines that are still held to standard output.
func ReleaseLog() {
	engineLog.Lock()
	defer engineLog.Unlock()
	if engineLog.held != nil {
		moveLog(os.Stdout)
	}
}

func moveLog(to *os.File) {
	engineLog.logger.SetOutput(to) // It waits for a write that is under way.
	if engineLog.held != nil {
		_, _ = engineLog.held.WriteTo(to)
		engineLog.held = nil
	}
}
