package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

// Config is everything that a proxy is told at its start.
type Config struct {
	Listen         string
	Security       Security
	Clusters       map[string]kafkaconn.Settings
	DefaultCluster string
	Settings       Settings
}

// Settings tune producing and consuming, on every cluster. Options describes each.
type Settings struct {
	StartAtEarliest  bool
	AutoCreateTopics bool
	AckTimeout       time.Duration
	LongPollTimeout  time.Duration
	IdleTimeout      time.Duration
	CommitPeriod     time.Duration
	SessionTimeout   time.Duration
	MaxPending       int
	MaxWaiting       int
}

const (
	fieldClusters        = "clusters"
	fieldDefaultCluster  = "default_cluster"
	fieldToken           = "token"
	fieldTLS             = "tls"
	fieldCertFile        = "cert_file"
	fieldKeyFile         = "key_file"
	fieldClientCAFile    = "client_ca_file"
	fieldListen          = "listen"
	fieldInsecure        = "insecure"
	fieldStartOffset     = "start_offset"
	fieldAutoCreate      = "allow_auto_topic_creation"
	fieldAckTimeout      = "ack_timeout"
	fieldLongPollTimeout = "long_poll_timeout"
	fieldIdleTimeout     = "idle_timeout"
	fieldCommitPeriod    = "commit_period"
	fieldSessionTimeout  = "session_timeout"
	fieldMaxPending      = "max_pending"
	fieldMaxWaiting      = "max_waiting"
)

// Option is a setting that is both a field of the config file and a flag. Default is a string, an int or a bool.
type Option struct {
	Name, Help       string
	Default, Example any
}

// Options lists every such setting.
func Options() []Option {
	return []Option{
		{fieldListen, "The address to serve on. Any but loopback needs TLS, and a token or client certificates.", "127.0.0.1:19091", "0.0.0.0:19091"},
		{fieldInsecure, "Serve on any address without TLS or credentials.", false, true},
		{fieldStartOffset, "Where a new group starts: latest or earliest.", "latest", "earliest"},
		{fieldAutoCreate, "Ask the broker to create an unknown topic that is produced to.", false, true},
		{fieldAckTimeout, "How long a message may go unacknowledged before it is offered again.", "5m", "30s"},
		{fieldLongPollTimeout, "How long a consume call waits for a message.", "3s", "10s"},
		{fieldIdleTimeout, "How long without calls or pending messages before a group is left.", "15s", "1m"},
		{fieldCommitPeriod, "How often acknowledgements are committed.", "500ms", "2s"},
		{fieldSessionTimeout, "How long Kafka keeps a proxy's partitions for it after it goes silent.", "10s", "45s"},
		{fieldMaxPending, "How many unacknowledged messages a partition may have.", 300, 1},
		{fieldMaxWaiting, "How many calls may wait on one group and topic.", 256, 1000},
	}
}

func (o Option) field() *service.ConfigField {
	newField := service.NewStringField
	switch o.Default.(type) {
	case int:
		newField = service.NewIntField
	case bool:
		newField = service.NewBoolField
	}
	return newField(o.Name).Description(o.Help).Default(o.Default).Example(o.Example)
}

// Spec describes the config file.
func Spec() *service.ConfigSpec {
	pemFile := func(name, help, example string) *service.ConfigField {
		return service.NewStringField(name).Description(help).Default("").Example(example)
	}
	spec := service.NewConfigSpec().Summary("The file that `rp-connect-python proxy --config` reads.").Fields(
		service.NewObjectMapField(fieldClusters, kafkaconn.Fields()...).
			Description("The Kafka clusters, by the names that requests give in `cluster`.").
			Example(map[string]any{"main": map[string]any{"seed_brokers": []any{"localhost:9092"}}}),
		service.NewStringField(fieldDefaultCluster).
			Description("The cluster of a request that names none. By default, the first.").Default("").Example("main"),
		service.NewStringField(fieldToken).
			Description("If set, every call must carry the metadata `authorization: Bearer TOKEN`.").
			Default("").Example("${PROXY_TOKEN}").Secret(),
		service.NewObjectField(fieldTLS,
			pemFile(fieldCertFile, "The proxy's certificate chain, in PEM.", "server.pem"),
			pemFile(fieldKeyFile, "The certificate's private key, in PEM.", "server.key"),
			pemFile(fieldClientCAFile, "If set, clients need a certificate signed by an authority in this PEM file.", "clients.pem"),
		).Description("TLS between clients and the proxy."),
	)
	for _, option := range Options() {
		spec.Field(option.field())
	}
	return spec
}

// fieldReader reads fields, and gathers what is wrong with them.
type fieldReader struct {
	conf   *service.ParsedConfig
	faults []error
}

func (r *fieldReader) text(path ...string) string {
	value, err := r.conf.FieldString(path...)
	r.faults = append(r.faults, err)
	return value
}

func (r *fieldReader) flag(name string) bool {
	value, err := r.conf.FieldBool(name)
	r.faults = append(r.faults, err)
	return value
}

func (r *fieldReader) duration(name string) time.Duration {
	value, err := r.conf.FieldDuration(name)
	r.require(err == nil && value > 0, name, "a positive duration, such as 30s", r.text(name))
	return value
}

func (r *fieldReader) count(name string) int {
	value, err := r.conf.FieldInt(name)
	r.require(err == nil && value > 0, name, "at least 1", fmt.Sprint(value))
	return value
}

func (r *fieldReader) require(ok bool, name, wanted, got string) {
	if !ok {
		r.faults = append(r.faults, fmt.Errorf("%s must be %s, not %q", name, wanted, got))
	}
}

func configFromParsed(conf *service.ParsedConfig, firstCluster string) (*Config, error) {
	r := fieldReader{conf: conf}
	start := r.text(fieldStartOffset)
	r.require(start == "latest" || start == "earliest", fieldStartOffset, "latest or earliest", start)
	config := &Config{
		Listen:         r.text(fieldListen),
		Clusters:       map[string]kafkaconn.Settings{},
		DefaultCluster: cmp.Or(r.text(fieldDefaultCluster), firstCluster),
		Security: Security{
			Token:        r.text(fieldToken),
			CertFile:     r.text(fieldTLS, fieldCertFile),
			KeyFile:      r.text(fieldTLS, fieldKeyFile),
			ClientCAFile: r.text(fieldTLS, fieldClientCAFile),
			Insecure:     r.flag(fieldInsecure),
		},
		Settings: Settings{
			StartAtEarliest:  start == "earliest",
			AutoCreateTopics: r.flag(fieldAutoCreate),
			AckTimeout:       r.duration(fieldAckTimeout),
			LongPollTimeout:  r.duration(fieldLongPollTimeout),
			IdleTimeout:      r.duration(fieldIdleTimeout),
			CommitPeriod:     r.duration(fieldCommitPeriod),
			SessionTimeout:   r.duration(fieldSessionTimeout),
			MaxPending:       r.count(fieldMaxPending),
			MaxWaiting:       r.count(fieldMaxWaiting),
		},
	}
	r.require(config.Settings.SessionTimeout >= time.Second, fieldSessionTimeout, "at least 1s", r.text(fieldSessionTimeout))
	clusters, err := conf.FieldObjectMap(fieldClusters)
	if err != nil {
		return nil, err
	}
	for name, fields := range clusters {
		if config.Clusters[name], err = kafkaconn.FromConfig(fields); err != nil {
			return nil, fmt.Errorf("cluster %s: %w", name, err)
		}
	}
	r.require(clusters[config.DefaultCluster] != nil, fieldDefaultCluster,
		fmt.Sprint("one of ", slices.Sorted(maps.Keys(clusters))), config.DefaultCluster)
	return config, errors.Join(r.faults...)
}
