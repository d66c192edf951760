package limits

import (
	"bufio"
	"encoding/binary"
	"net"
	"net/http"
	"time"
)

// ErrLargeWebSocketMessage is the refusal of a WebSocket's message that is past MessageBytes.
var ErrLargeWebSocketMessage = TooLarge("the WebSocket message")

// The layout of a frame's header, from RFC 6455, section 5.2.
const (
	finalBit   = 0x80 // In the first byte.
	controlBit = 0x08 // In the first byte.
	maskBit    = 0x80 // In the second byte, whose other bits are the length.
	length16   = 126
	length64   = 127
	maskBytes  = 4
)

// closeTooBig is a frame that closes the connection with the status 1009, "message too big".
var closeTooBig = []byte{0x88, 2, 0x03, 0xF1}

// upgradable limits the messages of a WebSocket whose handler has no setting for that.
type upgradable struct {
	http.ResponseWriter
	refused func(error)
}

func (u upgradable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err != nil || buffers.Reader.Buffered() > 0 { // A client that does not wait for the handshake is refused anyway.
		return conn, buffers, err
	}
	limited := &webSocketConn{Conn: conn, refused: u.refused}
	return limited, bufio.NewReadWriter(bufio.NewReader(limited), buffers.Writer), nil
}

// webSocketConn follows the headers of the frames that are read from it, and fails at the first that makes a message too
// large.
type webSocketConn struct {
	net.Conn
	refused func(error)

	header     []byte // What has arrived of the next frame's.
	payload    uint64 // The bytes that are left of the current frame.
	message    uint64 // The size of the current message so far.
	isTooLarge bool
}

func (c *webSocketConn) Read(buffer []byte) (int, error) {
	if c.isTooLarge { // The messages before it have now been read.
		c.refused(ErrLargeWebSocketMessage)
		_ = c.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = c.Write(closeTooBig) // The connection closes even if the client cannot be told why.
		return 0, ErrLargeWebSocketMessage
	}
	n, err := c.Conn.Read(buffer)
	for rest := buffer[:n]; len(rest) > 0 && !c.isTooLarge; {
		skipped := min(c.payload, uint64(len(rest)))
		if c.payload, rest = c.payload-skipped, rest[skipped:]; len(rest) > 0 {
			c.header, rest = append(c.header, rest[0]), rest[1:]
			c.beginFrame()
		}
	}
	return n, err
}

// beginFrame does nothing until the header is whole.
func (c *webSocketConn) beginFrame() {
	if len(c.header) < 2 {
		return
	}
	length, extended := uint64(c.header[1]&^maskBit), c.header[2:]
	switch {
	case length == length16 && len(extended) == 2:
		length = uint64(binary.BigEndian.Uint16(extended))
	case length == length64 && len(extended) == 8:
		length = binary.BigEndian.Uint64(extended)
	case length >= length16:
		return
	}
	if c.payload = length; c.header[1]&maskBit != 0 {
		c.payload += maskBytes
	}
	if c.header[0]&controlBit == 0 {
		c.isTooLarge = length > MessageBytes-c.message
		if c.message += length; c.header[0]&finalBit != 0 {
			c.message = 0
		}
	}
	c.header = c.header[:0]
}
