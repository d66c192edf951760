package files

import (
	"errors"
	"io"
	"io/fs"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldCustomDelimiter = "custom_delimiter"
	fieldOmitEmpty       = "omit_empty"
	fieldMaxLines        = "max_lines"

	// A batch ends once it holds this much, so that very long lines do not take max_lines times their size in memory.
	maxBatchBytes = 8 << 20

	lineEndings = "Lines end with LF or CRLF, or with CR in a source that has no LF. Byte-order marks are removed, and " +
		"UTF-16 that starts with one becomes UTF-8."
)

func maxBufferSizeField() *service.ConfigField {
	return countField(fieldMaxBufferSize).
		Description("The longest line, in bytes. A longer one is a read error, which ends the source.").
		Default(defaultMaxLineBytes).Example(1 << 20)
}

func linesSpec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().
		Summary("Reads a message from each line.").
		Description(lineEndings).
		Fields(
			service.NewStringField(fieldCustomDelimiter).
				Description("The text that ends each message, in place of a line ending.").
				Optional().Example("---"),
			maxBufferSizeField(),
			service.NewBoolField(fieldOmitEmpty).
				Description("Whether a line that holds nothing is skipped.").
				Default(false).Example(true),
		)
}

func batchedLinesSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("Reads a message from each line, and gives all the lines that have arrived as one batch.").
		Description("The engine and Python both pay most of their cost once for a batch, so this is several times faster "+
			"than `lines`. It never waits for a batch to fill, and ends one early once it holds 8 MiB.\n\n"+
			lineEndings+" Blank lines are skipped.").
		Fields(
			countField(fieldMaxLines).Description("The most lines in one batch.").Default(500).Example(5000),
			maxBufferSizeField(),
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
	service.MustRegisterBatchScannerCreator("lines", linesSpec(), newLines)
	service.MustRegisterBatchScannerCreator("batched_lines", batchedLinesSpec(), newBatchedLines)
}

type linesOptions struct {
	customDelimiter string
	maxLineBytes    int
	maxLines        int
	skips           func(line []byte) bool
}

func newLines(conf *service.ParsedConfig, _ *service.Resources) (service.BatchScannerCreator, error) {
	options := linesOptions{maxLines: 1}
	var omitEmpty bool
	var errs [3]error
	if conf.Contains(fieldCustomDelimiter) {
		options.customDelimiter, errs[0] = conf.FieldString(fieldCustomDelimiter)
	}
	options.maxLineBytes, errs[1] = readCount(conf, fieldMaxBufferSize)
	omitEmpty, errs[2] = conf.FieldBool(fieldOmitEmpty)
	options.skips = func(line []byte) bool { return omitEmpty && len(line) == 0 }
	return format(options.open), errors.Join(errs[:]...)
}

func newBatchedLines(conf *service.ParsedConfig, _ *service.Resources) (service.BatchScannerCreator, error) {
	options := linesOptions{skips: isBlank}
	var errs [2]error
	options.maxLines, errs[0] = readCount(conf, fieldMaxLines)
	options.maxLineBytes, errs[1] = readCount(conf, fieldMaxBufferSize)
	return format(options.open), errors.Join(errs[:]...)
}

// open returns a batchReader that waits for one line, and then takes those that need no waiting.
func (o linesOptions) open(source io.Reader, path string) batchReader {
	lines := newLineReader(source, o.customDelimiter, o.maxLineBytes)
	neverWaits := isRegularFile(source)
	var lastCount int
	return func() (service.MessageBatch, error) {
		batch := make(service.MessageBatch, 0, lastCount)
		for size := 0; len(batch) < o.maxLines && size < maxBatchBytes; {
			if len(batch) > 0 && !neverWaits && !lines.hasWholeLine() {
				break
			}
			line, err := lines.next()
			if err != nil {
				return batch, err
			}
			if !o.skips(line) {
				batch = append(batch, withOrigin(service.NewMessage(line), path, lines.last))
				size += len(line)
			}
		}
		lastCount = len(batch)
		return batch, nil
	}
}

func isRegularFile(stream any) bool {
	file, ok := stream.(fs.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
