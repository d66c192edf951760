// Package websocket replaces the engine's `websocket` input, under the same name and fields. The engine's reads a message of
// any size into memory.
package websocket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/gorilla/websocket"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/limits"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"

	// The last registration of a name wins, and this import makes the engine's come first.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
)

func init() {
	service.MustRegisterBatchInput("websocket", enginefix.SpecOf("inputs", "websocket"), newInput)
}

type input struct {
	resources   *service.Resources
	url         *url.URL
	dialer      websocket.Dialer
	sign        func(fs.FS, *http.Request) error
	opening     string // What is sent first on each connection, if anything.
	openingType int
	maxRetries  int // Negative for no limit.

	failures int // The attempts to connect that have failed in a row.
	conn     *websocket.Conn
}

func newInput(conf *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
	in := &input{resources: resources, dialer: *websocket.DefaultDialer, openingType: websocket.BinaryMessage, maxRetries: -1}
	var rules delivery.Rules
	var errs [6]error
	in.url, errs[0] = conf.FieldURL("url")
	in.sign, errs[1] = conf.HTTPRequestAuthSignerFromParsed()
	in.dialer.TLSClientConfig, _, errs[2] = conf.FieldTLSToggled("tls")
	rules.Replay, errs[3] = conf.FieldBool(service.AutoRetryNacksToggleFieldName)
	if conf.Contains("proxy_url") {
		var proxy *url.URL
		proxy, errs[4] = conf.FieldURL("proxy_url")
		in.dialer.Proxy = http.ProxyURL(proxy)
	}
	if conf.Contains("connection", "max_retries") {
		in.maxRetries, errs[5] = conf.FieldInt("connection", "max_retries")
	}
	in.opening, _ = conf.FieldString("open_message") // It is optional.
	if kind, _ := conf.FieldString("open_message_type"); kind == "text" {
		in.openingType = websocket.TextMessage
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return delivery.Adopt(in, resources, rules), nil
}

func (in *input) Connect(ctx context.Context) error {
	err := in.dial(ctx)
	if in.failures++; err == nil {
		in.failures = 0
	} else if 0 <= in.maxRetries && in.maxRetries < in.failures {
		in.resources.Logger().Errorf("The input ends, because it has used its `connection.max_retries`: %v", err)
		return service.ErrEndOfInput
	}
	return err
}

func (in *input) dial(ctx context.Context) error {
	request := &http.Request{URL: in.url, Header: http.Header{}}
	if err := in.sign(in.resources.FS(), request); err != nil {
		return err
	}
	conn, _, err := in.dialer.DialContext(ctx, in.url.String(), request.Header) //nolint:bodyclose // The dialer has read it.
	if err != nil {
		return err
	}
	if in.opening != "" {
		if err := conn.WriteMessage(in.openingType, []byte(in.opening)); err != nil {
			return errors.Join(err, conn.Close())
		}
	}
	conn.SetReadLimit(limits.MessageBytes)
	in.conn = conn
	return nil
}

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	conn := in.conn
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })() // Nothing else ends a read.
	content, err := readMessage(conn)
	if err == nil {
		return service.MessageBatch{service.NewMessage(content)}, func(context.Context, error) error { return nil }, nil
	}
	_ = conn.Close() // It has failed already.
	if errors.Is(err, websocket.ErrReadLimit) {
		return nil, nil, delivery.Fatal(fmt.Errorf("%s: %w", plan.PlaceOf(in.resources).Name(), limits.ErrLargeWebSocketMessage))
	}
	return nil, nil, service.ErrNotConnected
}

func readMessage(conn *websocket.Conn) ([]byte, error) {
	_, message, err := conn.NextReader()
	if err != nil {
		return nil, err
	}
	return limits.ReadAll(message, limits.MessageBytes, websocket.ErrReadLimit)
}

func (in *input) Close(context.Context) error {
	if in.conn == nil {
		return nil
	}
	return in.conn.Close()
}
