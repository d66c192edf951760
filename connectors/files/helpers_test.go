package files

import (
	"context"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type outcome struct {
	batches [][]string
	places  []string
	err     error // what ended the reading
	acks    []error
}

func (o outcome) lines() []string { return slices.Concat(o.batches...) }

// scan reads a source to its end with the scanner that a line of YAML describes.
func scan(t testing.TB, config string, source io.Reader) (o outcome) {
	t.Helper()
	closer, ok := source.(io.ReadCloser)
	if !ok {
		closer = io.NopCloser(source)
	}
	s, err := newScanner(t, config).Create(closer, func(_ context.Context, err error) error {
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
		batches = append(batches, batch)
		_ = ack(t.Context(), nil)
	}
	if err := s.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, batch := range batches {
		o.batches = append(o.batches, contents(batch))
		for _, message := range batch {
			o.places = append(o.places, strings.TrimPrefix(placeOf(message), "standard input, "))
		}
	}
	return o
}

func newScanner(t testing.TB, config string) *service.OwnedScannerCreator {
	t.Helper()
	spec := service.NewConfigSpec().Field(service.NewScannerField(fieldScanner))
	creator, err := parse(t, spec, "scanner: {"+config+"}").FieldScanner(fieldScanner)
	if err != nil {
		t.Fatal(err)
	}
	return creator
}

func parse(t testing.TB, spec *service.ConfigSpec, config string) *service.ParsedConfig {
	t.Helper()
	conf, err := spec.ParseYAML(config, nil)
	if err != nil {
		t.Fatal(err)
	}
	return conf
}

func contents(batch service.MessageBatch) (texts []string) {
	for _, message := range batch {
		content, _ := message.AsBytes()
		texts = append(texts, string(content))
	}
	return texts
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

// inChunks gives a text in reads of at most size bytes.
func inChunks(text string, size int) io.Reader {
	var pieces []string
	for piece := range slices.Chunk([]byte(text), size) {
		pieces = append(pieces, string(piece))
	}
	return chunks(pieces...)
}

func randomText(random *rand.Rand, maxPieces int, pieces ...string) string {
	var text strings.Builder
	for range random.IntN(maxPieces) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}
