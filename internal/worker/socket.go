package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

// socket is our end of a socket pair that carries frames.
type socket struct {
	conn   net.Conn
	reader *bufio.Reader
}

// socketPair returns our end, and the descriptor of Python's.
func socketPair() (*socket, int, error) {
	syscall.ForkLock.RLock() // No child may inherit them before they are marked.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, 0, fmt.Errorf("cannot make a socket for Python: %w", err)
	}
	file := os.NewFile(uintptr(ends[0]), "python")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, 0, errors.Join(err, syscall.Close(ends[1]))
	}
	return &socket{conn: conn, reader: bufio.NewReaderSize(conn, 64<<10)}, ends[1], nil
}

func (s *socket) send(id uint32, content []byte) error { return frame.Send(s.conn, id, content) }

func (s *socket) receive() (uint32, []byte, error) { return frame.Receive(s.reader) }

func (s *socket) close() { _ = s.conn.Close() }

// multiplexer has many calls in flight on one socket, answered in any order.
type multiplexer struct {
	socket  *socket
	sending chan struct{}
	failed  chan struct{}

	mutex   sync.Mutex
	lastID  uint32
	waiting map[uint32]chan []byte
	err     error
}

func newMultiplexer(s *socket) *multiplexer {
	m := &multiplexer{
		socket: s, sending: make(chan struct{}, 1), failed: make(chan struct{}), waiting: map[uint32]chan []byte{},
	}
	go m.deliverReplies()
	return m
}

// deliverReplies ends with the socket. Why that ended is for the caller of fail to say.
func (m *multiplexer) deliverReplies() {
	for {
		id, reply, err := m.socket.receive()
		if err != nil {
			return
		}
		m.mutex.Lock()
		waiter := m.waiting[id]
		delete(m.waiting, id)
		m.mutex.Unlock()
		if waiter != nil {
			waiter <- reply
		}
	}
}

func (m *multiplexer) call(ctx context.Context, request []byte) ([]byte, error) {
	waiter := make(chan []byte, 1)
	m.mutex.Lock()
	m.lastID++
	id := m.lastID
	m.waiting[id] = waiter
	m.mutex.Unlock()

	// A blocked event loop blocks the write, so that must not hold up the caller.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		m.sending <- struct{}{}
		_ = m.socket.send(id, request)
		<-m.sending
	}()
	select {
	case reply := <-waiter:
		<-sent
		return reply, nil
	case <-m.failed:
		return nil, m.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// fail ends every call with an error, once the event loop has ended.
func (m *multiplexer) fail(err error) {
	if m.err = err; err == nil {
		m.err = errClosed
	}
	close(m.failed)
	m.close()
}

// close has the event loop end.
func (m *multiplexer) close() { m.socket.close() }

var errClosed = errors.New("the component is closed")
