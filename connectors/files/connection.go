package files

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// quietTime is how long a peer that has received everything, and is silent, is given to close its side.
	quietTime    = time.Second
	receiptCheck = time.Millisecond
)

// connection is a socket that is only written to. Its peer gives no answers, so what can be known of delivery comes from the
// kernel: whether the peer's has received the bytes, and whether it reset the connection, as it does if any go unread.
type connection struct {
	net.Conn
	raw        syscall.RawConn // Nil for UDP, where nothing can be known.
	ended      chan struct{}   // Closed when the peer has closed its side, or reset the connection.
	readErr    error           // Read it only once ended is closed.
	hasSpoken  atomic.Bool
	isHalfOpen bool // The peer has closed its side, and still reads.
	// hasUnconfirmed is true if an earlier write may not have reached the peer.
	hasUnconfirmed bool
}

func dial(ctx context.Context, network, address string, config *tls.Config) (*connection, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: socket, ended: make(chan struct{})}
	if network == "udp" {
		return c, nil
	}
	if c.raw, err = socket.(syscall.Conn).SyscallConn(); err == nil && config != nil {
		if config = config.Clone(); config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address) // The handshake reports a missing name.
		}
		secure := tls.Client(socket, config)
		c.Conn, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	go c.discardReplies()
	return c, nil
}

// discardReplies keeps a peer that answers from blocking. Unread replies would also turn our close into a reset.
func (c *connection) discardReplies() {
	defer close(c.ended)
	buffer := make([]byte, 4<<10)
	for c.readErr == nil {
		_, c.readErr = c.Read(buffer)
		c.hasSpoken.Store(true)
	}
	if errors.Is(c.readErr, io.EOF) || errors.Is(c.readErr, io.ErrUnexpectedEOF) {
		c.readErr = nil
	}
}

func (c *connection) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// write sends data. If the peer has closed its side, only a write shows whether it still reads, so that one is confirmed.
func (c *connection) write(ctx context.Context, data []byte) error {
	defer context.AfterFunc(ctx, func() { _ = c.SetWriteDeadline(time.Now()) })()
	isDoubtful := !c.isHalfOpen && c.hasEnded()
	if isDoubtful {
		if err := c.awaitReceipt(ctx); err != nil {
			return err
		}
		c.hasUnconfirmed = false
	}
	_, err := c.Write(data)
	if isDoubtful && err == nil {
		err = c.awaitReceipt(ctx)
		c.isHalfOpen = err == nil
	}
	if err == nil {
		c.hasUnconfirmed = c.raw != nil
	}
	return err
}

// awaitReceipt waits until the peer's kernel has all that was written.
func (c *connection) awaitReceipt(ctx context.Context) error {
	for c.raw != nil {
		var unsent, pending int
		var errs [3]error
		errs[0] = c.raw.Control(func(descriptor uintptr) {
			unsent, errs[1] = unsentBytes(int(descriptor))
			pending, errs[2] = unix.GetsockoptInt(int(descriptor), unix.SOL_SOCKET, unix.SO_ERROR)
		})
		switch err := errors.Join(errs[:]...); {
		case pending != 0:
			return syscall.Errno(pending)
		case c.hasEnded() && c.readErr != nil:
			return c.readErr
		case err != nil || unsent == 0:
			return err
		case ctx.Err() != nil:
			return errors.New("the peer did not take them within `shutdown_timeout`")
		}
		time.Sleep(receiptCheck)
	}
	return nil
}

// finish closes the connection once the peer has what was written, and fails if it may not.
func (c *connection) finish(ctx context.Context) error {
	defer c.Close()
	if !c.hasUnconfirmed {
		return nil
	}
	if err := c.awaitReceipt(ctx); err != nil || c.hasEnded() {
		return err
	}
	_ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() // If it fails, so does the read.
	for {
		c.hasSpoken.Store(false)
		select {
		case <-c.ended:
			return c.readErr
		case <-time.After(quietTime):
		case <-ctx.Done():
		}
		if !c.hasSpoken.Load() || ctx.Err() != nil {
			return nil
		}
	}
}
