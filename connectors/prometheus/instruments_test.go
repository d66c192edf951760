package prometheus

import (
	"math"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestMistakesNeitherPanicNorHideOtherMetrics(t *testing.T) {
	conf, err := spec().ParseYAML("{}", nil)
	if err != nil {
		t.Fatal(err)
	}
	e, err := newExporter(conf, nil)
	if err != nil {
		t.Fatal(err)
	}

	e.NewCounterCtor("hits", "a", "b")("1", "2").Incr(1)
	e.NewCounterCtor("hits", "b", "a")("2", "1").Incr(2)
	e.NewCounterCtor("hits")().Incr(5)
	e.NewCounterCtor("hits")().Incr(-1)
	e.NewCounterCtor("hits")().(counter).IncrFloat64(math.NaN())
	e.NewCounterCtor("hits", "a")().Incr(1)
	e.NewGaugeCtor("hits")().Set(9)
	e.NewGaugeCtor("5xx.rate", "path", "path", "__x", "a-b")("1", "2", "3", "\xFF").Set(7)
	e.NewTimerCtor("wait", "quantile")("x").Timing(4)
	e.NewTimerCtor("clash")().Timing(1)
	e.NewCounterCtor("clash_count")().Incr(1)

	page := httptest.NewRecorder()
	e.HandlerFunc()(page, httptest.NewRequest("GET", "/metrics", nil))
	for _, want := range []string{
		`hits{a="1",b="2"} 3`,
		`hits 5`,
		"_5xx_rate{a_b=\"\uFFFD\",exported___x=\"3\",exported_path=\"2\",path=\"1\"} 7",
		`wait_sum{exported_quantile="x"} 4`,
	} {
		if !strings.Contains(page.Body.String(), "\n"+want+"\n") {
			t.Errorf("no %s in:\n%s", want, page.Body)
		}
	}
	if len(e.reported) != 4 {
		t.Errorf("wanted four mistakes logged, got %v", e.reported)
	}
}
