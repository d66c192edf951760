package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// maxKeptBuffer keeps one huge batch from holding its memory for the rest of the run.
const maxKeptBuffer = 2 * maxBatchBytes

func outputCodecField() *service.ConfigField {
	return service.NewStringAnnotatedEnumField(fieldCodec, map[string]string{
		"lines":     "A newline follows each message that does not end with one.",
		"delim:x":   "The text x follows each message that does not end with it.",
		"append":    "Nothing comes between messages.",
		"all-bytes": "Each message replaces the content of its file. On standard output, it is the same as `append`.",
	}).Description("How messages are set apart.").
		LintRule(""). // The list of options cannot express `delim:x`.
		Default("lines").Example("delim:;")
}

// An encoder joins the messages of a batch, so that they take one write.
type encoder struct {
	delimiter []byte
	replaces  bool // Each message is a whole file.
	buffer    []byte
}

func newEncoder(conf *service.ParsedConfig) (*encoder, error) {
	name, err := conf.FieldString(fieldCodec)
	if err != nil {
		return nil, err
	}
	if delimiter, ok := strings.CutPrefix(name, "delim:"); ok && delimiter != "" {
		return &encoder{delimiter: []byte(delimiter)}, nil
	}
	switch name {
	case "lines":
		return &encoder{delimiter: []byte("\n")}, nil
	case "append", "all-bytes":
		return &encoder{replaces: name == "all-bytes"}, nil
	}
	return nil, fmt.Errorf("%s must be lines, append, all-bytes, or delim: and a delimiter, not %q", fieldCodec, name)
}

// encode returns bytes that are borrowed until the next call.
func (e *encoder) encode(batch service.MessageBatch) []byte {
	data := e.buffer[:0]
	for _, message := range batch {
		content, _ := message.AsBytes() // It never fails.
		if data = append(data, content...); !bytes.HasSuffix(content, e.delimiter) {
			data = append(data, e.delimiter...)
		}
	}
	if cap(data) <= maxKeptBuffer {
		e.buffer = data
	}
	return data
}

// A recordWriter keeps a write that fails part-way from joining two records.
type recordWriter struct {
	file        io.WriteCloser
	isMidRecord bool // A failed write left part of a record, which could not be taken back.
}

// write writes whole records. If it fails on a regular file, it leaves none of them there.
func (w *recordWriter) write(records, delimiter []byte) error {
	if w.isMidRecord {
		if _, err := w.file.Write(delimiter); err != nil {
			return err
		}
		w.isMidRecord = false
	}
	n, err := w.file.Write(records)
	if err != nil && n > 0 && removeLastWritten(w.file, int64(n)) != nil {
		w.isMidRecord = !bytes.HasSuffix(records[:n], delimiter)
	}
	return err
}

var errCannotTruncate = errors.New("the end of the file cannot be removed")

// removeLastWritten removes the count bytes before a file's offset, unless another writer has added more after them.
func removeLastWritten(writer io.Writer, count int64) error {
	file, ok := writer.(*os.File)
	if !ok {
		return errCannotTruncate
	}
	offset, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	if info, err := file.Stat(); err != nil || info.Size() != offset {
		return errCannotTruncate
	}
	if err := file.Truncate(offset - count); err != nil {
		return err
	}
	_, err = file.Seek(offset-count, io.SeekStart) // Standard output may not be in append mode.
	return err
}
