package worker

import (
	"strings"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

type recorder func(value float64, labelValues ...string)

// measure records values for a series: (kind, name, label, label's value, ...).
func (h *Host) measure(series frame.Tuple, values []any) {
	identity := []string{frame.Item[string](series, 0), frame.Item[string](series, 1)}
	var labelValues []string
	for i := 2; i < len(series); i += 2 {
		identity = append(identity, frame.Item[string](series, i))
		labelValues = append(labelValues, frame.Item[string](series, i+1))
	}
	key := strings.Join(identity, " ")
	record, known := h.metrics.Load(key)
	if !known {
		record, _ = h.metrics.LoadOrStore(key, h.newRecorder(identity[0], identity[1], identity[2:]))
	}
	for i := range values {
		record.(recorder)(frame.Item[float64](values, i), labelValues...)
	}
}

func (h *Host) newRecorder(kind, name string, labels []string) recorder {
	metrics := h.Resources.Metrics()
	switch kind {
	case "counter":
		return metrics.NewCounter(name, labels...).IncrFloat64
	case "gauge":
		return metrics.NewGauge(name, labels...).SetFloat64
	default:
		timer := metrics.NewTimer(name, labels...)
		return func(nanoseconds float64, labelValues ...string) { timer.Timing(int64(nanoseconds), labelValues...) }
	}
}
