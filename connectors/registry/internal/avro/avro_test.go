package avro

import (
	"bytes"
	"encoding/json"
	"errors"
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

func mustParse(t *testing.T, text string) *Schema {
	t.Helper()
	schema, err := Parse(text)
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

func TestTypedValuesAreNeverAmbiguous(t *testing.T) {
	schema := mustParse(t, `["string","bytes","double",`+date+`,`+timestamp+`]`)
	for _, value := range []any{"AAE=", []byte("text"), "2030-01-31", logical.Date("2030-01-31"), time.UnixMilli(5).UTC(), logical.NonFinite("-Infinity")} {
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

func TestDeepDataIsRefused(t *testing.T) {
	_, _, err := mustParse(t, linkedList).Decode(bytes.Repeat([]byte{2}, 1<<20), DecodeOptions{})
	if !errors.Is(err, errTooDeep) {
		t.Errorf("got %v", err)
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
