package files

import (
	"context"
	"io"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

// A batchReader gives the next messages of one source, and any error that came after them. That is io.EOF at a clean
// end, and never wraps io.EOF, which the engine's inputs would take for one. It is not called again after an error.
type batchReader func() (service.MessageBatch, error)

// A format makes the batchReader for a source, without reading from it. It is the creator of each of our scanners.
type format func(source io.Reader, path string) batchReader

func (f format) Create(
	source io.ReadCloser, ack service.AckFunc, details *service.ScannerSourceDetails,
) (service.BatchScanner, error) {
	return service.AutoAggregateBatchScannerAcks(&scanner{source: source, read: f(source, details.Name())}, ack), nil
}

func (f format) Close(context.Context) error { return nil }

// sizedSpec is for a scanner whose only field is the size of its largest message.
func sizedSpec(summary string) *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Summary(summary).Field(countField(fieldMaxBufferSize).
		Description("The largest message, in bytes. A larger one is a read error, which ends the source.").
		Default(limits.MessageBytes).Example(1 << 30))
}

// sized returns the constructor that goes with a sizedSpec.
func sized(limitedTo func(maxBytes int) format) service.BatchScannerCreatorConstructor {
	return func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchScannerCreator, error) {
		maxBytes, err := readCount(conf, fieldMaxBufferSize)
		return limitedTo(maxBytes), err
	}
}

type scanner struct {
	source io.Closer
	read   batchReader
	err    error
}

func (s *scanner) NextBatch(context.Context) (batch service.MessageBatch, err error) {
	if s.err == nil {
		batch, s.err = s.read()
	}
	if len(batch) > 0 {
		return batch, nil // Any error follows the messages that came before it.
	}
	return nil, s.err
}

func (s *scanner) Close(context.Context) error { return s.source.Close() }
