package prometheus

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redpanda-data/benthos/v4/public/service"
)

type kind string

const (
	kindCounter kind = "counter"
	kindGauge   kind = "gauge"
	kindTimer   kind = "timer"

	maxReports = 100
)

type timings struct {
	histograms bool
	buckets    []float64
	objectives map[float64]float64
}

// instruments makes the metrics that the engine asks for. Users' code chooses their names, labels and values, so none
// of these may panic the Prometheus client. It is an unchecked collector, so one name may have several sets of labels.
type instruments struct {
	timings timings
	log     *service.Logger

	mu       sync.Mutex
	families map[string]*family // by name
	reported map[string]bool
}

type family struct {
	kind    kind
	vectors map[string]*vector // by sorted labels
}

type vector struct {
	*prometheus.MetricVec
	members map[prometheus.Metric]bool
}

func newInstruments(t timings, log *service.Logger) *instruments {
	return &instruments{
		timings:  t,
		log:      log,
		families: map[string]*family{},
		reported: map[string]bool{},
	}
}

func (in *instruments) Describe(chan<- *prometheus.Desc) {}

func (in *instruments) Collect(metrics chan<- prometheus.Metric) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range in.families {
		for _, v := range f.vectors {
			v.Collect(metrics)
		}
	}
}

func (in *instruments) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	series := in.series(kindCounter, name, labels)
	return func(values ...string) service.MetricsExporterCounter {
		if metric, ok := series(values).(prometheus.Counter); ok {
			return counter{metric, name, in}
		}
		return discard{}
	}
}

func (in *instruments) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	series := in.series(kindGauge, name, labels)
	return func(values ...string) service.MetricsExporterGauge {
		if metric, ok := series(values).(prometheus.Gauge); ok {
			return gauge{metric}
		}
		return discard{}
	}
}

func (in *instruments) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	series, unit := in.series(kindTimer, name, labels), time.Nanosecond
	if in.timings.histograms {
		unit = time.Second
	}
	return func(values ...string) service.MetricsExporterTimer {
		if metric, ok := series(values).(prometheus.Observer); ok {
			return timer{metric, unit}
		}
		return discard{}
	}
}

// series returns a function that finds the metric for some label values, or nil if there can be none.
func (in *instruments) series(k kind, name string, labels []string) func([]string) prometheus.Metric {
	name, labels = legalName(name, illegalInName), legalLabels(k, labels)
	return func(values []string) prometheus.Metric {
		metric, err := in.find(k, name, labels, values)
		if err != nil {
			in.reportOnce(fmt.Sprintf("The %s %s is left out: %v", k, name, err))
		}
		return metric
	}
}

func (in *instruments) find(k kind, name string, labels, values []string) (prometheus.Metric, error) {
	if len(values) != len(labels) {
		return nil, fmt.Errorf("it has %d labels, and got %d values", len(labels), len(values))
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	f := in.families[name]
	if f == nil {
		f = &family{kind: k, vectors: map[string]*vector{}}
		in.families[name] = f
	}
	if f.kind != k {
		return nil, fmt.Errorf("a %s has that name", f.kind)
	}
	labels, values = sortedByLabel(labels, values)
	key := strings.Join(labels, " ")
	if f.vectors[key] == nil {
		f.vectors[key] = &vector{in.newVector(k, name, labels), map[prometheus.Metric]bool{}}
	}
	metric, err := f.vectors[key].GetMetricWithLabelValues(values...)
	if err == nil {
		f.vectors[key].members[metric] = true
	}
	return metric, err
}

// Remove forgets a series, and with the last one its name. It is called when a stream has been deleted.
func (in *instruments) Remove(k, name string, labels, values []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	name = legalName(name, illegalInName)
	f := in.families[name]
	if f == nil || f.kind != kind(k) {
		return
	}
	labels, values = sortedByLabel(legalLabels(f.kind, labels), values)
	key := strings.Join(labels, " ")
	if v := f.vectors[key]; v != nil {
		metric, _ := v.GetMetricWithLabelValues(values...)
		v.DeleteLabelValues(values...)
		if delete(v.members, metric); len(v.members) == 0 {
			delete(f.vectors, key)
		}
	}
	if len(f.vectors) == 0 {
		delete(in.families, name)
	}
}

func sortedByLabel(labels, values []string) (sortedLabels, sortedValues []string) {
	sortedLabels, sortedValues = slices.Sorted(slices.Values(labels)), make([]string, len(values))
	for i, label := range labels {
		sortedValues[slices.Index(sortedLabels, label)] = strings.ToValidUTF8(values[i], "\uFFFD")
	}
	return sortedLabels, sortedValues
}

func (in *instruments) newVector(k kind, name string, labels []string) *prometheus.MetricVec {
	help := "A " + string(k) + " of the pipeline."
	switch {
	case k == kindCounter:
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels).MetricVec
	case k == kindGauge:
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels).MetricVec
	case in.timings.histograms:
		options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: in.timings.buckets}
		return prometheus.NewHistogramVec(options, labels).MetricVec
	default:
		return newSummaryVec(prometheus.NewDesc(name, help, labels, nil), in.timings.objectives)
	}
}

// reportOnce logs a mistake that would otherwise repeat for every message or scrape.
func (in *instruments) reportOnce(problem string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.reported[problem] && len(in.reported) < maxReports {
		in.reported[problem] = true
		in.log.Error(problem)
	}
}

var (
	illegalInName  = regexp.MustCompile(`[^a-zA-Z0-9_:]`)
	illegalInLabel = regexp.MustCompile(`[^a-zA-Z0-9_]`)
)

func legalName(name string, illegal *regexp.Regexp) string {
	if name == "" || (name[0] >= '0' && name[0] <= '9') {
		name = "_" + name
	}
	return illegal.ReplaceAllString(name, "_")
}

// legalLabels renames a label that is reserved or repeated, as Prometheus does when a target's label clashes.
func legalLabels(k kind, labels []string) []string {
	legal := make([]string, 0, len(labels))
	for _, label := range labels {
		label = legalName(label, illegalInLabel)
		for slices.Contains(legal, label) || strings.HasPrefix(label, "__") ||
			(k == kindTimer && (label == "quantile" || label == "le")) {
			label = "exported_" + label
		}
		legal = append(legal, label)
	}
	return legal
}

type counter struct {
	metric prometheus.Counter
	name   string
	owner  *instruments
}

func (c counter) Incr(count int64) { c.IncrFloat64(float64(count)) }

func (c counter) IncrFloat64(count float64) {
	if count >= 0 {
		c.metric.Add(count)
		return
	}
	c.owner.reportOnce("The counter " + c.name + " ignores steps that are negative or NaN: use a gauge for what can fall")
}

type gauge struct{ metric prometheus.Gauge }

func (g gauge) Set(value int64)          { g.metric.Set(float64(value)) }
func (g gauge) SetFloat64(value float64) { g.metric.Set(value) }

type timer struct {
	metric prometheus.Observer
	unit   time.Duration
}

func (t timer) Timing(nanoseconds int64) { t.metric.Observe(float64(nanoseconds) / float64(t.unit)) }

type discard struct{}

func (discard) Incr(int64)   {}
func (discard) Set(int64)    {}
func (discard) Timing(int64) {}
