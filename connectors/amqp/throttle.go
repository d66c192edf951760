package amqp

import (
	"net"
	"sync"
	"time"
)

// silenceAfterPause is how long the broker may then take to send anything, even a heartbeat.
const silenceAfterPause = time.Minute

// throttle pauses the reading of a connection. AMQP's prefetch counts only messages, so nothing else can hold back large
// ones that follow many small ones. A broker that cannot send for 30 seconds hangs up, and the next session starts small.
type throttle struct {
	mu       sync.Mutex
	resumed  chan struct{} // Nil unless it is paused.
	disabled bool
}

func (t *throttle) pause() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.resumed == nil && !t.disabled {
		t.resumed = make(chan struct{})
	}
}

func (t *throttle) resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.resumed != nil {
		close(t.resumed)
		t.resumed = nil
	}
}

// disable lets the connection be read to its end.
func (t *throttle) disable() {
	t.mu.Lock()
	t.disabled = true
	t.mu.Unlock()
	t.resume()
}

// wait reports whether there was a pause.
func (t *throttle) wait() bool {
	t.mu.Lock()
	resumed := t.resumed
	t.mu.Unlock()
	if resumed != nil {
		<-resumed
	}
	return resumed != nil
}

type throttledSocket struct {
	net.Conn
	throttle *throttle
}

func (s throttledSocket) Read(p []byte) (int, error) {
	if s.throttle.wait() { // The library would take the pause for missed heartbeats.
		if err := s.SetReadDeadline(time.Now().Add(silenceAfterPause)); err != nil {
			return 0, err
		}
	}
	return s.Conn.Read(p)
}
