package frame

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
)

// MaxSize is the largest frame: 2 GiB, marshal's own limit for one value.
const MaxSize = math.MaxInt32

// HeaderSize is the bytes before each frame on a socket: its size and an id, as little-endian 32-bit integers.
const HeaderSize = 8

// Send writes a frame to a socket, under an id that pairs a reply with its request. Callers take turns.
func Send(socket io.Writer, id uint32, frame []byte) error {
	if len(frame) > MaxSize {
		return tooLarge(len(frame))
	}
	header := binary.LittleEndian.AppendUint32(make([]byte, 0, HeaderSize), uint32(len(frame)))
	parts := net.Buffers{binary.LittleEndian.AppendUint32(header, id), frame}
	_, err := parts.WriteTo(socket)
	return err
}

// Receive reads what Send, or Python's frames.Socket, wrote. Give it a buffered reader.
func Receive(socket io.Reader) (id uint32, frame []byte, err error) {
	var header [HeaderSize]byte
	if _, err = io.ReadFull(socket, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.LittleEndian.Uint32(header[:]))
	if size > MaxSize {
		return 0, nil, tooLarge(size)
	}
	frame = make([]byte, size)
	_, err = io.ReadFull(socket, frame)
	return binary.LittleEndian.Uint32(header[4:]), frame, err
}

func tooLarge(size int) error {
	return fmt.Errorf("a frame of %d bytes is over the limit of 2 GiB", size)
}
