// Package scanner registers `batched_lines`, which reads lines in batches.
package scanner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldMaxLines      = "max_lines"
	fieldMaxBufferSize = "max_buffer_size"

	// A batch ends once it holds this much, so that very long lines do not take max_lines times their size in memory.
	maxBatchBytes = 8 << 20
)

func spec() *service.ConfigSpec {
	const positive = `root = if this < 1 { "must be at least 1" }`
	return service.NewConfigSpec().
		Summary("Reads a message from each line, and gives all the lines that have arrived as one batch.").
		Description(`The engine and Python both pay most of their cost once for a batch, so this is several times faster than `+
			"`lines`"+`. It never waits for a batch to fill, and ends one early once it holds 8 MiB.

Lines end with LF or CRLF, or with CR in a source that has no LF. Blank lines and byte-order marks are skipped. UTF-16 with a byte-order mark becomes UTF-8.`).
		Fields(
			service.NewIntField(fieldMaxLines).
				Description("The most lines in one batch.").
				Default(500).Example(5000).LintRule(positive),
			service.NewIntField(fieldMaxBufferSize).
				Description("The longest line, in bytes. A longer one is left out with an error in the log, and its source "+
					"is not acknowledged, so `delete_on_finish` keeps the file. The lines after it are still read.").
				Default(256<<20).Example(1<<20).LintRule(positive),
		).
		Example("JSON Lines", "Read a file in batches.", `
input:
  file:
    paths: [orders.jsonl]
    scanner:
      batched_lines: {}
`)
}

func init() {
	service.MustRegisterBatchScannerCreator("batched_lines", spec(),
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchScannerCreator, error) {
			return newCreator(conf, res.Logger())
		})
}

type creator struct {
	maxLines     int
	maxLineBytes int
	log          *service.Logger
}

func newCreator(conf *service.ParsedConfig, log *service.Logger) (c *creator, err error) {
	c = &creator{log: log}
	for field, value := range map[string]*int{fieldMaxLines: &c.maxLines, fieldMaxBufferSize: &c.maxLineBytes} {
		if *value, err = conf.FieldInt(field); err != nil {
			return nil, err
		}
		if *value < 1 {
			return nil, fmt.Errorf("%s must be at least 1, not %d", field, *value)
		}
	}
	return c, nil
}

func (c *creator) Create(
	source io.ReadCloser, ack service.AckFunc, details *service.ScannerSourceDetails,
) (service.BatchScanner, error) {
	s := &batchScanner{
		creator:    c,
		source:     source,
		name:       "the input",
		lines:      newLineReader(source, c.maxLineBytes),
		neverWaits: isRegularFile(source),
	}
	if details != nil && details.Name() != "" {
		s.name = details.Name()
	}
	return service.AutoAggregateBatchScannerAcks(s, func(ctx context.Context, err error) error {
		if err == nil && s.lostLine.Load() {
			err = errLineTooLong
		}
		return ack(ctx, err)
	}), nil
}

func (c *creator) Close(context.Context) error { return nil }

func isRegularFile(source io.Reader) bool {
	file, ok := source.(fs.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

type batchScanner struct {
	*creator
	source     io.Closer
	name       string
	lines      *lineReader
	neverWaits bool // all of the source has already arrived
	lostLine   atomic.Bool
	pending    [][]byte // scratch space for one batch
	err        error    // what ended the source, held back until the lines before it are out
}

func (s *batchScanner) NextBatch(context.Context) (service.MessageBatch, error) {
	s.collect()
	if len(s.pending) == 0 {
		return nil, s.err
	}
	messages := make([]service.Message, len(s.pending))
	batch := make(service.MessageBatch, len(s.pending))
	for i, line := range s.pending {
		messages[i] = *service.NewMessage(line)
		batch[i] = &messages[i]
	}
	clear(s.pending)
	s.pending = s.pending[:0]
	return batch, nil
}

// collect waits for one line, then takes those that need no waiting.
func (s *batchScanner) collect() {
	for size := 0; s.err == nil && len(s.pending) < s.maxLines && size < maxBatchBytes; {
		if len(s.pending) > 0 && !s.neverWaits && !s.lines.hasWholeLine() {
			return
		}
		line, err := s.lines.next()
		switch {
		case err == nil:
			if len(line) > 0 {
				s.pending = append(s.pending, line)
				size += len(line)
			}
		case errors.Is(err, errLineTooLong):
			s.lostLine.Store(true)
			s.log.Errorf("Line %d of %s was left out: it is longer than %s (%d bytes)",
				s.lines.number, s.name, fieldMaxBufferSize, s.maxLineBytes)
		default:
			s.err = err
		}
	}
}

func (s *batchScanner) Close(context.Context) error { return s.source.Close() }
