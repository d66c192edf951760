package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestLines(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"empty":            {"", nil},
		"no final newline": {"a\nb", []string{"a", "b"}},
		"CR alone":         {"a\r\rb\r", []string{"a", "b"}},
		"CRLF":             {"a\r\nb\r\n", []string{"a", "b"}},
		"blank lines":      {"\n\r\na\n \t\n\nb\n\n", []string{"a", "b"}},
		"spaces are kept":  {" a \n", []string{" a "}},
		"joined files":     {"\uFEFFa\n\uFEFFb\n", []string{"a", "b"}},
		"UTF-16LE":         {"\xFF\xFE\xE9\x00\r\x00\n\x00b\x00", []string{"é", "b"}},
		"UTF-16BE":         {"\xFE\xFF\x00\xE9\x00\n\x00b", []string{"é", "b"}},
		"not UTF-8":        {"\xFF\n\xE9\x00\n", []string{"\xFF", "\xE9\x00"}},
		"one high byte":    {"\xFF", []string{"\xFF"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, source := range []io.Reader{file(t, test.text), iotest.OneByteReader(strings.NewReader(test.text))} {
				got := scan(t, "batched_lines: {}", source)
				if !slices.Equal(got.lines(), test.want) || !errors.Is(got.err, io.EOF) || !slices.Equal(got.acks, []error{nil}) {
					t.Errorf("got %q, %v and acks %v, want %q", got.lines(), got.err, got.acks, test.want)
				}
			}
		})
	}
}

func TestABatchIsWhatHasArrived(t *testing.T) {
	got := scan(t, "batched_lines: {max_lines: 3}", chunks("a\nb\nc", "d\n\n", "e\nf\ng\nh\n")).batches
	want := [][]string{{"a", "b"}, {"cd"}, {"e", "f", "g"}, {"h"}}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBatchSizesOfAFile(t *testing.T) {
	for _, test := range []struct {
		lineBytes, lines int
		want             []int
	}{
		{4000, 1200, []int{500, 500, 200}},
		{maxBatchBytes / 2, 3, []int{2, 1}},
	} {
		var got []int
		text := strings.Repeat(strings.Repeat("x", test.lineBytes)+"\n", test.lines)
		for _, batch := range scan(t, "batched_lines: {}", file(t, text)).batches {
			got = append(got, len(batch))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("lines of %d bytes: got batches of %v, want %v", test.lineBytes, got, test.want)
		}
	}
}

func TestALineWithNoEndIsRefusedOnceItIsTooLong(t *testing.T) {
	got := scan(t, "batched_lines: {max_buffer_size: 3}", io.MultiReader(strings.NewReader("abc\r\n"), endless{}))
	want := positionError{position{unitLine, 2}, lineTooLongError(3)}
	if !slices.Equal(got.lines(), []string{"abc"}) || !slices.Equal(got.acks, []error{want}) {
		t.Errorf("got %q and acks %v", got.lines(), got.acks)
	}
}

type endless struct{}

func (endless) Read(buffer []byte) (int, error) {
	clear(buffer)
	return len(buffer), nil
}

func TestAReadFaultFollowsTheWholeRecordsBeforeIt(t *testing.T) {
	fault := errors.New("connection reset")
	for _, test := range []struct{ scanner, text, want string }{
		{"lines", "a\nb\ncut sh", "a b"},
		{"batched_lines", "a\nb\ncut sh", "a b"},
		{"csv", "a\nb\ncut sh", `{"a":"b"}`},
		{"json_documents", "1\n2\n34", "1 2"},
		{"json_array", "[1,\n2,\n34", "1 2"},
	} {
		got := scan(t, test.scanner+": {}", io.MultiReader(strings.NewReader(test.text), iotest.ErrReader(fault)))
		if strings.Join(got.lines(), " ") != test.want || fmt.Sprint(got.acks) != "[line 3: connection reset]" {
			t.Errorf("%s: got %q, %v and acks %v", test.scanner, got.lines(), got.err, got.acks)
		}
	}
}

func TestLimitsMustBePositive(t *testing.T) {
	for _, field := range []string{fieldMaxLines, fieldMaxBufferSize} {
		_, err := newBatchedLines(parse(t, batchedLinesSpec(), field+": 0"), nil)
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: 0 gave %v", field, err)
		}
	}
}

// checkAgainstSplit compares a scanner with the plainest reading of its rules, wherever the reads happen to end.
func checkAgainstSplit(t *testing.T, text string, chunkBytes, variant, maxLineBytes int) {
	t.Helper()
	scanner := []struct {
		config, delimiter string
		skips             func(string) bool
	}{
		{"lines: {", "", func(string) bool { return false }},
		{"lines: {omit_empty: true, ", "", func(line string) bool { return line == "" }},
		{"lines: {custom_delimiter: aéa, ", "aéa", func(string) bool { return false }},
		{"batched_lines: {max_lines: 3, ", "", func(line string) bool { return strings.Trim(line, " \t\r") == "" }},
	}[variant%4]

	lines, unit := strings.Split(text, "\n"), unitLine
	if scanner.delimiter != "" {
		lines, unit = strings.Split(text, scanner.delimiter), unitItem
	} else if len(lines) == 1 && strings.Contains(text, "\r") {
		lines = strings.Split(strings.TrimPrefix(text, byteOrderMark), "\r")
		maxLineBytes = max(maxLineBytes, len(text)) // The whole source counts as one line until it ends.
	}
	if strings.TrimPrefix(lines[len(lines)-1], byteOrderMark) == "" {
		lines = lines[:len(lines)-1]
	}
	var want, places []string
	wantErr := io.EOF
	for i, line := range lines {
		if line = strings.TrimPrefix(line, byteOrderMark); scanner.delimiter == "" {
			line = strings.TrimSuffix(line, "\r")
		}
		if len(line) > maxLineBytes {
			wantErr = positionError{position{unit, i + 1}, lineTooLongError(maxLineBytes)}
			break
		}
		if !scanner.skips(line) {
			want, places = append(want, line), append(places, fmt.Sprint(unit, " ", i+1))
		}
	}

	config := fmt.Sprintf("%smax_buffer_size: %d}", scanner.config, maxLineBytes)
	got := scan(t, config, inChunks(text, chunkBytes))
	if !slices.Equal(got.lines(), want) || !slices.Equal(got.places, places) || !errors.Is(got.err, wantErr) {
		t.Fatalf("%s: got %.40q at %v and %v, want %.40q at %v and %v", config, got.lines(), got.places, got.err, want, places, wantErr)
	}
}

func TestRandomText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for variant := range 600 {
		text := randomText(random, 30, "\n", "\n", "\r\n", "\r", " ", "\uFEFF", "a", "aé", "\x00", strings.Repeat("x", readSize-2))
		limits := []int{2, readSize - 1, readSize, 1 << 30}
		checkAgainstSplit(t, text, 1+len(text)/(1+random.IntN(40)), variant, limits[random.IntN(len(limits))])
	}
}

func FuzzLines(f *testing.F) {
	f.Add("\uFEFFone\r\n\n two \nthree", uint8(2), uint8(1), uint8(4))
	f.Add("\xFF\xFEa\x00\n\x00\x00\xD8", uint8(0), uint8(0), uint8(9))
	f.Fuzz(func(t *testing.T, text string, chunkBytes, variant, maxLineBytes uint8) {
		if strings.HasPrefix(text, "\xFF\xFE") || strings.HasPrefix(text, "\xFE\xFF") {
			if err := scan(t, "lines: {}", strings.NewReader(text)).err; !errors.Is(err, io.EOF) {
				t.Fatal(err)
			}
			return
		}
		checkAgainstSplit(t, text, int(chunkBytes)+1, int(variant), int(maxLineBytes)+1)
	})
}

func BenchmarkBatchedLines(b *testing.B) {
	text := bytes.Repeat([]byte(strings.Repeat("x", 299)+"\n"), 10_000)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	options := linesOptions{maxLines: 500, maxLineBytes: defaultMaxLineBytes, skips: isBlank}
	for b.Loop() {
		read := options.open(bytes.NewReader(text), "")
		for err := error(nil); err == nil; {
			_, err = read()
		}
	}
}
