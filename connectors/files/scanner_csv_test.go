package files

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// checkAgainstStandardCSV requires every record that encoding/csv reads, at the same line, and the same first fault.
func checkAgainstStandardCSV(t *testing.T, text string, lazyQuotes bool) {
	t.Helper()
	// The two differ on purpose in CR, byte-order marks, lines of spaces, and bytes that are not text.
	if strings.ContainsAny(strings.ReplaceAll(text, "\r\n", ""), "\r\uFEFF \t") || !isUTF8Text(text) {
		return
	}
	standard := csv.NewReader(strings.NewReader(text))
	standard.LazyQuotes, standard.FieldsPerRecord = lazyQuotes, -1
	dialect, lines := csvDialect{delimiter: ",", lazyQuotes: lazyQuotes}, newLineReader(strings.NewReader(text), "", defaultMaxLineBytes)
	for {
		want, wantErr := standard.Read()
		got, err := dialect.read(lines)
		switch {
		case errors.Is(wantErr, csv.ErrBareQuote):
			return // We read it, which the lazy runs compare.
		case errors.Is(err, errUnclosedQuote) && lazyQuotes:
			if _, err := standard.Read(); !errors.Is(err, io.EOF) {
				t.Fatalf("%q: a quote was taken for unclosed, but more records follow", text)
			}
			return
		case errors.Is(wantErr, csv.ErrQuote):
			if !errors.Is(err, errUnclosedQuote) && !errors.Is(got.fault, errTextAfterQuote) {
				t.Fatalf("%q: got %q and %v, want a fault", text, got.cells, err)
			}
			return
		case !errors.Is(err, wantErr) || got.fault != nil || !slices.Equal(got.cells, want):
			t.Fatalf("%q: got %q, %v and %v, want %q and %v", text, got.cells, got.fault, err, want, wantErr)
		case err != nil:
			return
		}
		if line, _ := standard.FieldPos(0); line != got.start.number {
			t.Fatalf("%q: %q is on line %d, not %v", text, want, line, got.start)
		}
	}
}

func TestRandomCSV(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 5000 {
		checkAgainstStandardCSV(t, randomText(random, 14, ",", ",", "\n", "\r\n", `"`, `""`, `,"`, `",`, "a", "é"), i%2 == 0)
	}
}

func FuzzCSV(f *testing.F) {
	f.Add("a,b\r\n\"1\n\"\"\",27\"\n", true)
	f.Add("sep=;\na;;\n\"1\"x;2", false)
	f.Fuzz(func(t *testing.T, text string, lazyQuotes bool) {
		checkAgainstStandardCSV(t, text, lazyQuotes)
		config := fmt.Sprintf("csv: {continue_on_error: true, parse_header_row: %t}", lazyQuotes)
		if err := scan(t, config, strings.NewReader(text)).err; errors.Is(err, io.EOF) && !isCleanEnd(err) {
			t.Fatalf("the engine would take %v for a clean end", err)
		}
	})
}

func TestWhatTheStandardWriterWritesIsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		var text strings.Builder
		writer := csv.NewWriter(&text)
		writer.Comma, writer.UseCRLF = []rune(",;\t§")[random.IntN(4)], random.IntN(2) == 0
		var want []string
		for range random.IntN(5) {
			row := make([]string, 3)
			for i := range row {
				row[i] = randomText(random, 4, ",", ";", "\t", "§", "\n", `"`, " ", "a")
			}
			_ = writer.Write(row)
			encoded, _ := json.Marshal(row)
			want = append(want, string(encoded))
		}
		writer.Flush()
		config := fmt.Sprintf("csv: {parse_header_row: false, quoting: true, custom_delimiter: %q}", string(writer.Comma))
		if got := scan(t, config, inChunks(text.String(), 3)); !slices.Equal(got.lines(), want) || !isCleanEnd(got.err) {
			t.Fatalf("%q: got %q and %v, want %q", text.String(), got.lines(), got.err, want)
		}
	}
}
