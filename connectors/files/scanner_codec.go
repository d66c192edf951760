package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/redpanda-data/benthos/v4/public/service/codec"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

// The deprecated `codec` field uses the engine's older readers. Those take a read error for the end of the source, and so
// make a message of the fragment before it.

func init() {
	// Delivery gives this scanner to the engine's inputs in place of their `codec`.
	service.MustRegisterBatchScannerCreator(fieldCodec,
		service.NewConfigSpec().Deprecated().Summary("Reads as an input's deprecated `codec` field does.").Fields(codecFields()...),
		func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchScannerCreator, error) {
			return readCodec(conf)
		})
}

func codecFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField(fieldCodec).
			Description("Deprecated: use `scanner`. If set, one of the engine's older readers takes the scanner's place.").
			Example("gzip/lines").Optional().Deprecated(),
		service.NewIntField(fieldMaxBuffer).
			Description("Deprecated: the longest line that `codec` reads, in bytes.").
			Default(defaultMaxBuffer).Deprecated(),
	}
}

const defaultMaxBuffer = 1_000_000

func readCodec(conf *service.ParsedConfig) (format, error) {
	name, nameErr := conf.FieldString(fieldCodec)
	maxBytes, sizeErr := conf.FieldInt(fieldMaxBuffer)
	if err := errors.Join(nameErr, sizeErr); err != nil {
		return nil, err
	}
	return codecFormat(name, cmp.Or(maxBytes, defaultMaxBuffer))
}

// codecFormat leaves to the engine only what our own readers cannot do.
func codecFormat(name string, maxLineBytes int) (format, error) {
	switch first, rest, _ := strings.Cut(name, "/"); {
	case name == "auto":
		return func(source io.Reader, path string) batchReader {
			chosen, _ := codecFormat(codecFor(path), maxLineBytes) // Each of those is valid.
			return chosen(source, path)
		}, nil
	case name == "csv-gzip", name == "tar-gzip":
		return codecFormat("gzip/"+strings.TrimSuffix(name, "-gzip"), maxLineBytes)
	case name == "all-bytes":
		return toTheEnd(max(maxLineBytes, limits.MessageBytes)), nil
	case name == "tar":
		return tarFiles(max(maxLineBytes, limits.MessageBytes)), nil
	case (first == "gzip" || first == "pgzip") && rest != "": // Here its errors can be seen.
		inner, err := codecFormat(rest, maxLineBytes)
		return openedBy(func(source io.Reader, path string) (batchReader, error) {
			text, err := gzip.NewReader(source)
			if err != nil {
				return nil, err
			}
			return inner(text, path), nil
		}), err
	}
	return engineCodec(name, maxLineBytes)
}

func codecFor(path string) string {
	if strings.HasSuffix(path, ".tar.gz") || strings.HasSuffix(path, ".tar.gzip") {
		return "gzip/tar"
	}
	byExtension := map[string]string{".avro": "avro-ocf", ".csv": "csv", ".tar": "tar", ".tgz": "gzip/tar"}
	return cmp.Or(byExtension[filepath.Ext(path)], "all-bytes")
}

func engineCodec(name string, maxLineBytes int) (format, error) {
	conf, err := service.NewConfigSpec().Fields(codecFields()...).
		ParseYAML(fmt.Sprintf("{%s: %q, %s: %d}", fieldCodec, name, fieldMaxBuffer, maxLineBytes), nil)
	if err != nil {
		return nil, err
	}
	creator, err := codec.DeprecatedCodecFromParsed(conf)
	if err != nil {
		return nil, err
	}
	return openedBy(func(source io.Reader, path string) (batchReader, error) {
		watched := &watchedSource{source: source}
		stream, err := openerOf(creator.Create)(io.NopCloser(watched), path)
		return func() (service.MessageBatch, error) {
			batch, _, err := stream.NextBatch(context.Background())
			if watched.failure != nil {
				return nil, watched.failure
			}
			return batch, err
		}, err
	}), nil
}

// openedBy returns the format for a reader whose making reads from the source.
func openedBy(open func(source io.Reader, path string) (batchReader, error)) format {
	return func(source io.Reader, path string) batchReader {
		var read batchReader
		return func() (_ service.MessageBatch, err error) {
			if read == nil {
				if read, err = open(source, path); isCleanEnd(err) {
					return nil, io.ErrUnexpectedEOF // It lacks even its header.
				} else if err != nil {
					return nil, err
				}
			}
			return read()
		}
	}
}

// watchedSource gives an error only once all that came before it has been read. A reader asks for more only when it holds
// no whole message, so what it makes after that is a fragment.
type watchedSource struct {
	source        io.Reader
	next, failure error
}

func (s *watchedSource) Read(buffer []byte) (n int, err error) {
	if s.next == nil {
		if n, s.next = s.source.Read(buffer); n > 0 {
			return n, nil
		}
	}
	if !isCleanEnd(s.next) {
		s.failure = s.next
	}
	return 0, s.next
}
