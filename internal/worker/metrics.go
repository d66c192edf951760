package worker

import (
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

// maxMetrics bounds names, which Python code can make from data. Package series bounds the values of labels.
const maxMetrics = 1000

type recorder func(value float64, labelValues ...string)

// recorders holds a component's metrics, by kind, name and label names.
type recorders struct {
	mutex  sync.Mutex
	known  map[string]recorder
	warned bool
}

// measure records values for a series: (kind, name, label, label's value, ...).
func (h *Host) measure(series frame.Tuple, values []any) {
	identity := []string{frame.Item[string](series, 0), frame.Item[string](series, 1)}
	var labelValues []string
	for i := 2; i < len(series); i += 2 {
		identity = append(identity, frame.Item[string](series, i))
		labelValues = append(labelValues, frame.Item[string](series, i+1))
	}
	if record := h.metrics.find(h.Resources, identity); record != nil {
		for i := range values {
			record(frame.Item[float64](values, i), labelValues...)
		}
	}
}

// find returns nil for a metric that is past the limit.
func (r *recorders) find(resources *service.Resources, identity []string) recorder {
	key := strings.Join(identity, " ")
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if record, known := r.known[key]; known {
		return record
	}
	if len(r.known) >= maxMetrics {
		if !r.warned {
			r.warned = true
			resources.Logger().Warnf("The %s %s and any later new metric are left out: the limit is %d names, or sets of "+
				"label names, for a component. Do not make them from ids", identity[0], identity[1], maxMetrics)
		}
		return nil
	}
	if r.known == nil {
		r.known = map[string]recorder{}
	}
	r.known[key] = newRecorder(resources.Metrics(), identity[0], identity[1], identity[2:])
	return r.known[key]
}

func newRecorder(metrics *service.Metrics, kind, name string, labels []string) recorder {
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
