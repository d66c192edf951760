package files

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/redpanda-data/benthos/v4/public/service/codec"
)

// errDrained says that a source has given all that it held when its input was drained.
var errDrained = errors.New("the input is drained")

// A source gives the messages of one file or pipe.
type source interface {
	// next returns io.EOF at a clean end, errDrained, the error of ctx, or a read error that names its place. The
	// source takes data from outside only until intake ends.
	next(ctx, intake context.Context) (service.MessageBatch, error)
	close()
}

// An opener starts a scanner, or a deprecated codec, on a file's content. It may read from it.
type opener func(content io.ReadCloser, path string) (codec.DeprecatedFallbackStream, error)

// openerOf adapts the engine's two kinds of scanner creator. The inputs count acknowledgements themselves, because a
// scanner's count takes any error that wraps io.EOF for a clean end.
func openerOf[S codec.DeprecatedFallbackStream](
	create func(io.ReadCloser, service.AckFunc, *service.ScannerSourceDetails) (S, error),
) opener {
	return func(content io.ReadCloser, path string) (codec.DeprecatedFallbackStream, error) {
		details := service.NewScannerSourceDetails()
		details.SetName(path)
		return create(content, ignoreAck, details)
	}
}

func ignoreAck(context.Context, error) error { return nil }

// scanSource runs a scanner on the caller's goroutine, so its content must never block for long.
type scanSource struct {
	open    opener
	content io.ReadCloser
	path    string // Empty for standard input.
	scanner codec.DeprecatedFallbackStream
	items   int
}

func (s *scanSource) next(ctx, intake context.Context) (service.MessageBatch, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if intake.Err() != nil {
		return nil, errDrained
	}
	return s.scan()
}

// scan returns the next messages, each with its origin.
func (s *scanSource) scan() (batch service.MessageBatch, err error) {
	if s.scanner == nil {
		scanner, err := s.open(s.content, s.path)
		if err != nil {
			return nil, s.describe(err)
		}
		s.scanner = scanner
	}
	for len(batch) == 0 {
		var ack service.AckFunc
		if batch, ack, err = s.scanner.NextBatch(context.Background()); isCleanEnd(err) {
			return nil, io.EOF
		} else if err != nil {
			return nil, s.describe(err)
		}
		_ = ack(context.Background(), nil) // It leads only to ignoreAck.
	}
	for i, message := range batch {
		if s.items++; originOf(message) == nil {
			batch[i] = withOrigin(message, s.path, position{unitItem, s.items})
		}
	}
	return batch, nil
}

// describe returns a read error that names its place, and that nothing can take for io.EOF.
func (s *scanSource) describe(err error) error {
	place := sourceName(s.path)
	if located, ok := errors.AsType[positionError](err); ok {
		place, err = fmt.Sprintf("%s, %v", place, located.position), located.cause
	} else if s.scanner != nil {
		place = fmt.Sprintf("%s, %v", place, position{unitItem, s.items + 1})
	}
	cause := err.Error()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		cause = "the data is cut off (" + cause + ")"
	case errors.Is(err, bufio.ErrTooLong):
		cause = "it is longer than the scanner's " + fieldMaxBufferSize + ", or with `codec`, than " + fieldMaxBuffer
	}
	return errors.New(place + ": " + cause)
}

func (s *scanSource) close() {
	if s.scanner != nil {
		_ = s.scanner.Close(context.Background()) // Nothing was written, so nothing can be lost.
	}
}
