// Package unpack reads compressed data and archives within the limits, which the engine's own readers do not have.
package unpack

import (
	"bytes"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

var errLargeResult = limits.TooLarge("the decompressed data")

// Decompressors has the engine's algorithms for a whole message, by their names.
var Decompressors = map[string]func([]byte) ([]byte, error){
	"bzip2":  whole(func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }),
	"flate":  whole(func(r io.Reader) (io.Reader, error) { return flate.NewReader(r), nil }),
	"gzip":   whole(gzip.NewReader),
	"lz4":    whole(func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil }),
	"pgzip":  whole(gzip.NewReader), // The format is the same.
	"snappy": decodeSnappyBlock,
	"zlib":   whole(zlib.NewReader),
	// With a concurrency of one, it starts no goroutine that would need closing.
	"zstd": whole(func(r io.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(limits.MessageBytes))
	}),
}

func whole[R io.Reader](open func(io.Reader) (R, error)) func([]byte) ([]byte, error) {
	return func(compressed []byte) ([]byte, error) {
		reader, err := open(bytes.NewReader(compressed))
		if err != nil {
			return nil, err
		}
		return limits.ReadAll(reader, limits.MessageBytes, errLargeResult)
	}
}

func decodeSnappyBlock(compressed []byte) ([]byte, error) {
	if size, err := snappy.DecodedLen(compressed); err == nil && size > limits.MessageBytes {
		return nil, errLargeResult
	}
	return snappy.Decode(nil, compressed)
}
