// Symptom: the engine's interface for metrics names internal types. They are inferred as in internal_types.go.
// Engine: internal/component/metrics/type.go, internal/manager/mock/manager.go.
// Test: tests/connectors/test_metric_limits.py.

package enginefix

import (
	"net/http"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type metricsConversions struct {
	// discarding is the engine's exporter that does nothing.
	discarding any
	open       func(metrics any, metric Metric) func(values []string) any
	// filter returns metrics with a filter before them. The exporter is nil for those of a stream.
	filter func(exporter *Exporter, metrics any, filter MetricsFilter) any
}

var metricsTypes metricsConversions

func init() {
	manager := parameterOf(service.MockResourcesOptFn(nil))
	metricsTypes = metricsConversionsFor(manager.Metrics, fieldOf(service.MockResources().Metrics(), "t").Interface())
}

type (
	vector[H any] interface{ With(...string) H }

	// C, G and T are the handles of a counter, a gauge and a timer, and CV, GV and TV their vectors.
	engineMetrics[C, G, T, CV, GV, TV any] interface {
		GetCounter(string) C
		GetGauge(string) G
		GetTimer(string) T
		GetCounterVec(string, ...string) CV
		GetGaugeVec(string, ...string) GV
		GetTimerVec(string, ...string) TV
		HandlerFunc() http.HandlerFunc
		Close() error
	}
)

func metricsConversionsFor[M engineMetrics[C, G, T, CV, GV, TV], CV vector[C], GV vector[G], TV vector[T], C, G, T any](
	_ func() M, discarding any,
) metricsConversions {
	return metricsConversions{
		discarding: discarding,
		open: func(metrics any, metric Metric) func([]string) any {
			switch metrics := metrics.(M); metric.Kind {
			case Counter:
				return opener(metrics.GetCounterVec(metric.Name, metric.Labels...).With)
			case Gauge:
				return opener(metrics.GetGaugeVec(metric.Name, metric.Labels...).With)
			default:
				return opener(metrics.GetTimerVec(metric.Name, metric.Labels...).With)
			}
		},
		filter: func(exporter *Exporter, metrics any, filter MetricsFilter) any {
			return &filteredMetrics[C, G, T, CV, GV, TV]{metrics.(M), discarding.(M), exporter, filter}
		},
	}
}

func opener[H any](with func(...string) H) func([]string) any {
	return func(values []string) any { return with(values...) }
}

type filteredMetrics[C, G, T, CV, GV, TV any] struct {
	engineMetrics[C, G, T, CV, GV, TV]
	discarding engineMetrics[C, G, T, CV, GV, TV]
	exporter   *Exporter
	filter     MetricsFilter
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) unfiltered() *Exporter { return f.exporter }

func (f *filteredMetrics[C, G, T, CV, GV, TV]) finder(metric Metric) func([]string) any {
	return f.filter(metric, func(values []string) any { return metricsTypes.open(f.engineMetrics, metric)(values) })
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) GetCounterVec(name string, labels ...string) CV {
	return any(filteredVector[C]{f.finder(Metric{Counter, name, labels}), f.discarding.GetCounter("")}).(CV)
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) GetGaugeVec(name string, labels ...string) GV {
	return any(filteredVector[G]{f.finder(Metric{Gauge, name, labels}), f.discarding.GetGauge("")}).(GV)
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) GetTimerVec(name string, labels ...string) TV {
	return any(filteredVector[T]{f.finder(Metric{Timer, name, labels}), f.discarding.GetTimer("")}).(TV)
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) GetCounter(name string) C {
	return any(f.GetCounterVec(name)).(vector[C]).With()
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) GetGauge(name string) G {
	return any(f.GetGaugeVec(name)).(vector[G]).With()
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) GetTimer(name string) T {
	return any(f.GetTimerVec(name)).(vector[T]).With()
}

func (f *filteredMetrics[C, G, T, CV, GV, TV]) HandlerFunc() http.HandlerFunc {
	serve := f.engineMetrics.HandlerFunc()
	if serve == nil || f.exporter == nil {
		return serve
	}
	return func(w http.ResponseWriter, r *http.Request) {
		f.exporter.BeforeServing()
		serve(w, r)
	}
}

type filteredVector[H any] struct {
	find       func([]string) any
	discarding H
}

func (v filteredVector[H]) With(values ...string) H {
	if handle, ok := v.find(values).(H); ok {
		return handle
	}
	return v.discarding
}
