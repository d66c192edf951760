package scanner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type outcome struct {
	batches [][]string
	err     error // what ended the reading
	acks    []error
}

func (o outcome) lines() []string { return slices.Concat(o.batches...) }

func scan(t testing.TB, source io.Reader, maxLines, maxLineBytes int) (o outcome) {
	t.Helper()
	closer, ok := source.(io.ReadCloser)
	if !ok {
		closer = io.NopCloser(source)
	}
	c := &creator{maxLines: maxLines, maxLineBytes: maxLineBytes}
	s, err := c.Create(closer, func(_ context.Context, err error) error {
		o.acks = append(o.acks, err)
		return nil
	}, service.NewScannerSourceDetails())
	if err != nil {
		t.Fatal(err)
	}
	// Contents are read at the end, to show that later reads did not overwrite them.
	var batches []service.MessageBatch
	for {
		batch, ack, err := s.NextBatch(t.Context())
		if o.err = err; err != nil {
			break
		}
		if len(batch) == 0 || len(batch) > maxLines {
			t.Fatalf("a batch of %d, with max_lines %d", len(batch), maxLines)
		}
		batches = append(batches, batch)
		_ = ack(t.Context(), nil)
	}
	if err := s.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, batch := range batches {
		var lines []string
		for _, message := range batch {
			line, _ := message.AsBytes()
			lines = append(lines, string(line))
		}
		o.batches = append(o.batches, lines)
	}
	return o
}

// chunks gives one piece for each read, as a pipe does.
func chunks(pieces ...string) io.Reader {
	readers := make([]io.Reader, len(pieces))
	for i, piece := range pieces {
		readers[i] = strings.NewReader(piece)
	}
	return io.MultiReader(readers...)
}

func file(t testing.TB, text string) *os.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lines")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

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
				got := scan(t, source, 500, 100)
				if !slices.Equal(got.lines(), test.want) || !errors.Is(got.err, io.EOF) || !slices.Equal(got.acks, []error{nil}) {
					t.Errorf("got %q, %v and acks %v, want %q", got.lines(), got.err, got.acks, test.want)
				}
			}
		})
	}
}

func TestABatchIsWhatHasArrived(t *testing.T) {
	got := scan(t, chunks("a\nb\nc", "d\n\n", "e\nf\ng\nh\n"), 3, 100).batches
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
		for _, batch := range scan(t, file(t, text), 500, 256<<20).batches {
			got = append(got, len(batch))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("lines of %d bytes: got batches of %v, want %v", test.lineBytes, got, test.want)
		}
	}
}

func TestALongLineLosesOnlyItselfAndRejectsTheSource(t *testing.T) {
	got := scan(t, chunks("abc\r\nabcd\n", strings.Repeat("x", 3*readSize), "\nend"), 500, 3)
	if !slices.Equal(got.lines(), []string{"abc", "end"}) || !slices.Equal(got.acks, []error{errLineTooLong}) {
		t.Errorf("got %q and acks %v", got.lines(), got.acks)
	}
}

func TestAReadFaultFollowsTheWholeLinesBeforeIt(t *testing.T) {
	fault := errors.New("connection reset")
	got := scan(t, io.MultiReader(strings.NewReader("a\nb\ncut sh"), iotest.ErrReader(fault)), 500, 100)
	if !slices.Equal(got.lines(), []string{"a", "b"}) || !errors.Is(got.err, fault) || !slices.Equal(got.acks, []error{fault}) {
		t.Errorf("got %q, %v and acks %v", got.lines(), got.err, got.acks)
	}
}

func TestLimitsMustBePositive(t *testing.T) {
	for _, field := range []string{fieldMaxLines, fieldMaxBufferSize} {
		conf, err := spec().ParseYAML(field+": 0", nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := newCreator(conf, nil); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: 0 gave %v", field, err)
		}
	}
}

// checkAgainstSplit compares the scanner with the plainest reading of its rules, wherever the reads happen to end.
func checkAgainstSplit(t *testing.T, text string, chunkBytes, maxLines, maxLineBytes int) {
	t.Helper()
	var want, pieces []string
	lines := strings.Split(text, "\n")
	if whole := string(content([]byte(text))); len(lines) == 1 && len(whole) <= maxLineBytes && strings.Contains(whole, "\r") {
		lines = strings.Split(whole, "\r")
	}
	for _, line := range lines {
		line = strings.TrimSuffix(strings.TrimPrefix(line, "\uFEFF"), "\r")
		if strings.Trim(line, " \t\r") != "" && len(line) <= maxLineBytes {
			want = append(want, line)
		}
	}
	for piece := range slices.Chunk([]byte(text), chunkBytes) {
		pieces = append(pieces, string(piece))
	}
	got := scan(t, chunks(pieces...), maxLines, maxLineBytes)
	if !slices.Equal(got.lines(), want) || !errors.Is(got.err, io.EOF) {
		t.Fatalf("got %.40q and %v, want %.40q", got.lines(), got.err, want)
	}
}

func TestRandomText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\n", "\n", "\r\n", "\r", " ", "\uFEFF", "a", "é", "\x00", strings.Repeat("x", readSize-2)}
	for range 300 {
		var text strings.Builder
		for range random.IntN(30) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		limits := []int{2, readSize - 1, readSize, 1 << 30}
		chunkBytes := 1 + text.Len()/(1+random.IntN(40))
		checkAgainstSplit(t, text.String(), chunkBytes, 1+random.IntN(5), limits[random.IntN(len(limits))])
	}
}

func FuzzScanner(f *testing.F) {
	f.Add("\uFEFFone\r\n\n two \nthree", uint8(2), uint8(1), uint8(4))
	f.Add("\xFF\xFEa\x00\n\x00\x00\xD8", uint8(0), uint8(0), uint8(9))
	f.Fuzz(func(t *testing.T, text string, chunkBytes, maxLines, maxLineBytes uint8) {
		if strings.HasPrefix(text, "\xFF\xFE") || strings.HasPrefix(text, "\xFE\xFF") {
			if err := scan(t, strings.NewReader(text), 500, 1000).err; !errors.Is(err, io.EOF) {
				t.Fatal(err)
			}
			return
		}
		checkAgainstSplit(t, text, int(chunkBytes)+1, int(maxLines)+1, int(maxLineBytes)+1)
	})
}

func BenchmarkScanner(b *testing.B) {
	text := bytes.Repeat([]byte(strings.Repeat("x", 299)+"\n"), 10_000)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	c := &creator{maxLines: 500, maxLineBytes: 256 << 20}
	for b.Loop() {
		s, err := c.Create(io.NopCloser(bytes.NewReader(text)), nil, nil)
		for err == nil {
			_, _, err = s.NextBatch(b.Context())
		}
	}
}
