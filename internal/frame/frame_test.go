package frame

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/logical"
)

// throughPython has the runtime's own half read a frame, and write back an expression of `value`.
func throughPython(t testing.TB, frame []byte, expression string) []byte {
	t.Helper()
	python := exec.Command("python3", "-B", "-c", `
import sys
from rp_connect._runtime.frames import dumps, loads, typed
value = loads(sys.stdin.buffer.read())
sys.stdout.buffer.write(dumps(`+expression+`))`)
	python.Env = append(os.Environ(), "PYTHONPATH=../../python")
	python.Stdin, python.Stderr = bytes.NewReader(frame), os.Stderr
	reply, err := python.Output()
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func decoded(t *testing.T, frame []byte) any {
	t.Helper()
	value, err := Decode(frame)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func randomText(random *rand.Rand) string {
	return strings.Repeat([]string{"", "a", "é", "\x00", "😀", "key"}[random.IntN(6)], []int{1, 2, 85, 128, 255, 256}[random.IntN(6)])
}

// randomValue gives only the forms that Decode does, so that a round trip must give an equal value.
func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(13); {
	case kind == 0:
		return []any{nil, true, false, math.Inf(-1), math.SmallestNonzeroFloat64}[random.IntN(5)]
	case kind == 1:
		return int64(random.Uint64()) >> random.IntN(64)
	case kind == 2:
		return []int64{math.MinInt32 - 1, math.MinInt32, math.MaxInt32, math.MaxInt32 + 1, math.MinInt64, math.MaxInt64}[random.IntN(6)]
	case kind == 3:
		large := new(big.Int).Lsh(big.NewInt([]int64{-3, -2, 2, 3}[random.IntN(4)]), uint(63+random.IntN(300)))
		return json.Number(large.Add(large, big.NewInt(random.Int64N(3)-1)).String())
	case kind == 4:
		return random.NormFloat64() * 1e9
	case kind == 5:
		return []byte(randomText(random) + "\xff")
	case kind == 6:
		return time.Duration(random.Int64N(1e15)-5e14) * time.Microsecond
	case kind == 7:
		return []any{
			logical.Date("2024-02-29"), logical.TimeOfDay("23:59:01.000250"), logical.LocalDateTime("0001-01-01T00:00:00"),
			logical.Decimal("-12.3400"), logical.UUID("123e4567-e89b-12d3-a456-426614174000"),
		}[random.IntN(5)]
	case kind < 10 && depth > 0:
		items := []any{}
		for range random.IntN(5) {
			items = append(items, randomValue(random, depth-1))
		}
		return items
	case kind < 12 && depth > 0:
		fields := map[string]any{}
		for range random.IntN(5) {
			// Enough keys to fill the memo.
			fields[randomText(random)+fmt.Sprint(random.IntN(300))] = randomValue(random, depth-1)
		}
		return fields
	}
	return randomText(random)
}

func TestValuesSurviveTheRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]any, 5000)
	for i := range values {
		values[i] = randomValue(random, 4)
	}
	returned := decoded(t, throughPython(t, Encode(values), "typed(value)")).([]any)
	for i, value := range values {
		if !reflect.DeepEqual(returned[i], value) {
			t.Fatalf("sent %#v, got %#v", value, returned[i])
		}
	}
}

func TestPythonSeesItsOwnTypes(t *testing.T) {
	cases := []struct {
		value any
		repr  string
	}{
		{"\xff", `b'\xff'`},
		{uint64(math.MaxUint64), "18446744073709551615"},
		{json.Number("1.0"), "1.0"},
		{json.Number("1e999"), "inf"},
		{Tuple{1, []string{"a"}}, "(1, ['a'])"},
		{map[string]any{"b": 1, "a": 2}, "{'a': 2, 'b': 1}"},
		{time.Date(2024, 2, 29, 1, 2, 3, 4999, time.UTC), "datetime.datetime(2024, 2, 29, 1, 2, 3, 4, tzinfo=datetime.timezone.utc)"},
		{
			time.Date(2024, 1, 1, 0, 0, 0, 0, time.FixedZone("", 3600)),
			"datetime.datetime(2024, 1, 1, 0, 0, tzinfo=datetime.timezone(datetime.timedelta(seconds=3600)))",
		},
		// What Python has no value for stays text.
		{time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), "'10000-01-01T00:00:00Z'"},
		{logical.Date("0000-01-01"), "'0000-01-01'"},
		{logical.UUID("none"), "'none'"},
	}
	values := make([]any, len(cases))
	for i, each := range cases {
		values[i] = each.value
	}
	reprs := decoded(t, throughPython(t, Encode(values), "[repr(each) for each in value]")).([]any)
	for i, each := range cases {
		if reprs[i] != each.repr {
			t.Errorf("%#v is %s, want %s", each.value, reprs[i], each.repr)
		}
	}
}

func TestABatchHoldsOnlyWhatIsNeeded(t *testing.T) {
	text, structured := service.NewMessage([]byte("text")), service.NewMessage(nil)
	text.MetaSetMut("wanted", 1)
	text.MetaSetMut("other", 2)
	structured.SetStructuredMut(map[string]any{"n": 1})
	structured.SetError(os.ErrClosed)
	for want, needs := range map[string]Needs{
		"([b'', b''], None, None)":                                   {},
		"([b'text', ({'n': 1},)], None, None)":                       {Value: true},
		"([b'', b''], [{'wanted': 1}, {}], None)":                    {Metadata: true, Keys: []string{"wanted"}},
		"([b'', b''], None, [None, '" + os.ErrClosed.Error() + "'])": {Errors: true},
	} {
		var w Writer
		w.Reset()
		w.Begin()
		w.Batch(service.MessageBatch{text, structured}, needs)
		w.EndTuple()
		if got := decoded(t, throughPython(t, w.Finish(), "repr(value)")); got != want {
			t.Errorf("with %+v Python got %s, want %s", needs, got, want)
		}
	}
}

func TestEveryCutOfAFrameIsRefused(t *testing.T) {
	whole := throughPython(t, Encode(nil), `[{"a": (1, 2**70, 1.5)}, b"xyz", "é", typed(__import__("decimal").Decimal(1))]`)
	for size := range whole {
		if value, err := Decode(whole[:size]); err == nil {
			t.Errorf("the first %d bytes gave %#v", size, value)
		}
	}
}

func FuzzDecode(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	f.Add(throughPython(f, Encode([]any{randomValue(random, 3), time.Unix(0, 0).UTC(), time.Second}), "typed(value)"))
	f.Add(throughPython(f, Encode(nil), `[None, b"x", "failed", (True, {"k": None}, "flag"), [({"a": -2**70},)]]`))
	f.Add(bytes.Repeat([]byte("[\x01\x00\x00\x00"), 3*maxDepth))
	f.Add([]byte("l\x00\x00\x00\x80"))
	f.Add([]byte("s\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if bytes.Contains(frame, []byte("live")) {
			return // Its handle would be released in a Python that is not here.
		}
		value, err := Decode(frame)
		if err != nil {
			if value != nil {
				t.Fatalf("got both %#v and %v", value, err)
			}
			return
		}
		if _, err := Decode(append(frame[:len(frame):len(frame)], 'N')); err == nil {
			t.Fatal("a byte after the value went unnoticed")
		}
		descriptions, _ := value.([]any)
		if batch, err := NewBatch(descriptions); err == nil && len(batch) != len(descriptions) {
			t.Fatalf("%d descriptions gave %d messages", len(descriptions), len(batch))
		}
	})
}
