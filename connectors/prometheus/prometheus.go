// Package prometheus registers the `prometheus` metrics exporter. The engine makes it the default once it exists.
package prometheus

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldHistograms     = "use_histogram_timing"
	fieldBuckets        = "histogram_buckets"
	fieldObjectives     = "summary_quantiles_objectives"
	fieldQuantile       = "quantile"
	fieldError          = "error"
	fieldProcessMetrics = "add_process_metrics"
	fieldGoMetrics      = "add_go_metrics"
	fieldFile           = "file_output_path"
)

func spec() *service.ConfigSpec {
	const fraction = `root = if this < 0 || this > 1 { "must be from 0 to 1" }`
	objective := func(quantile, margin float64) any {
		return map[string]any{fieldQuantile: quantile, fieldError: margin}
	}
	return service.NewConfigSpec().
		Summary("Serves metrics to Prometheus at `/metrics` and `/stats` of the HTTP server. It is the default exporter.").
		Description("A character that Prometheus does not allow in a name becomes `_`. A label whose name is taken "+
			"(the engine adds `label` and `path`; timings use `quantile` and `le`; a push adds `job` and `instance`) gets the prefix `exported_`.").
		Fields(
			service.NewBoolField(fieldHistograms).
				Description("Export timings as histograms, in seconds. Otherwise they are summaries, in nanoseconds.").
				Default(false).Example(true).Advanced(),
			service.NewFloatListField(fieldBuckets).
				Description("The upper bounds of the histograms' buckets, in seconds and rising. Empty means 5 ms to 10 s.").
				Default([]any{}).Example([]any{0.001, 0.01, 0.1, 1.0}).Advanced(),
			service.NewObjectListField(fieldObjectives,
				service.NewFloatField(fieldQuantile).
					Description("The quantile, from 0 to 1.").Default(0.0).Example(0.99).LintRule(fraction),
				service.NewFloatField(fieldError).
					Description("The standard error wanted in its rank. It sets the size of the sample, up to 65,536 timings.").Default(0.0).Example(0.001).LintRule(fraction),
			).
				Description("The quantiles that summaries give, from a random sample that is begun again about every five minutes.").
				Default([]any{objective(0.5, 0.05), objective(0.9, 0.01), objective(0.99, 0.001)}).
				Example([]any{objective(0.95, 0.005)}).Advanced(),
			service.NewBoolField(fieldProcessMetrics).
				Description("Also export the process's use of CPU, memory and file descriptors.").
				Default(false).Example(true).Advanced(),
			service.NewBoolField(fieldGoMetrics).
				Description("Also export the Go runtime's metrics, such as garbage collection pauses.").
				Default(false).Example(true).Advanced(),
		).
		Fields(pushFields()...).
		Field(service.NewStringField(fieldFile).
			Description("A file to write all metrics to at shutdown, in Prometheus's text format.").
			Default("").Example("metrics.prom").Advanced())
}

func init() {
	service.MustRegisterMetricsExporter("prometheus", spec(),
		func(conf *service.ParsedConfig, log *service.Logger) (service.MetricsExporter, error) {
			return newExporter(conf, log)
		})
}

type exporter struct {
	*instruments
	registry *prometheus.Registry
	pusher   *pusher // nil without push_url
	file     string
}

func newExporter(conf *service.ParsedConfig, log *service.Logger) (*exporter, error) {
	timings, err := parseTimings(conf)
	if err != nil {
		return nil, err
	}
	e := &exporter{instruments: newInstruments(timings, log), registry: prometheus.NewRegistry()}
	e.registry.MustRegister(e.instruments)
	for field, collector := range map[string]func() prometheus.Collector{
		fieldGoMetrics: func() prometheus.Collector { return collectors.NewGoCollector() },
		fieldProcessMetrics: func() prometheus.Collector {
			return collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})
		},
	} {
		wanted, err := conf.FieldBool(field)
		if err != nil {
			return nil, err
		}
		if wanted {
			e.registry.MustRegister(collector())
		}
	}
	if e.file, err = conf.FieldString(fieldFile); err != nil {
		return nil, err
	}
	if e.pusher, err = startPusher(conf, e, log); err != nil {
		return nil, err
	}
	return e, nil
}

// parseTimings refuses the values on which the Prometheus client would panic.
func parseTimings(conf *service.ParsedConfig) (t timings, err error) {
	if t.histograms, err = conf.FieldBool(fieldHistograms); err != nil {
		return t, err
	}
	if t.buckets, err = conf.FieldFloatList(fieldBuckets); err != nil {
		return t, err
	}
	previous := math.Inf(-1)
	for _, bound := range t.buckets {
		if !(bound > previous) {
			return t, fmt.Errorf("%s must rise, but %v follows %v", fieldBuckets, bound, previous)
		}
		previous = bound
	}
	objectives, err := conf.FieldObjectList(fieldObjectives)
	if err != nil {
		return t, err
	}
	t.objectives = map[float64]float64{}
	for _, objective := range objectives {
		quantile, quantileErr := objective.FieldFloat(fieldQuantile)
		margin, marginErr := objective.FieldFloat(fieldError)
		if err := errors.Join(quantileErr, marginErr); err != nil {
			return t, err
		}
		if !(min(quantile, margin) >= 0 && max(quantile, margin) <= 1) {
			return t, fmt.Errorf("%s must be from 0 to 1, not quantile %v and error %v", fieldObjectives, quantile, margin)
		}
		t.objectives[quantile] = margin
	}
	return t, nil
}

// Gather leaves out metrics that clash (a counter `x_count` beside a timer `x`), so that one mistake hides no others.
func (e *exporter) Gather() ([]*dto.MetricFamily, error) {
	families, err := e.registry.Gather()
	if err != nil {
		e.reportOnce("Some metrics are left out: " + err.Error())
	}
	return families, nil
}

// HandlerFunc is what the engine mounts on its HTTP server.
func (e *exporter) HandlerFunc() http.HandlerFunc {
	return promhttp.HandlerFor(e, promhttp.HandlerOpts{}).ServeHTTP
}

func (e *exporter) Close(context.Context) error {
	if e.pusher != nil {
		e.pusher.finish()
	}
	if e.file != "" {
		if err := prometheus.WriteToTextfile(e.file, e); err != nil {
			return fmt.Errorf("writing %s: %w", fieldFile, err)
		}
	}
	return nil
}
