package prometheus

import (
	"math"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

func TestASummaryIsExactInTotalsAndCloseInQuantiles(t *testing.T) {
	const count = 1_000_000
	objectives := map[float64]float64{0.5: 0.05, 0.99: 0.001}
	metric, _ := newSummaryVec(prometheus.NewDesc("t", "", nil, nil), objectives).GetMetricWithLabelValues()
	s := metric.(*summary)
	scrape := func() *dto.Summary {
		var out dto.Metric
		if err := s.Write(&out); err != nil {
			t.Fatal(err)
		}
		return out.GetSummary()
	}
	for n := range count {
		s.Observe(float64(n))
	}

	s.begun = time.Now().Add(-2 * sampleAge)
	got := scrape()
	if got.GetSampleCount() != count || got.GetSampleSum() != count*(count-1)/2 || len(got.GetQuantile()) != 2 {
		t.Fatalf("got %v", got)
	}
	for _, each := range got.GetQuantile() {
		if off := math.Abs(each.GetValue()/count - each.GetQuantile()); off > 8*objectives[each.GetQuantile()] {
			t.Errorf("%v is off by %g", each, off)
		}
	}

	s.Observe(7)
	if got := scrape(); got.GetSampleCount() != count+1 || got.GetQuantile()[1].GetValue() != 7 {
		t.Fatalf("an old sample must give way to a new one, got %v", got)
	}
}
