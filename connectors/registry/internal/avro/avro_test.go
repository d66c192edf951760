package avro

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	parser "github.com/twmb/avro"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

const (
	decimal     = `{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`
	duration    = `{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`
	date        = `{"type":"int","logicalType":"date"}`
	timestamp   = `{"type":"long","logicalType":"timestamp-millis"}`
	created     = `{"type":"record","name":"Created","fields":[{"name":"id","type":"long"}]}`
	deleted     = `{"type":"record","name":"Deleted","fields":[{"name":"id","type":"long"}]}`
	renamed     = `{"type":"record","name":"Renamed","fields":[{"name":"id","type":"long"},{"name":"to","aliases":["name"],"type":"string","default":"x"}]}`
	linkedList  = `{"type":"record","name":"n.Node","fields":[{"name":"next","type":["null","Node"]}]}`
	nestedItems = `{"type":"record","name":"Order","fields":[{"name":"items","type":{"type":"array","items":["null",` + created + `]}}]}`
)

func mustParse(t *testing.T, text string, references ...string) *Schema {
	t.Helper()
	schema, err := Parse(text, references...)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func encodeJSON(t *testing.T, schema *Schema, text string) ([]byte, error) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return schema.Append(nil, value, EncodeOptions{FromJSON: true})
}

func TestJSONTakesTheRightBranchAndForm(t *testing.T) {
	for _, c := range []struct{ schema, given, tagged string }{
		{`["int","long","double"]`, `7`, `{"int":7}`},
		{`["int","long","double"]`, `4294967296`, `{"long":4294967296}`},
		{`["int","long","double"]`, `7.0`, `{"double":7}`},
		{`["float","double"]`, `0.5`, `{"float":0.5}`},
		{`["float","double"]`, `0.1`, `{"double":0.1}`},
		{`["double","long"]`, `9007199254740993`, `{"long":9007199254740993}`},
		{`["null","double"]`, `3`, `{"double":3}`},
		{`["string","double"]`, `"NaN"`, `{"string":"NaN"}`},
		{`["string","bytes"]`, `{"bytes":"AAE="}`, `{"bytes":"AAE="}`},
		{`["string",` + date + `]`, `"soon"`, `{"string":"soon"}`},
		{`[` + date + `,` + timestamp + `]`, `"2030-01-31"`, `{"int.date":"2030-01-31"}`},
		{`["null",` + timestamp + `]`, `{"long":-1}`, `{"long.timestamp-millis":"1969-12-31T23:59:59.999Z"}`},
		{`["string",{"type":"map","values":"string"}]`, `{"string":"a"}`, `{"map":{"string":"a"}}`},
		{`[` + renamed + `,` + created + `]`, `{"id":1}`, `{"Created":{"id":1}}`},
		{`[` + created + `,` + deleted + `]`, `{"Deleted":{"id":1}}`, `{"Deleted":{"id":1}}`},
		{renamed, `{"id":1}`, `{"id":1,"to":"x"}`},
		{renamed, `{"id":1,"name":"y"}`, `{"id":1,"to":"y"}`},
		{linkedList, `{"next":{}}`, `{"next":{"n.Node":{"next":null}}}`},
		{timestamp, `"2030-01-31T12:00:00.1239+02:00"`, `"2030-01-31T10:00:00.123Z"`},
		{date, `"1969-12-31"`, `"1969-12-31"`},
		{duration, `"P1M2DT3.5S"`, `"P1M2DT3.500S"`},
		{duration, `"PT1H1M"`, `"P0M0DT3660.000S"`},
		{decimal, `"-1.28"`, `"-1.28"`},
		{decimal, `"1.2800"`, `"1.28"`},
		{decimal, `"1E+2"`, `"100.00"`},
		{decimal, `"-0"`, `"0.00"`},
		{decimal, `0.1`, `"0.10"`},
		{`{"type":"bytes","logicalType":"big-decimal"}`, `"-12345678901234567890.500"`, `"-12345678901234567890.500"`},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, `"00112233-4455-6677-8899-aabbccddeeff"`, `"00112233-4455-6677-8899-aabbccddeeff"`},
		{`{"type":"record","name":"D","fields":[{"name":"d","type":` + decimal + `,"default":"\u00ff"},{"name":"u","type":["string","bytes"],"default":"a"}]}`, `{}`, `{"d":"-0.01","u":{"string":"a"}}`},
	} {
		schema := mustParse(t, c.schema)
		data, err := encodeJSON(t, schema, c.given)
		if err != nil {
			t.Errorf("%s as %s: %v", c.given, c.schema, err)
			continue
		}
		value, _, err := schema.Decode(data, DecodeOptions{TagUnions: true})
		if got, _ := json.Marshal(value); err != nil || string(got) != c.tagged {
			t.Errorf("%s as %s: got %s, %v; want %s", c.given, c.schema, got, err, c.tagged)
		}
	}
}

func TestNothingIsGuessedOrDropped(t *testing.T) {
	for _, c := range []struct{ schema, given, complaint string }{
		{`["string","bytes"]`, `"AAE="`, "ambiguous"},
		{`["string","bytes"]`, `"not base64"`, "ambiguous"},
		{`["string",` + date + `]`, `"2030-01-31"`, "could be string or date"},
		{`[` + created + `,` + deleted + `]`, `{"id":1}`, `could be Created or Deleted: tag it, as in {"Created": ...}`},
		{nestedItems, `{"items":[null,{"id":"a"}]}`, `field items[1].id: expected long, got "a"`},
		{nestedItems, `{"items":[{}]}`, "field items[0].id: missing"},
		{nestedItems, `{"items":[{"id":1,"ID":2}]}`, "field items[0].ID: not a field of Created"},
		{renamed, `{"id":1,"to":"a","name":"b"}`, "field name: not a field"},
		{`"int"`, `2147483648`, "expected int"},
		{`"long"`, `9223372036854775808`, "expected long"},
		{`"long"`, `1.5`, "expected long"},
		{`"float"`, `1e39`, "too large"},
		{`"double"`, `null`, "NaN"},
		{`{"type":"array","items":"bytes"}`, `["a!"]`, "base64"},
		{`{"type":"fixed","name":"F","size":3}`, `"AAE="`, "expected the 3 bytes of F, got 2"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, `"B"`, `expected one of [A], got "B"`},
		{duration, `"-P1D"`, "expected a duration"},
		{duration, `"P9999999999D"`, "out of range"},
		{decimal, `"1.005"`, "does not fit"},
		{decimal, `"1000"`, "does not fit"},
		{decimal, `"1e99999"`, "digits"},
		{decimal, `"NaN"`, "expected decimal"},
		{timestamp, `"2030-01-31T12:00:00"`, `such as "2030-01-31T12:30:00Z"`},
	} {
		if _, err := encodeJSON(t, mustParse(t, c.schema), c.given); err == nil || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%s as %s: got %v; want %q", c.given, c.schema, err, c.complaint)
		}
	}
}

func TestTypedValuesAreNeverAmbiguous(t *testing.T) {
	schema := mustParse(t, `["string","bytes","double",`+date+`,`+timestamp+`]`)
	for _, value := range []any{"AAE=", []byte("text"), "2030-01-31", logical.Date("2030-01-31"), time.UnixMilli(5).UTC(), math.Inf(-1)} {
		data, err := schema.Append(nil, value, EncodeOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if got := decodeTyped(t, schema, data); !reflect.DeepEqual(got, value) {
			t.Errorf("got %#v, want %#v", got, value)
		}
	}
}

func decodeTyped(t *testing.T, schema *Schema, data []byte) any {
	t.Helper()
	value, typed, err := schema.Decode(data, DecodeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if typed != nil {
		return typed()
	}
	return value
}

func TestBadDataIsRefusedQuickly(t *testing.T) {
	huge := []byte{0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f}
	for _, c := range []struct {
		schema    string
		data      []byte
		complaint string
	}{
		{created, nil, "field id: the data ends too soon"},
		{created, []byte{2, 0}, "1 bytes are left over"},
		{`"string"`, huge, "ends too soon"},
		{`"string"`, []byte{2, 0xff}, "not UTF-8"},
		{`{"type":"array","items":"null"}`, huge, "cannot be in so few bytes"},
		{`["null","int"]`, []byte{4}, "no choice number 2"},
		{linkedList, bytes.Repeat([]byte{2}, 1<<20), "nested more than"},
		{timestamp, huge, "out of range"},
	} {
		if _, _, err := mustParse(t, c.schema).Decode(c.data, DecodeOptions{}); err == nil || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%.20q as %s: got %v; want %q", c.data, c.schema, err, c.complaint)
		}
	}
}

// Whatever random bytes we accept, twmb/avro must read alike both before and after we encode them again.
func TestRandomDataRoundTripsAsAnotherCodecReadsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range []string{
		`"long"`, `"boolean"`, decimal, date, timestamp, linkedList, nestedItems, renamed,
		`{"type":"int","logicalType":"time-millis"}`,
		`{"type":"long","logicalType":"local-timestamp-micros"}`,
		`{"type":"fixed","name":"F","size":3,"logicalType":"decimal","precision":6,"scale":6}`,
		`{"type":"map","values":["null","string","bytes","long",` + date + `]}`,
	} {
		ours, theirs, accepted := mustParse(t, text), parser.MustParse(text), 0
		for range 20_000 {
			data := make([]byte, 1+random.IntN(5))
			for i := range data {
				data[i] = byte(random.IntN([]int{3, 7, 256}[random.IntN(3)]))
			}
			if _, _, err := ours.Decode(data, DecodeOptions{}); err != nil {
				continue
			}
			again, err := ours.Append(nil, decodeTyped(t, ours, data), EncodeOptions{})
			if err != nil && strings.Contains(err.Error(), "does not fit") {
				continue
			}
			var before, after any
			if _, theirErr := theirs.Decode(data, &before); theirErr != nil {
				continue
			}
			if _, theirErr := theirs.Decode(again, &after); err != nil || theirErr != nil || !sameJSON(before, after) {
				t.Fatalf("%x as %s: %v became %v (%v, %v)", data, text, before, after, err, theirErr)
			}
			accepted++
		}
		if accepted < 50 {
			t.Errorf("only %d values of %s were compared", accepted, text)
		}
	}
}

func sameJSON(a, b any) bool {
	x, _ := json.Marshal(a)
	y, _ := json.Marshal(b)
	return len(x) > 0 && bytes.Equal(x, y)
}

func TestReferencesResolveAcrossNamespaces(t *testing.T) {
	schema := mustParse(t,
		`{"type":"record","name":"Top","namespace":"b","fields":[{"name":"pair","type":"a.Pair"},{"name":"one","type":"a.One"}]}`,
		`{"type":"enum","name":"One","namespace":"a","symbols":["X","Y"]}`,
		`{"type":"record","name":"a.Pair","fields":[{"name":"left","type":"One"},{"name":"right","type":"One"}]}`,
	)
	data, err := encodeJSON(t, schema, `{"pair":{"left":"X","right":"Y"},"one":"Y"}`)
	if err != nil || !bytes.Equal(data, []byte{0, 2, 2}) {
		t.Errorf("got %v, %v", data, err)
	}
}
