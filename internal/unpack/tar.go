package unpack

import (
	"archive/tar"
	"errors"
	"io"

	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

var errNoEndMarker = errors.New("the tar archive is cut off: it lacks the empty blocks that mark its end")

// Tar reads the files of a tar archive. Unlike archive/tar alone, it notices one that is cut off between two files.
type Tar struct {
	source  tarSource
	archive *tar.Reader
}

// NewTar does not read from the source.
func NewTar(source io.Reader) *Tar {
	t := &Tar{source: tarSource{Reader: source}}
	t.archive = tar.NewReader(&t.source)
	return t
}

// Next returns a file, or tooLarge if that has more than limit bytes. The error is io.EOF after the last one.
func (t *Tar) Next(limit int, tooLarge error) (name string, content []byte, err error) {
	header, err := t.archive.Next()
	switch {
	case errors.Is(err, io.EOF) && t.source.ranOut:
		return "", nil, errNoEndMarker
	case errors.Is(err, io.EOF):
		if _, err := io.Copy(io.Discard, t.source.Reader); err != nil { // A compressed archive ends with its checksum.
			return "", nil, err
		}
		return "", nil, io.EOF
	case err != nil:
		return "", nil, err
	case header.Size > int64(limit):
		return "", nil, tooLarge
	case header.Size == 0:
		return header.Name, []byte{}, nil
	}
	content, err = limits.ReadAll(t.archive, limit, tooLarge)
	return header.Name, content, err
}

// tarSource notes whether more was asked of it than it had.
type tarSource struct {
	io.Reader
	ranOut bool
}

func (s *tarSource) Read(buffer []byte) (int, error) {
	n, err := s.Reader.Read(buffer)
	s.ranOut = s.ranOut || n < len(buffer) && errors.Is(err, io.EOF)
	return n, err
}
