package link

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// logHandler passes the engine's log to Python, each line under its component's label.
type logHandler struct {
	level slog.Level
	label string
	send  func(level slog.Level, text string)

	readFailures *readFailures
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	text := strings.TrimSpace(record.Message)
	if cause, found := strings.CutPrefix(text, "Failed to read message: "); found {
		h.readFailures.add(cause)
	}
	if h.label != "" {
		text = h.label + ": " + text
	}
	h.send(record.Level, text)
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		if attr.Key == "label" && attr.Value.String() != holderLabel {
			h.label = attr.Value.String()
		}
	}
	return h
}

func (h logHandler) WithGroup(string) slog.Handler { return h }

// readFailures tells when an input has been failing to read for too long. Inputs such as `file` count
// as connected before they have opened anything, and report a failure to do so only in the log.
type readFailures struct {
	limit  time.Duration // 0 is none
	once   sync.Once
	first  time.Time
	tooOld chan error
}

func newReadFailures(limit time.Duration) *readFailures {
	return &readFailures{limit: limit, tooOld: make(chan error, 1)}
}

func (f *readFailures) add(cause string) {
	f.once.Do(func() { f.first = time.Now() })
	if f.limit == 0 || time.Since(f.first) < f.limit {
		return
	}
	select {
	case f.tooOld <- fmt.Errorf("the input could not read within %v: %s", f.limit, cause):
	default:
	}
}
