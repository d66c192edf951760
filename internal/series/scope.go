package series

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

const (
	maxPerMetric = 10_000
	maxPerScope  = 100_000
	// A series counts once more for each of these in its names and values, so that long values reach the limit sooner.
	bytesPerSeries = 1024

	// overflow takes the place of a label's value in the series that stands for all those past the limit.
	overflow = "_overflow"
)

// scope holds the series of one stream of `streams` mode, or else all the others.
type scope struct {
	registry *registry

	mutex   sync.RWMutex
	entries map[string]*entry // By key. It is nil once the stream is deleted.
	metrics map[string]*usage // By the key without values.
	size    int
}

type entry struct {
	series enginefix.Series
	handle any
}

// usage is what a scope knows of one metric.
type usage struct {
	size int
	// common has, for each label, the value that all the series share, or else overflow.
	common []string
	warned bool
}

func newScope(r *registry) *scope {
	return &scope{registry: r, entries: map[string]*entry{}, metrics: map[string]*usage{}}
}

func appendKey(key []byte, parts ...string) []byte {
	key = binary.AppendUvarint(key, uint64(len(parts)))
	for _, part := range parts {
		key = append(binary.AppendUvarint(key, uint64(len(part))), part...)
	}
	return key
}

func (s *scope) filter(metric enginefix.Metric, open func([]string) any) func([]string) any {
	prefix := string(appendKey(appendKey(nil, string(metric.Kind), metric.Name), metric.Labels...))
	return func(values []string) any {
		key := appendKey(append(make([]byte, 0, 256), prefix...), values...)
		s.mutex.RLock()
		e := s.entries[string(key)]
		s.mutex.RUnlock()
		if e != nil {
			return e.handle
		}
		return s.add(enginefix.Series{Metric: metric, Values: values}, prefix, open)
	}
}

// add returns the handle for a new series, or for the metric's overflow series.
func (s *scope) add(series enginefix.Series, prefix string, open func([]string) any) any {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.entries == nil || len(series.Values) != len(series.Labels) {
		return nil
	}
	key := string(appendKey([]byte(prefix), series.Values...))
	if e := s.entries[key]; e != nil {
		return e.handle
	}
	used, size := s.metrics[prefix], 1+len(key)/bytesPerSeries
	if used == nil {
		used = &usage{common: cloned(series.Values)}
		s.metrics[prefix] = used
	}
	for i, value := range series.Values {
		if value != used.common[i] {
			used.common[i] = overflow
		}
	}
	if used.size > 0 && (used.size+size > maxPerMetric || s.size+size > maxPerScope) {
		s.warn(series.Metric, used)
		series.Values = used.common
		if key = string(appendKey([]byte(prefix), series.Values...)); s.entries[key] != nil {
			return s.entries[key].handle
		}
	}
	used.size += size
	s.size += size
	series.Values = cloned(series.Values)
	s.registry.use(key)
	s.entries[key] = &entry{series, open(series.Values)}
	return s.entries[key].handle
}

// cloned copies the text too, since a value may be a small part of a large message.
func cloned(values []string) []string {
	values = slices.Clone(values)
	for i := range values {
		values[i] = strings.Clone(values[i])
	}
	return values
}

func (s *scope) warn(metric enginefix.Metric, used *usage) {
	if used.warned {
		return
	}
	used.warned = true
	var varying []string
	for i, label := range metric.Labels {
		if used.common[i] == overflow {
			varying = append(varying, label)
		}
	}
	s.registry.exporter.Log.Warnf("The %s %s has too many label values: the limit is %d series for a metric, and %d for a stream. "+
		"New values of %s are recorded as %q. Use labels that have few values, not ids",
		metric.Kind, metric.Name, maxPerMetric, maxPerScope, strings.Join(varying, ", "), overflow)
}

// close returns the series, and discards what the stream's stragglers record from now on.
func (s *scope) close() map[string]*entry {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	entries := s.entries
	s.entries, s.metrics = nil, nil
	return entries
}
