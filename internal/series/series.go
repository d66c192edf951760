// Package series bounds the metric series that any exporter is given, and removes those of a stream that is deleted.
package series

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

const sweepInterval = time.Second

// inStreamsMode is the registry of the exporter that streams have been made with. A process has at most one.
var inStreamsMode atomic.Pointer[registry]

// Install stands before every exporter that is registered so far. Call it after delivery.Install, and before any is made.
var Install = sync.OnceFunc(func() {
	enginefix.InterceptMetrics(func(exporter *enginefix.Exporter) {
		r := &registry{exporter: exporter, users: map[string]int{}, streams: map[enginefix.StreamMetrics]*scope{}}
		exporter.Filter, exporter.ForStream, exporter.BeforeServing = newScope(r).filter, r.forStream, sweep
	})
})

var existingStreams atomic.Pointer[func(visit func(map[enginefix.StreamMetrics]bool))]

// Watch removes the series of deleted streams from now on. The engine does not say when it deletes one, so this looks
// every second, and before each scrape.
func Watch(summary *service.RunningStreamSummary) {
	if existing := enginefix.ExistingStreams(summary); existing != nil {
		existingStreams.Store(&existing)
		go func() {
			for range time.Tick(sweepInterval) {
				sweep()
			}
		}()
	}
}

func sweep() {
	if r, existing := inStreamsMode.Load(), existingStreams.Load(); r != nil && existing != nil {
		r.sweeping.Lock()
		defer r.sweeping.Unlock()
		(*existing)(r.keepOnly)
	}
}

// registry knows who uses each series of an exporter. Streams share one if `metrics.mapping` drops their label, and a
// stream that replaces another of the same id goes on with its counts.
type registry struct {
	exporter *enginefix.Exporter
	sweeping sync.Mutex // A scrape waits for a sweep that is under way.

	mutex   sync.Mutex // Taken after a scope's.
	users   map[string]int
	streams map[enginefix.StreamMetrics]*scope
}

func (r *registry) forStream(stream enginefix.StreamMetrics) enginefix.MetricsFilter {
	inStreamsMode.Store(r)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.streams[stream] = newScope(r)
	return r.streams[stream].filter
}

// use records one more user of a series, which no sweep will then remove.
func (r *registry) use(key string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.users[key]++
}

func (r *registry) keepOnly(existing map[enginefix.StreamMetrics]bool) {
	deleted := map[enginefix.StreamMetrics]*scope{}
	r.mutex.Lock()
	for stream, s := range r.streams {
		if !existing[stream] {
			deleted[stream] = s
			delete(r.streams, stream)
		}
	}
	r.mutex.Unlock()
	for stream, s := range deleted {
		r.release(stream, s.close())
	}
}

func (r *registry) release(stream enginefix.StreamMetrics, held map[string]*entry) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var all, unused []enginefix.Series
	for key, e := range held {
		all = append(all, e.series)
		if r.users[key]--; r.users[key] == 0 {
			delete(r.users, key)
			unused = append(unused, e.series)
		}
	}
	stream.Remove(all)
	r.exporter.Remove(unused)
}
