package files

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// limitedPipe takes a number of bytes, and cannot give them back.
type limitedPipe struct {
	io.Closer
	room   int
	writes []string
}

func (p *limitedPipe) Write(data []byte) (n int, err error) {
	if n = min(len(data), p.room); n < len(data) {
		err = errors.New("no room")
	}
	if p.room -= n; n > 0 {
		p.writes = append(p.writes, string(data[:n]))
	}
	return n, err
}

func TestABatchIsOneWriteAndNeverJoinsPartOfARecord(t *testing.T) {
	batch := service.MessageBatch{service.NewMessage([]byte("ab")), service.NewMessage([]byte("cd\n"))}
	for room, want := range map[int][]string{
		0: {"ab\ncd\n"},
		3: {"ab\n", "ab\ncd\n"},
		4: {"ab\nc", "\n", "ab\ncd\n"},
	} {
		pipe, lines := &limitedPipe{room: room}, &encoder{delimiter: []byte("\n")}
		writer := recordWriter{file: pipe}
		for _, isFull := range []bool{true, true, false} {
			if !isFull {
				pipe.room = 100
			}
			if err := writer.write(lines.encode(batch), lines.delimiter); (err != nil) != isFull {
				t.Fatalf("with room for %d: %v", room, err)
			}
		}
		if !slices.Equal(pipe.writes, want) {
			t.Errorf("with room for %d: got %q, want %q", room, pipe.writes, want)
		}
	}
}
