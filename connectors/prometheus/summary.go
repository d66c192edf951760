package prometheus

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

const (
	// A scrape that finds the sample this old starts a new one, so that quantiles follow the present.
	sampleAge = 5 * time.Minute
	minSample = 1 << 10
	maxSample = 1 << 16
)

// summary has an exact count and sum, and takes its quantiles from a uniform sample when it is scraped. The client's
// own summary sorts every timing as it comes, which took a fifth of the time of a pipeline in batches of one.
type summary struct {
	desc       *prometheus.Desc
	labels     []string
	objectives map[float64]float64
	size       int

	mu      sync.Mutex
	count   uint64
	sum     float64
	sample  []float64
	offered int
	begun   time.Time
}

func newSummaryVec(desc *prometheus.Desc, objectives map[float64]float64) *prometheus.MetricVec {
	size := float64(minSample)
	for quantile, allowed := range objectives {
		// At this size, the standard error of the quantile's rank is the allowed error.
		if needed := quantile * (1 - quantile) / (allowed * allowed); needed > size {
			size = min(needed, maxSample)
		}
	}
	return prometheus.NewMetricVec(desc, func(labels ...string) prometheus.Metric {
		return &summary{desc: desc, labels: slices.Clone(labels), objectives: objectives, size: int(size), begun: time.Now()}
	})
}

func (s *summary) Desc() *prometheus.Desc { return s.desc }

func (s *summary) Observe(value float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	s.sum += value
	s.offered++
	if len(s.sample) < s.size {
		s.sample = append(s.sample, value)
	} else if i := rand.IntN(s.offered); i < s.size {
		s.sample[i] = value
	}
}

func (s *summary) Write(out *dto.Metric) error {
	s.mu.Lock()
	count, sum, sample := s.count, s.sum, slices.Clone(s.sample)
	if time.Since(s.begun) > sampleAge {
		s.sample, s.offered, s.begun = nil, 0, time.Now()
	}
	s.mu.Unlock()

	slices.Sort(sample)
	quantiles := make(map[float64]float64, len(s.objectives))
	for quantile := range s.objectives {
		quantiles[quantile] = math.NaN()
		if len(sample) > 0 {
			rank := int(math.Ceil(quantile * float64(len(sample))))
			quantiles[quantile] = sample[min(max(rank, 1), len(sample))-1]
		}
	}
	metric, err := prometheus.NewConstSummary(s.desc, count, sum, quantiles, s.labels...)
	if err != nil {
		return err
	}
	return metric.Write(out)
}
