// Package amqp provides the amqp_0_9 input and output, for RabbitMQ.
package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	componentName = "amqp_0_9"

	fieldURLs      = "urls"
	fieldTLS       = "tls"
	fieldEnabled   = "enabled"
	fieldDurable   = "durable"
	fieldArguments = "arguments"
	fieldExchange  = "exchange"
	fieldKey       = "key"

	dialTimeout  = 10 * time.Second
	closeTimeout = 5 * time.Second
)

func urlsField() *service.ConfigField {
	return service.NewStringListField(fieldURLs).
		Description("The brokers, tried in order until one accepts. An item may hold several, separated by commas. " +
			"`amqps://` uses TLS and verifies the certificate. Percent-encode the user, password and virtual host.").
		Example([]string{"amqp://guest:guest@127.0.0.1:5672/"}).
		Example([]string{"amqps://app:${PASSWORD}@rabbit-1/lab", "amqps://app:${PASSWORD}@rabbit-2/lab"}).
		Secret()
}

func argumentsField(of string, example map[string]any) *service.ConfigField {
	return service.NewAnyMapField(fieldArguments).
		Description("The " + of + "'s optional arguments. Numbers and booleans keep their types.").
		Example(example).
		Default(map[string]any{})
}

func argumentsFromConfig(conf *service.ParsedConfig) (amqp091.Table, error) {
	fields, err := conf.FieldAnyMap(fieldArguments)
	if err != nil {
		return nil, err
	}
	table := amqp091.Table{}
	for name, field := range fields {
		value, err := field.FieldAny()
		if err != nil {
			return nil, err
		}
		if _, err := setTableField(table, name, value); err != nil {
			return nil, fmt.Errorf("%s: %w", fieldArguments, err)
		}
	}
	return table, nil
}

type broker struct {
	url     string
	address string // Stands for url in errors, as it holds no password.
}

// dialer connects to the first of several brokers that accepts.
type dialer struct {
	brokers []broker
	tls     *tls.Config // Nil leaves an amqps URL to the system's roots.
}

func dialerFromConfig(conf *service.ParsedConfig) (*dialer, error) {
	items, err := conf.FieldStringList(fieldURLs)
	if err != nil {
		return nil, err
	}
	tlsConf, tlsEnabled, err := conf.FieldTLSToggled(fieldTLS)
	if err != nil {
		return nil, err
	}
	d := &dialer{}
	if tlsEnabled {
		d.tls = tlsConf
	}
	for i, url := range strings.Split(strings.Join(items, ","), ",") {
		url = strings.TrimSpace(url)
		uri, err := amqp091.ParseURI(url)
		if err != nil {
			// The parser's own error quotes the URL, password and all.
			return nil, fmt.Errorf("%s: URL %d is not of the form amqp[s]://user:password@host:port/vhost, "+
				"with special characters percent-encoded", fieldURLs, i+1)
		}
		address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
		if tlsEnabled && uri.Scheme != "amqps" {
			return nil, fmt.Errorf("tls is enabled, but the URL of %s starts with amqp://, which is not encrypted: write amqps://", address)
		}
		d.brokers = append(d.brokers, broker{url: url, address: address})
	}
	return d, nil
}

// dial takes a throttle for the connection, or nil.
func (d *dialer) dial(ctx context.Context, t *throttle) (*amqp091.Connection, error) {
	var failures []error
	for _, b := range d.brokers {
		conn, err := d.dialBroker(ctx, b, t)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, fmt.Errorf("connecting to %s: %w", b.address, err))
	}
	return nil, errors.Join(failures...)
}

func (d *dialer) dialBroker(ctx context.Context, b broker, t *throttle) (*amqp091.Connection, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	// The library's handshake takes no context, so ending one means closing its socket.
	keepSocket := func() bool { return true }
	defer func() { keepSocket() }()
	conn, err := amqp091.DialConfig(b.url, amqp091.Config{
		TLSClientConfig: d.tls.Clone(), // The library writes this broker's name into it.
		Dial: func(network, address string) (net.Conn, error) {
			socket, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			keepSocket = context.AfterFunc(ctx, func() { _ = socket.Close() })
			if t != nil {
				return throttledSocket{socket, t}, nil
			}
			return socket, nil
		},
	})
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("no AMQP handshake: %w", ctx.Err())
	}
	return conn, err
}

// hangUp closes a connection, which may be nil or lost already. The broker requeues whatever was unsettled on it.
func hangUp(conn *amqp091.Connection) {
	if conn != nil {
		_ = conn.CloseDeadline(time.Now().Add(closeTimeout))
	}
}
