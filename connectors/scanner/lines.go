package scanner

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
)

const (
	readSize      = 256 << 10
	byteOrderMark = "\uFEFF"
	// What a line may hold besides its content.
	maxDecoration = len(byteOrderMark + "\r\n")
)

var errLineTooLong = errors.New("a line is longer than " + fieldMaxBufferSize)

// lineReader splits a stream into lines, and can tell whether the next has arrived.
type lineReader struct {
	buffer   *bufio.Reader
	maxBytes int
	number   int // of the line last read, from 1
	ended    bool
}

func newLineReader(source io.Reader, maxBytes int) *lineReader {
	return &lineReader{buffer: bufio.NewReaderSize(source, readSize), maxBytes: maxBytes}
}

// hasWholeLine reports whether next can return without reading from the source.
func (r *lineReader) hasWholeLine() bool {
	arrived, _ := r.buffer.Peek(r.buffer.Buffered())
	return bytes.IndexByte(arrived, '\n') >= 0
}

// next returns a line without its ending, or nothing for a blank one. Reading may go on after errLineTooLong.
//
// Each line has memory of its own. As a slice of a shared block it would keep the block alive in a cache or a window.
func (r *lineReader) next() ([]byte, error) {
	if r.number == 0 {
		if err := r.decodeUTF16(); err != nil {
			return nil, err
		}
	}
	if r.ended {
		return nil, io.EOF
	}
	r.number++

	line, err := r.buffer.ReadSlice('\n')
	size := len(line)
	var parts [][]byte
	for err != nil && errors.Is(err, bufio.ErrBufferFull) {
		if size-maxDecoration <= r.maxBytes {
			parts = append(parts, bytes.Clone(line))
		}
		line, err = r.buffer.ReadSlice('\n')
		size += len(line)
	}
	if err != nil {
		if r.ended = errors.Is(err, io.EOF); !r.ended {
			return nil, err // A line that a fault cut short is not a message.
		}
	}
	if size-maxDecoration > r.maxBytes {
		return nil, errLineTooLong
	}

	if parts == nil {
		line = bytes.Clone(content(line))
	} else {
		line = content(bytes.Join(append(parts, line), nil))
	}
	if len(line) > r.maxBytes {
		return nil, errLineTooLong
	}
	if r.number == 1 && r.ended && bytes.IndexByte(line, '\r') >= 0 {
		// The whole source has no LF, so its lines end with CR alone, as Excel for Mac can write them.
		*r = *newLineReader(bytes.NewReader(bytes.ReplaceAll(line, []byte("\r"), []byte("\n"))), r.maxBytes)
		return r.next()
	}
	return line, nil
}

// content strips a byte-order mark from any line, as joined files have one in the middle.
func content(line []byte) []byte {
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	line = bytes.TrimSuffix(line, []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	for _, c := range line {
		if c != ' ' && c != '\t' && c != '\r' {
			return line
		}
	}
	return nil
}

// decodeUTF16 converts a stream that starts with a UTF-16 byte-order mark, as PowerShell's `>` writes it.
func (r *lineReader) decodeUTF16() error {
	// Looking at one byte first avoids waiting for a second that no line needs.
	start, err := r.buffer.Peek(1)
	if err != nil || start[0] < 0xFE {
		return err
	}
	start, err = r.buffer.Peek(2)
	if mark := string(start); mark == "\xFF\xFE" || mark == "\xFE\xFF" {
		decoder := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder()
		r.buffer = bufio.NewReaderSize(decoder.Reader(r.buffer), readSize)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
