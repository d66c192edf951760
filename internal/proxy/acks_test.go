package proxy

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Brokers hold these strings, so they may never change.
func TestStoredFormVectors(t *testing.T) {
	for _, vector := range []struct {
		acks             ackSet
		metadata, sparse string
	}{
		{ackSet{7, nil}, "", ""},
		{ackSet{0, []span{{1, 2}}}, "BB", "1-2"},
		{ackSet{100, []span{{102, 104}, {106, 107}}}, "CCCB", "2-4,6-7"},
		{ackSet{0, []span{{31, 63}}}, "fgB", "31-63"},
		{ackSet{1, []span{{2, 4}, {5, 45}}}, "BCBoB", "1-3,4-44"},
		{ackSet{5, []span{{1028, 2052}}}, "/fggB", "1023-2047"},
		{ackSet{0, []span{{62, 1000062}}}, "+Bgywe", "62-1000062"},
		{ackSet{0, []span{{1, math.MaxInt64}}}, "B+///////////H", "1-9223372036854775807"},
	} {
		stored := position{vector.acks.floor, vector.metadata}
		if got := vector.acks.position(maxMetadataBytes); got != stored {
			t.Errorf("%v is stored as %v, want %v", vector.acks, got, stored)
		}
		if got := stored.acks(math.MaxInt64); !slices.Equal(got.above, vector.acks.above) || got.String() != vector.sparse {
			t.Errorf("%v is read as %v, want %s", stored, got, vector.sparse)
		}
	}
}

func TestForeignMetadataSkipsNothing(t *testing.T) {
	for _, metadata := range []string{
		"rp-connect-python-6f1c", "a note", "é", "B", "BBB", "Bg", "AB", "BA", "hAB", "BB==",
		"meta",                         // well formed, but past the end of the log
		"B////////////P",               // 64 bits
		strings.Repeat("g", 40) + "BB", // far more
	} {
		if got := (position{10, metadata}).acks(1000); got.floor != 10 || got.above != nil {
			t.Errorf("%q is read as %v", metadata, got)
		}
	}
}

func TestAnyTextThatIsReadIsWrittenBackTheSame(t *testing.T) {
	random, read := rand.New(rand.NewPCG(1, 1)), 0
	for range 20_000 {
		text := make([]byte, random.IntN(30))
		for i := range text {
			text[i] = digits[min(random.IntN(64)+random.IntN(3)*16, 63)]
		}
		stored := position{random.Int64() >> random.IntN(63), string(text)}
		if acks := stored.acks(math.MaxInt64); acks.above != nil {
			read++
			if acks.position(maxMetadataBytes) != stored {
				t.Fatalf("%v is written back as %v", stored, acks.position(maxMetadataBytes))
			}
		}
	}
	if read < 500 {
		t.Fatalf("only %d texts were well formed", read)
	}
}

func TestAckSetMatchesAPlainSet(t *testing.T) {
	const size = 200
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		base := random.Int64() >> (1 + random.IntN(62))
		acks, model := ackSet{floor: base}, make([]bool, size+1)
		for range 150 {
			from := random.Int64N(size)
			if random.IntN(40) == 0 {
				acks.forgetFrom(base + from)
				clear(model[from:])
			} else {
				to := min(from+random.Int64N(2+int64(seed%20)), size)
				acks.add(base+from, base+to)
				for i := from; i < to; i++ {
					model[i] = true
				}
			}
			restored := acks.position(maxMetadataBytes).acks(base + size)
			if want := base + int64(slices.Index(model, false)); restored.floor != want {
				t.Fatalf("seed %d: the floor is %d, want %d", seed, restored.floor, want)
			}
			for i, want := range model {
				if offset := base + int64(i); acks.has(offset) != want || restored.has(offset) != want {
					t.Fatalf("seed %d: offset %d should be %v in %v and %v", seed, offset, want, acks, restored)
				}
			}
		}
	}
}

func TestSpansThatDoNotFitAreLeftOut(t *testing.T) {
	var acks ackSet
	for offset := int64(1); offset < 10_000; offset += 2 {
		acks.add(offset, offset+1)
	}
	if restored := acks.position(maxMetadataBytes).acks(10_000); !slices.Equal(restored.above, acks.above[:maxMetadataBytes/2]) {
		t.Fatalf("%d spans came back, want the lowest %d", len(restored.above), maxMetadataBytes/2)
	}
}
