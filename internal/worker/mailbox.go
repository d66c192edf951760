package worker

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// A mailbox is two boxes: one for a request, then one for its reply. A box starts with these 32-bit fields.
const (
	numberField = 4 * iota
	noteField
	sizeField
	checksumField
	boxHeader

	boxSize = 16 << 10
)

// mailbox is memory shared with a child. While both sides spin, small frames cross in it with no system call.
//
// Python has no memory barriers, so on some CPUs a frame's number can show before its bytes do. A frame counts as
// arrived once its checksum holds. The Python half is rp_connect._runtime.mailbox.
type mailbox struct {
	memory []byte
	number uint32
}

// newMailbox also returns the file for the child to map.
func newMailbox() (*mailbox, *os.File, error) {
	file, err := namelessFile()
	if err == nil {
		var memory []byte
		if err = file.Truncate(2 * boxSize); err == nil {
			memory, err = syscall.Mmap(int(file.Fd()), 0, 2*boxSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
		}
		if err == nil {
			m := &mailbox{memory: memory}
			// Not at the child's end, when a caller may still be looking at it.
			runtime.AddCleanup(m, func(memory []byte) { _ = syscall.Munmap(memory) }, memory)
			return m, file, nil
		}
		_ = file.Close()
	}
	return nil, nil, fmt.Errorf("cannot share memory with Python: %w", err)
}

// post reports whether the request fits.
func (m *mailbox) post(note uint32, request []byte) bool {
	if len(request) > boxSize-boxHeader {
		return false
	}
	m.number++
	copy(m.memory[boxHeader:], request)
	binary.NativeEndian.PutUint32(m.memory[noteField:], note)
	binary.NativeEndian.PutUint32(m.memory[sizeField:], uint32(len(request)))
	binary.NativeEndian.PutUint32(m.memory[checksumField:], crc32.Update(m.number, crc32.IEEETable, request))
	m.numberAt(0).Store(m.number)
	return true
}

// take returns the reply to the last request, if that has arrived. It is empty if it was too large for the box.
func (m *mailbox) take() (note uint32, reply []byte, arrived bool) {
	if m.numberAt(boxSize).Load() != m.number {
		return 0, nil, false
	}
	box := m.memory[boxSize:]
	size := min(binary.NativeEndian.Uint32(box[sizeField:]), boxSize-boxHeader)
	reply = bytes.Clone(box[boxHeader:][:size])
	arrived = crc32.Update(m.number, crc32.IEEETable, reply) == binary.NativeEndian.Uint32(box[checksumField:])
	return binary.NativeEndian.Uint32(box[noteField:]), reply, arrived
}

func (m *mailbox) numberAt(box int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&m.memory[box+numberField]))
}
