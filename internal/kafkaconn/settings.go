// Package kafkaconn holds what every Kafka client in this binary shares: the connection fields of a
// config, the partitioners, and a first connection whose failure says what went wrong.
package kafkaconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	fieldSeedBrokers = "seed_brokers"
	fieldClientID    = "client_id"
	fieldTLS         = "tls"
	fieldSASL        = "sasl"

	// DefaultClientID is what brokers see when the config names no client.
	DefaultClientID = "rp-connect-python"

	connectTimeout = 15 * time.Second

	// metadataMinAge is how soon a new topic or leader can be noticed. franz-go's own default is 5 s.
	metadataMinAge = 250 * time.Millisecond
)

// Fields returns the config fields that FromConfig reads.
func Fields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringListField(fieldSeedBrokers).
			Description("The brokers to contact first. An item may hold several addresses, separated by commas.").
			Example([]string{"localhost:9092"}).
			Example([]string{"kafka-1:9092,kafka-2:9092"}),
		service.NewStringField(fieldClientID).
			Description("The name that brokers know this client by, in their logs and quotas.").
			Default(DefaultClientID).Example("billing").Advanced(),
		service.NewTLSToggledField(fieldTLS),
		saslField(),
	}
}

// Settings says how to reach one cluster. Only Brokers is required.
type Settings struct {
	Brokers  []string
	ClientID string
	TLS      *tls.Config // nil for plain TCP
	SASL     []sasl.Mechanism
}

// FromConfig reads the fields that Fields describes.
func FromConfig(conf *service.ParsedConfig) (Settings, error) {
	var s Settings
	brokers, err := conf.FieldStringList(fieldSeedBrokers)
	if err != nil {
		return s, err
	}
	if s.Brokers = SplitCommas(brokers); len(s.Brokers) == 0 {
		return s, fmt.Errorf("%s is empty: it needs at least one address, such as localhost:9092", fieldSeedBrokers)
	}
	if strings.ContainsAny(strings.Join(s.Brokers, ","), "/@") { // It is not quoted, as a URL may hold a password.
		return s, fmt.Errorf("%s takes addresses such as localhost:9092, with no scheme or login: %s and %s set those", fieldSeedBrokers, fieldTLS, fieldSASL)
	}
	if s.ClientID, err = conf.FieldString(fieldClientID); err != nil {
		return s, err
	}
	tlsConfig, enabled, err := conf.FieldTLSToggled(fieldTLS)
	if err != nil {
		return s, fmt.Errorf("%s: %w", fieldTLS, err)
	}
	if s.TLS = tlsConfig; enabled && tlsConfig == nil {
		// The engine gives no config when `enabled` stands alone.
		s.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	s.SASL, err = saslFromConfig(conf)
	return s, err
}

// SplitCommas flattens items that are themselves comma-separated lists, leaving out blanks.
func SplitCommas(items []string) []string {
	var flat []string
	for item := range strings.SplitSeq(strings.Join(items, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			flat = append(flat, item)
		}
	}
	return flat
}

// Options returns the client options for these settings, followed by extra.
func (s Settings) Options(extra ...kgo.Opt) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SeedBrokers(s.Brokers...),
		kgo.ClientID(DefaultClientID),
		kgo.SASL(s.SASL...),
		kgo.MetadataMinAge(metadataMinAge),
		kgo.DisableClientMetrics(),
	}
	if s.ClientID != "" {
		opts = append(opts, kgo.ClientID(s.ClientID))
	}
	if s.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(s.TLS))
	}
	return append(opts, extra...)
}

// Connect returns a client that has reached a broker and logged in, or an error that says why not.
func (s Settings) Connect(ctx context.Context, extra ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(s.Options(extra...)...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, s.explain(err)
	}
	return client, nil
}

func (s Settings) explain(err error) error {
	brokers := strings.Join(s.Brokers, ", ")
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("authentication failed at Kafka broker %s: check the sasl username and password: %w", brokers, err)
	case hungUp || errors.Is(err, io.EOF):
		return fmt.Errorf("the Kafka broker at %s closed the connection: check tls, and the sasl mechanism, username and password: %w", brokers, err)
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("cannot connect to Kafka at %s, as no answer came: check the address and tls: %w", brokers, err)
	default:
		return fmt.Errorf("cannot connect to Kafka at %s: %w", brokers, err)
	}
}
