package kafkaconn

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	fieldMechanism  = "mechanism"
	fieldUsername   = "username"
	fieldPassword   = "password"
	fieldToken      = "token"
	fieldExtensions = "extensions"

	mechanismNone     = "none"
	mechanismPlain    = "PLAIN"
	mechanismScram256 = "SCRAM-SHA-256"
	mechanismScram512 = "SCRAM-SHA-512"
	mechanismOAuth    = "OAUTHBEARER"
)

func saslField() *service.ConfigField {
	return service.NewObjectListField(fieldSASL,
		service.NewStringEnumField(fieldMechanism, mechanismPlain, mechanismScram256, mechanismScram512, mechanismOAuth, mechanismNone).
			Description("How to log in. `none` turns this item off.").Example(mechanismScram512),
		service.NewStringField(fieldUsername).
			Description("The user, for PLAIN and SCRAM.").Default("").Example("billing"),
		service.NewStringField(fieldPassword).
			Description("The password, for PLAIN and SCRAM.").Default("").Example("${KAFKA_PASSWORD}").Secret(),
		service.NewStringField(fieldToken).
			Description("The token, for OAUTHBEARER.").Default("").Example("${KAFKA_TOKEN}").Secret(),
		service.NewStringMapField(fieldExtensions).
			Description("Pairs to send along with an OAUTHBEARER token.").
			Default(map[string]any{}).Example(map[string]any{"logicalCluster": "lkc-123"}),
	).
		Description("Ways to log in, in order of preference. The first that the broker supports is used.").
		Example([]any{map[string]any{fieldMechanism: mechanismScram512, fieldUsername: "billing", fieldPassword: "${KAFKA_PASSWORD}"}}).
		Default([]any{}).Advanced()
}

func saslFromConfig(conf *service.ParsedConfig) ([]sasl.Mechanism, error) {
	items, err := conf.FieldObjectList(fieldSASL)
	if err != nil {
		return nil, err
	}
	var mechanisms []sasl.Mechanism
	for i, item := range items {
		name, nameErr := item.FieldString(fieldMechanism)
		user, userErr := item.FieldString(fieldUsername)
		password, passwordErr := item.FieldString(fieldPassword)
		token, tokenErr := item.FieldString(fieldToken)
		extensions, extensionsErr := item.FieldStringMap(fieldExtensions)
		if err := errors.Join(nameErr, userErr, passwordErr, tokenErr, extensionsErr); err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", fieldSASL, i, err)
		}

		needs, complete := "a username and a password", user != "" && password != ""
		switch name {
		case mechanismNone:
			continue
		case mechanismPlain:
			mechanisms = append(mechanisms, plain.Auth{User: user, Pass: password}.AsMechanism())
		case mechanismScram256:
			mechanisms = append(mechanisms, scram.Auth{User: user, Pass: password}.AsSha256Mechanism())
		case mechanismScram512:
			mechanisms = append(mechanisms, scram.Auth{User: user, Pass: password}.AsSha512Mechanism())
		case mechanismOAuth:
			needs, complete = "a token", token != ""
			mechanisms = append(mechanisms, oauth.Auth{Token: token, Extensions: extensions}.AsMechanism())
		default:
			return nil, fmt.Errorf("%s[%d]: the mechanism must be %s, %s, %s or %s, not %q",
				fieldSASL, i, mechanismPlain, mechanismScram256, mechanismScram512, mechanismOAuth, name)
		}
		if !complete {
			return nil, fmt.Errorf("%s[%d]: %s needs %s", fieldSASL, i, name, needs)
		}
	}
	return mechanisms, nil
}
