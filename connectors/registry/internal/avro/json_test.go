package avro

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
)

const mixed = `{"type":"record","name":"M","fields":[
	{"name":"a","type":["null","string"]},
	{"name":"b","type":{"type":"array","items":["null","long","double","M"]},"default":[null]},
	{"name":"c","aliases":["old"],"type":["M","null"]},
	{"name":"d","type":"string","default":"x"},
	{"name":"M","type":["null",{"type":"array","items":"M"}]},
	{"name":"e","type":["null","boolean",{"type":"map","values":"string"}]}]}`

func randomJSON(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	kind := random.IntN(4)
	if depth == 0 || kind == 0 {
		return pick(`null`, `null`, `null`, `true`, `7`, `-0.5`, `1e400`, `""`, `"é"`, `"\n\u00e9"`, `"\ud800"`, "\"\xff\"", `"1.5"`, `nul`, ``)
	}
	items := make([]string, random.IntN(4))
	for i := range items {
		if items[i] = randomJSON(random, random.IntN(depth)); kind > 1 {
			items[i] = pick(`"a"`, `"b"`, `"c"`, `"d"`, `"M"`, `"e"`, `"old"`, `"\u0061"`, `"string"`) + ":" + items[i]
		}
	}
	if kind == 1 {
		return "[" + strings.Join(items, ",") + "]"
	}
	return "{" + strings.Join(items, ", ") + pick("}", "}", "}", "}", "} ", "}}")
}

func TestTheShortCutGivesTheSameBytes(t *testing.T) {
	var direct Transcoder
	random := rand.New(rand.NewPCG(3, 4))
	for _, text := range []string{mixed, `["null",` + mixed + `]`, `{"type":"array","items":` + mixed + `}`, decimal} {
		schema, taken := mustParse(t, text), 0
		for n := range 20_000 {
			document, tagUnions := randomJSON(random, 4), n%4 == 0
			content := []byte(document)
			got, ok := direct.Append([]byte("head"), schema, content, tagUnions)
			if string(content) != document {
				t.Fatalf("%q was changed to %q", document, content)
			}
			if !ok {
				continue
			}
			taken++
			var value any
			parser := json.NewDecoder(strings.NewReader(document))
			parser.UseNumber()
			if err := parser.Decode(&value); err != nil || !json.Valid([]byte(document)) {
				t.Fatalf("%q is not JSON", document)
			}
			want, err := schema.Append([]byte("head"), value, EncodeOptions{TagUnions: tagUnions, FromJSON: true})
			if err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%q: got %x, want %x (%v)", document, got, want, err)
			}
		}
		if taken < 300 {
			t.Errorf("only %d documents of %s took the short cut", taken, schema)
		}
	}
}
