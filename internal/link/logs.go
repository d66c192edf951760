package link

import (
	"context"
	"log/slog"
	"strings"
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
	if record.Level >= slog.LevelError && h.readFailures.take(text) {
		return nil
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
