package plan

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
)

func TestWhichProcessorsAreTraced(t *testing.T) {
	imported := filepath.Join(t.TempDir(), "all.blobl")
	if err := os.WriteFile(imported, []byte("map all {\n root = json().from_all()\n}"), 0o600); err != nil {
		t.Fatal(err)
	}
	traced, merges := Processor{Traced: true}, Processor{Merges: true, HidesFlags: true}
	for _, c := range []struct {
		name   string
		fields any
		want   Processor
	}{
		{"mapping", "root = this", traced},
		{"mapping", `root.text = ".from_all()" # json().from(0)`, traced},
		{"mapping", "root.sender = this.from", traced},
		{"mapping", "root = json().from_all()", merges},
		{"mutation", "meta first = json().\n  from(0)", merges},
		{"mapping", "import " + strconv.Quote(imported) + "\nroot = this.apply(\"all\")", merges},
		{"mapping", "root = errored().from_all()", Processor{Merges: true, ReadsFlag: true}},
		{"http", map[string]any{"url": "http://api/?from=${! this.day }"}, traced},
		{"http", map[string]any{"url": `http://api/${! json("id").from_all().fold({}, v -> v.value) }/all`}, merges},
		{"http", map[string]any{"batch_as_multipart": true}, merges},
		{"branch", map[string]any{"request_map": "root = this"}, Processor{Traced: true, MapsBack: true}},
		{"archive", map[string]any{"format": "lines"}, merges},
		{"retry", nil, Processor{Traced: true, HidesFlags: true}},
		{"someone_elses", nil, Processor{}},
	} {
		if got := readProcessor(c.name, func() any { return c.fields }); got != c.want {
			t.Errorf("%s %v: got %+v, want %+v", c.name, c.fields, got, c.want)
		}
	}
}

func TestWhichChecksReadTheFlag(t *testing.T) {
	for check, want := range map[string]bool{
		"errored()": true, `error().or("").contains("x")`: true, `error_source_label() == "a"`: true,
		`this.error == "errored()"`: false, "this.errored": false, "true # errored()": false,
	} {
		if got := ReadsFlag(check); got != want {
			t.Errorf("%s: got %v", check, got)
		}
	}
}
