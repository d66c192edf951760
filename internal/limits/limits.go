// Package limits defines how large the data from outside may be, and reads it within those limits. docs/limits.md states
// them for users.
package limits

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// MessageBytes is the most that is read or unpacked as one piece: a line, a body, or the content of an archive.
	MessageBytes = 256 << 20
	// Parts is the most messages that are made of one archive or multipart body. Each takes memory even if it is empty.
	Parts = 2_000_000
	// Digits is the longest number that is converted exactly, which takes quadratic time. It is Python's own limit.
	Digits = 4300
	// ConfigBytes is the largest config that is taken over HTTP. Parsing YAML takes hundreds of times its size in memory.
	ConfigBytes = 4 << 20
)

// Error is the refusal of data that is past a limit.
type Error string

func (e Error) Error() string { return string(e) }

// IsRefusal reports whether an error is, or wraps, an Error.
func IsRefusal(err error) bool {
	_, found := errors.AsType[Error](err)
	return found
}

// TooLarge says that something, such as "the body", is past MessageBytes.
func TooLarge(what string) error {
	return Error(fmt.Sprintf("%s is larger than the limit of %d MiB", what, MessageBytes>>20))
}

// CheckParts refuses something that would make more than Parts messages.
func CheckParts(what string, count int) error {
	if count > Parts {
		return Error(fmt.Sprintf("%s has more parts than the limit of %d", what, Parts))
	}
	return nil
}

// ErrLargeConfig is the refusal of a config that is past ConfigBytes.
var ErrLargeConfig = Error(fmt.Sprintf("the config is larger than the limit of %d MiB", ConfigBytes>>20))

// ErrLongNumber is the refusal of a value for which HasLongNumber holds.
var ErrLongNumber = Error(fmt.Sprintf("the message holds a number that is longer than the limit of %d digits", Digits))

// IsLong reports whether a number is past Digits.
func IsLong(number json.Number) bool { return len(strings.TrimPrefix(string(number), "-")) > Digits }

// HasLongNumber reports whether any number in a structured value IsLong.
func HasLongNumber(value any) bool {
	switch v := value.(type) {
	case json.Number:
		return IsLong(v)
	case []any:
		return slices.ContainsFunc(v, HasLongNumber)
	case map[string]any:
		for _, item := range v {
			if HasLongNumber(item) {
				return true
			}
		}
	}
	return false
}

const (
	firstChunk = 512
	maxChunk   = 1 << 20
)

// ReadAll reads a source to its end, and returns tooLarge as soon as that has given more than limit bytes. Unlike
// io.ReadAll it does not join what it has read before it fails, so a refusal takes no more memory than the limit.
func ReadAll(source io.Reader, limit int, tooLarge error) ([]byte, error) {
	var full [][]byte
	chunk := make([]byte, 0, firstChunk)
	for size := 0; ; {
		n, err := source.Read(chunk[len(chunk):cap(chunk)])
		chunk, size = chunk[:len(chunk)+n], size+n
		switch {
		case size > limit:
			return nil, tooLarge
		case err == io.EOF && full == nil:
			return chunk, nil
		case err == io.EOF:
			return bytes.Join(append(full, chunk), nil), nil
		case err != nil:
			return nil, err
		case len(chunk) == cap(chunk):
			full, chunk = append(full, chunk), make([]byte, 0, min(2*cap(chunk), maxChunk))
		}
	}
}
