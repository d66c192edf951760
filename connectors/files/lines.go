package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

const (
	readSize            = 64 << 10
	defaultMaxLineBytes = limits.MessageBytes
	byteOrderMark       = "\uFEFF"
)

// lineTooLongError holds the limit, in bytes.
type lineTooLongError int

func (e lineTooLongError) Error() string {
	return fmt.Sprintf("it is longer than %s (%d bytes)", fieldMaxBufferSize, int(e))
}

// lineReader splits a source into lines, and can tell whether the next has arrived.
type lineReader struct {
	source    io.Reader
	buffer    *bufio.Reader // Nil until the first line is asked for, since making it reads the source.
	delimiter []byte
	isCustom  bool // The delimiter was given, so CR is ordinary content.
	maxBytes  int
	last      position // Of the line last read.
	ended     bool
}

// newLineReader returns a reader of lines that end with customDelimiter or, if that is empty, with LF or CRLF.
func newLineReader(source io.Reader, customDelimiter string, maxBytes int) *lineReader {
	r := &lineReader{source: source, delimiter: []byte("\n"), maxBytes: maxBytes, last: position{unit: unitLine}}
	if customDelimiter != "" {
		r.delimiter, r.isCustom, r.last.unit = []byte(customDelimiter), true, unitItem
	}
	return r
}

// hasWholeLine reports whether next can return without reading from the source. Call it only after next.
func (r *lineReader) hasWholeLine() bool {
	arrived, _ := r.buffer.Peek(r.buffer.Buffered())
	return bytes.Contains(arrived, r.delimiter)
}

// next returns a line without its ending. The error is io.EOF after the last line, and otherwise a positionError.
//
// Each line has memory of its own. As a slice of a shared block it would keep the block alive in a cache or a window.
func (r *lineReader) next() ([]byte, error) {
	if r.ended {
		return nil, io.EOF
	}
	r.last.number++
	line, err := r.readThroughDelimiter()
	if r.ended = isCleanEnd(err); err != nil && !r.ended {
		giveBack(err, line)
		return nil, positionError{r.last, err} // A line that a fault cut short is not a message.
	}
	line = bytes.TrimPrefix(line, []byte(byteOrderMark)) // From any line, as joined files have one in the middle.
	if r.ended && len(line) == 0 {
		return nil, io.EOF
	}
	if !r.isCustom && r.ended && r.last.number == 1 && bytes.IndexByte(line, '\r') >= 0 {
		// The whole source has no LF, so its lines end with CR alone, as Excel for Mac can write them.
		r.buffer.Reset(bytes.NewReader(bytes.ReplaceAll(line, []byte("\r"), []byte("\n"))))
		r.last.number, r.ended = 0, false
		return r.next()
	}
	if line = bytes.TrimSuffix(line, r.delimiter); !r.isCustom {
		line = bytes.TrimSuffix(line, []byte("\r"))
	}
	if len(line) > r.maxBytes {
		return nil, positionError{r.last, lineTooLongError(r.maxBytes)}
	}
	return line, nil
}

func (r *lineReader) readThroughDelimiter() (line []byte, err error) {
	if r.buffer == nil {
		if r.buffer, err = openText(r.source); err != nil {
			return nil, err
		}
	}
	maxEnding := len(byteOrderMark) + len("\r") + len(r.delimiter)
	var start [][]byte // A long line is kept in pieces, since growing one slice takes several times its size.
	for size := 0; !bytes.HasSuffix(line, r.delimiter) && (err == nil || errors.Is(err, bufio.ErrBufferFull)); {
		if size-maxEnding > r.maxBytes {
			return nil, lineTooLongError(r.maxBytes)
		}
		if keep := len(line) - len(r.delimiter); len(line) >= readSize && keep > 0 {
			start, line = append(start, line[:keep]), line[keep:len(line):len(line)]
		}
		var part []byte
		part, err = r.buffer.ReadSlice(r.delimiter[len(r.delimiter)-1])
		line, size = append(line, part...), size+len(part)
	}
	if start != nil {
		line = bytes.Join(append(start, line), nil)
	}
	return line, err
}

// openText buffers a source, and converts it if it starts with a UTF-16 byte-order mark, as PowerShell's `>` writes.
func openText(source io.Reader) (*bufio.Reader, error) {
	buffer := bufio.NewReaderSize(source, readSize)
	// The decoder waits for three bytes, which would hold back a short first line. So it is used only if a mark may follow.
	start, err := buffer.Peek(1)
	if err == nil && start[0] >= 0xFE {
		buffer = bufio.NewReaderSize(transform.NewReader(buffer, unicode.BOMOverride(transform.Nop)), readSize)
	}
	return buffer, err
}

// isCleanEnd reports whether a source ended where it may. An error that wraps io.EOF says that more was expected.
func isCleanEnd(err error) bool {
	return err == io.EOF //nolint:errorlint // See above.
}

func isBlank(line []byte) bool {
	for _, c := range line {
		if c != ' ' && c != '\t' && c != '\r' {
			return false
		}
	}
	return true
}
