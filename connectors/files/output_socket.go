package files

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

// The engine's `socket` output closes without waiting for the peer, which discards what is still on its way if the peer has
// ever sent anything.
func init() {
	service.MustRegisterBatchOutput("socket", enginefix.SpecOf("outputs", "socket"),
		func(conf *service.ParsedConfig, resources *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			out := &socketOutput{resources: resources}
			var errs [4]error
			out.network, errs[0] = conf.FieldString("network")
			out.address, errs[1] = conf.FieldString("address")
			out.tls, _, errs[2] = conf.FieldTLSToggled("tls")
			out.encoder, errs[3] = newEncoder(conf)
			out.part = lifecycle.Register(out.finish)
			return out, service.BatchPolicy{}, 1, errors.Join(errs[:]...)
		})
}

type socketOutput struct {
	resources        *service.Resources
	network, address string
	tls              *tls.Config // Nil for none.
	encoder          *encoder
	part             *lifecycle.Part

	mutex sync.Mutex
	conn  *connection
}

func (out *socketOutput) Connect(ctx context.Context) error {
	conn, err := dial(ctx, out.network, out.address, out.tls)
	out.swap(conn)
	return err
}

func (out *socketOutput) swap(next *connection) (last *connection) {
	out.mutex.Lock()
	defer out.mutex.Unlock()
	last, out.conn = out.conn, next
	return last
}

func (out *socketOutput) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	if !out.encoder.replaces && out.network != "udp" {
		return out.write(ctx, batch)
	}
	for i := range batch { // Each message is a datagram, or has a connection of its own.
		if err := out.write(ctx, batch[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

func (out *socketOutput) write(ctx context.Context, batch service.MessageBatch) (err error) {
	conn := out.swap(nil) // While it is in use, a shutdown that has run out of time leaves it alone.
	if conn == nil && out.encoder.replaces {
		if conn, err = dial(ctx, out.network, out.address, out.tls); err != nil {
			return err
		}
	} else if conn == nil {
		return service.ErrNotConnected
	}
	err = conn.write(ctx, out.encoder.encode(batch))
	switch {
	case err == nil && out.encoder.replaces:
		defer conn.Close()
		return conn.awaitReceipt(ctx)
	case err == nil:
		out.swap(conn)
		return nil
	case conn.hasUnconfirmed:
		out.report(err)
	}
	_ = conn.Close() // It has failed already.
	return delivery.Transient(err)
}

func (out *socketOutput) report(err error) {
	reportLoss(out.resources, fmt.Errorf("messages that were sent to %s may not have been read: %w", out.address, err))
}

func (out *socketOutput) finish(ctx context.Context) {
	if conn := out.swap(nil); conn != nil {
		if err := conn.finish(ctx); err != nil {
			out.report(err)
		}
	}
}

func (out *socketOutput) Close(context.Context) error {
	out.part.Close()
	return nil
}
