package files

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestJSONValuesAndTheirPlaces(t *testing.T) {
	for _, test := range []struct{ scanner, text, want, places string }{
		{"json_documents", "\uFEFF{\"b\": 1.50,\r\n\"a\": 2}\n\n\"\\ud800\" null\n[]", `{"b":1.50,"a":2} "\ud800" null []`, "line 1,line 4,line 4,line 5"},
		{"json_array", "\uFEFF[[1, 2], null] []\n[{\"a\": 1, \"a\": 2}]\n", `[1,2] null {"a":1,"a":2}`, "item 1,item 2,item 3"},
	} {
		for _, size := range []int{1, 7, 1000} {
			got := scan(t, test.scanner+": {}", inChunks(test.text, size))
			if strings.Join(got.lines(), " ") != test.want || strings.Join(got.places, ",") != test.places || !isCleanEnd(got.err) {
				t.Errorf("%s: got %q at %q, and %v", test.scanner, got.lines(), got.places, got.err)
			}
		}
	}
}

func TestAnArrayThatIsCutOffAnywhereIsAnErrorAndGivesOnlyWholeItems(t *testing.T) {
	const text = "[ {\"a\": [1]},\n\"é\" , 1234, true,-5.25e3\n]"
	whole := scan(t, "json_array: {}", strings.NewReader(text)).lines()
	for end := 1; end < len(text); end++ {
		got := scan(t, "json_array: {}", strings.NewReader(text[:end]))
		if errors.Is(got.err, io.EOF) || !slices.Equal(got.lines(), whole[:len(got.lines())]) {
			t.Errorf("%q: got %q and %v", text[:end], got.lines(), got.err)
		}
	}
}
