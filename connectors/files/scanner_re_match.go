package files

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const fieldPattern = "pattern"

// The engine's `re_match` makes a message of the fragment before a read error.
func init() {
	spec := service.NewConfigSpec().Stable().Summary("Begins a new message at each match of a regular expression.").Fields(
		service.NewStringField(fieldPattern).Description("What each message starts with.").Example(`(?m)^\d\d:\d\d:\d\d`),
		countField(fieldMaxBufferSize).
			Description("The longest message, in bytes. A longer one is a read error, which ends the source. The default is "+
				"low because a message is searched again each time that more of it arrives.").
			Default(readSize).Example(1<<20),
	)
	service.MustRegisterBatchScannerCreator("re_match", spec, newReMatch)
}

func newReMatch(conf *service.ParsedConfig, _ *service.Resources) (service.BatchScannerCreator, error) {
	text, textErr := conf.FieldString(fieldPattern)
	pattern, patternErr := regexp.Compile(text)
	maxBytes, sizeErr := readCount(conf, fieldMaxBufferSize)
	return format(func(source io.Reader, _ string) batchReader {
		watched := &watchedSource{source: source}
		segments := bufio.NewScanner(watched)
		segments.Buffer(nil, maxBytes)
		segments.Split(func(data []byte, atEnd bool) (int, []byte, error) {
			for _, match := range pattern.FindAllIndex(data, 2) {
				if match[0] > 0 {
					return match[0], data[:match[0]], nil
				}
			}
			if atEnd && len(data) > 0 && watched.failure == nil {
				return len(data), data, nil
			}
			return 0, nil, nil
		})
		return func() (service.MessageBatch, error) {
			if !segments.Scan() {
				return nil, cmp.Or(segments.Err(), io.EOF)
			}
			return service.MessageBatch{service.NewMessage(bytes.Clone(segments.Bytes()))}, nil
		}
	}), errors.Join(textErr, patternErr, sizeErr)
}
