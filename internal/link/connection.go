package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/kafkamsg"
)

// newTopicTime is long enough for every broker to learn of a topic that was just created.
const newTopicTime = 2 * time.Second

var errConnecting = errors.New("not connected")

// connectionError returns nil if a component, and each that it wraps, is connected.
func connectionError(connections []*enginefix.Connection) (result error) {
	for _, connection := range connections {
		if connection.Err != nil {
			return connection.Err
		}
		if !connection.Connected {
			result = errConnecting
		}
	}
	return result
}

// awaitConnection polls until ready returns nil, and gives its last error once the time is up.
func awaitConnection(ctx context.Context, timeout time.Duration, ready func() error) error {
	start := time.Now()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		waited := time.Since(start)
		if waited >= newTopicTime && errors.Is(err, kafkamsg.ErrNoTopic) {
			return fmt.Errorf("could not connect: %w", err)
		}
		if waited >= timeout {
			return fmt.Errorf("could not connect within %v: %w", timeout, err)
		}
		select {
		case <-time.After(min(waited/4+100*time.Microsecond, 50*time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// await waits until something has closed.
func await(ctx context.Context, closed <-chan struct{}) error {
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
