// Symptom: every exporter, and each stream's own statistics, keep every series for ever, and a plugin cannot stand before them.
// Engine: internal/bundle/metrics.go, internal/component/metrics (combine.go, local.go), internal/stream/manager/type.go.
// Test: tests/connectors/test_metric_limits.py.

package enginefix

import (
	"reflect"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// MetricKind is "counter", "gauge" or "timer".
type MetricKind string

// The kinds of metric.
const (
	Counter MetricKind = "counter"
	Gauge   MetricKind = "gauge"
	Timer   MetricKind = "timer"
)

// Metric is a name with the names of its labels, as they are after `metrics.mapping`.
type Metric struct {
	Kind   MetricKind
	Name   string
	Labels []string
}

// Series is a metric with a value for each label.
type Series struct {
	Metric
	Values []string
}

// MetricsFilter stands before an exporter. For a metric, it gives what finds the handle of a series, or nil to discard
// the series' values. Only open can make a handle.
type MetricsFilter func(metric Metric, open func(values []string) any) func(values []string) any

// Exporter is a metrics exporter that has been made.
type Exporter struct {
	Log *service.Logger
	// Filter and BeforeServing are for the hook to set. The filter gets the metrics that belong to no stream of `streams` mode.
	Filter        MetricsFilter
	BeforeServing func()
	// ForStream is for the hook to set too. It gives the filter for one stream of `streams` mode.
	ForStream func(StreamMetrics) MetricsFilter

	made any
}

// Remove makes an exporter forget some series. A plugin takes part by having a method Remove(kind, name, labels, values).
func (e *Exporter) Remove(series []Series) {
	plugin, found := optionalField(reflect.ValueOf(e.made), "airGapped")
	if !found {
		return
	}
	if remover, ok := plugin.Interface().(interface {
		Remove(string, string, []string, []string)
	}); ok {
		for _, each := range series {
			remover.Remove(string(each.Kind), each.Name, each.Labels, each.Values)
		}
	} else if local, found := optionalField(plugin, "local"); found { // `json_api` and `logger`.
		removeLocally(local, series)
	}
}

// StreamMetrics are a stream's own statistics, which /streams/ID/stats serves. They are new for each stream that is made.
type StreamMetrics struct{ local any }

// Remove forgets some series. Their timers would otherwise stay in a global list.
func (s StreamMetrics) Remove(series []Series) { removeLocally(reflect.ValueOf(s.local), series) }

func removeLocally(local reflect.Value, series []Series) {
	handles := map[any]bool{}
	for _, each := range series {
		handles[metricsTypes.open(local.Interface(), each.Metric)(each.Values)] = true
	}
	mutex := field(local, "mut").Addr().Interface().(*sync.Mutex)
	mutex.Lock()
	defer mutex.Unlock()
	for _, name := range []string{"flatCounters", "flatTimings"} {
		byPath := field(local, name)
		for path, handle := range byPath.Seq2() {
			if !handles[handle.Interface()] {
				continue
			}
			if timer, found := optionalField(handle, "t"); found {
				call(timer, "Stop")
			}
			byPath.SetMapIndex(path, reflect.Value{})
		}
	}
}

// ExistingStreams returns, in `streams` mode only, a function that visits the set of streams while none can be added. That
// does nothing while a stream is being made, or once the engine is stopping.
func ExistingStreams(summary *service.RunningStreamSummary) func(visit func(map[StreamMetrics]bool)) {
	manager := fieldOf(summary, "c")
	if _, found := optionalField(manager, "streams"); !found {
		return nil
	}
	mutex := field(manager, "lock").Addr().Interface().(*sync.Mutex)
	return func(visit func(map[StreamMetrics]bool)) {
		if !mutex.TryLock() {
			return
		}
		defer mutex.Unlock()
		if field(manager, "closed").Bool() {
			return
		}
		existing := map[StreamMetrics]bool{}
		for _, status := range field(manager, "streams").Seq2() {
			existing[StreamMetrics{field(status, "metrics").Interface()}] = true
		}
		visit(existing)
	}
}

// InterceptMetrics calls the hook for each exporter that is made, of those registered so far. Call it after Intercept.
func InterceptMetrics(hook func(*Exporter)) {
	wrapConstructors("metrics", func(engine constructor, arguments []reflect.Value) []reflect.Value {
		results := engine.function.Call(arguments)
		if results[1].IsNil() {
			exporter := &Exporter{Log: resourcesOf(arguments[1]).Logger(), made: results[0].Interface()}
			hook(exporter)
			results[0] = settableCopy(results[0])
			results[0].Set(reflect.ValueOf(metricsTypes.filter(exporter, exporter.made, exporter.Filter)))
		}
		return results
	})
	// The input is the first of a stream's components to be made.
	wrapConstructors("inputs", func(engine constructor, arguments []reflect.Value) []reflect.Value {
		if stats, found := optionalField(arguments[1], "stats"); found {
			filterStream(field(stats, "child"))
		}
		return engine.function.Call(arguments)
	})
}

// filterStream takes a stream's pair of the exporter and its own statistics, and puts one filter before both.
func filterStream(pair reflect.Value) {
	first, isPair := optionalField(pair, "t1")
	if !isPair {
		return
	}
	filtered, ok := first.Interface().(interface{ unfiltered() *Exporter })
	if !ok || filtered.unfiltered() == nil {
		return
	}
	exporter, second := filtered.unfiltered(), field(pair, "t2")
	both := settableCopy(pair.Elem().Elem()).Addr()
	field(both, "t1").Set(reflect.ValueOf(exporter.made))
	first.Set(reflect.ValueOf(metricsTypes.filter(nil, both.Interface(), exporter.ForStream(StreamMetrics{second.Interface()}))))
	second.Set(reflect.ValueOf(metricsTypes.discarding))
}
