// Package registry registers the `schema_registry_decode` and `schema_registry_encode` processors, for
// Avro in Confluent's framing: a zero byte, a four-byte schema id, and the value's binary form.
package registry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sr"
)

const (
	fieldURL       = "url"
	fieldBasicAuth = "basic_auth"
	fieldEnabled   = "enabled"
	fieldUsername  = "username"
	fieldPassword  = "password"
	fieldTLS       = "tls"
	fieldPart      = "part"

	requestTimeout = 10 * time.Second
)

func init() {
	service.MustRegisterBatchProcessor("schema_registry_decode", decodeSpec(), newDecoder)
	service.MustRegisterBatchProcessor("schema_registry_encode", encodeSpec(), newEncoder)
}

func sharedFields() []*service.ConfigField {
	return []*service.ConfigField{
		// Secret, as the engine finds a URL's password only if it has no character such as `/`.
		service.NewURLField(fieldURL).
			Description("The schema registry's address, which may hold a login.").Example("http://localhost:8081").Secret(),
		service.NewStringEnumField(fieldPart, "value", "key").
			Description("What to work on: the message's content, or its `kafka_key` metadata.").
			Default("value").Example("key"),
		service.NewObjectField(fieldBasicAuth,
			service.NewBoolField(fieldEnabled).Description("Whether to log in.").Default(false).Example(true),
			service.NewStringField(fieldUsername).Description("The user.").Default("").Example("billing"),
			service.NewStringField(fieldPassword).Description("The password.").Default("").Example("${REGISTRY_PASSWORD}").Secret(),
		).Description("HTTP basic authentication.").Advanced(),
		service.NewTLSField(fieldTLS),
	}
}

// sharedConfig reads sharedFields.
func sharedConfig(conf *service.ParsedConfig, log *service.Logger) (c *client, onKey bool, err error) {
	address, addressErr := conf.FieldString(fieldURL)
	part, partErr := conf.FieldString(fieldPart)
	logIn, logInErr := conf.FieldBool(fieldBasicAuth, fieldEnabled)
	user, userErr := conf.FieldString(fieldBasicAuth, fieldUsername)
	password, passwordErr := conf.FieldString(fieldBasicAuth, fieldPassword)
	tlsConfig, tlsErr := conf.FieldTLS(fieldTLS)
	if err := errors.Join(addressErr, partErr, logInErr, userErr, passwordErr, tlsErr); err != nil {
		return nil, false, err
	}
	// The address is not quoted, as it may hold a password.
	parsed, err := url.Parse(address)
	if strings.Contains(address, "@") && (err != nil || parsed.User == nil) {
		return nil, false, fmt.Errorf("%s has a login that cannot be read: percent-encode it, or use %s", fieldURL, fieldBasicAuth)
	}
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, false, fmt.Errorf("%s must be like http://localhost:8081 or https://registry.example.com", fieldURL)
	}

	opts := []sr.ClientOpt{sr.URLs(address), sr.HTTPClient(httpClient(tlsConfig)), sr.UserAgent("rp-connect-python")}
	if logIn {
		opts = append(opts, sr.BasicAuth(user, password))
	}
	api, err := sr.NewClient(opts...)
	return &client{api: api, log: log, hasContext: strings.Contains(parsed.Path, "/contexts/")}, part == "key", err
}

func httpClient(tlsConfig *tls.Config) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig
	return &http.Client{Transport: transport, Timeout: requestTimeout}
}
