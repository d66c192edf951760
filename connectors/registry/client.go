package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/rp-connect-python/rp-connect-python/connectors/registry/internal/avro"
)

// maxReferences bounds the schemas that one schema may need, directly or not.
const maxReferences = 10_000

// schema is a registered schema, ready for use.
type schema struct {
	id int
	*avro.Schema
}

// registered is the registry's reply. franz-go's own type lacks the rules that encrypt a whole record.
type registered struct {
	ID         int                  `json:"id"`
	GUID       string               `json:"guid"`
	Subject    string               `json:"subject"`
	Text       string               `json:"schema"`
	Type       sr.SchemaType        `json:"schemaType"`
	References []sr.SchemaReference `json:"references"`
	Rules      ruleSet              `json:"ruleSet"`

	context string // where its references are, as contextOf gives it
}

// schemaID is how a record names its schema: by a number, which only a context makes unique, or by a GUID.
type schemaID struct {
	number int
	guid   string
}

func (id schemaID) String() string { return cmp.Or(id.guid, strconv.Itoa(id.number)) }

// outage is a failure that says nothing about the schema that was asked for, so it is worth asking again.
type outage struct {
	error
	status int // of the reply, if there was one
}

func isOutage(err error) bool {
	_, ok := errors.AsType[outage](err)
	return ok
}

// classify marks all failures as outages, except the registry's own verdicts. A refused login is an outage, and so is
// a 404 from whatever else lives at a wrong address: neither makes a record bad.
func classify(err error) error {
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		switch status := response.StatusCode; {
		case status == http.StatusNotFound && response.ErrorCode > 40400,
			status == http.StatusConflict && response.ErrorCode != 0,
			status == http.StatusUnprocessableEntity:
			return errors.New(response.Message)
		default:
			return outage{fmt.Errorf("%s answered %d %s: %.200q", response.URL, status, http.StatusText(status), response.Raw), status}
		}
	}
	return outage{error: err}
}

type client struct {
	api        *sr.Client
	log        *service.Logger
	hasContext bool // whether the address names a context, to which every request is then confined
}

// persist repeats a lookup for as long as there is an outage, or until ctx ends.
func (c *client) persist(ctx context.Context, lookUp func() (schema, error)) (schema, error) {
	delays := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(3*time.Second),
		backoff.WithMaxElapsedTime(0),
	)
	return backoff.RetryNotifyWithData(func() (schema, error) {
		found, err := lookUp()
		if err != nil && !isOutage(err) {
			err = backoff.Permanent(err)
		}
		return found, err
	}, backoff.WithContext(delays, ctx), func(err error, _ time.Duration) {
		c.log.Errorf("Cannot use the schema registry, so messages are waiting: %v", err)
	})
}

func (c *client) get(ctx context.Context, path string) (found registered, err error) {
	if err = c.api.Do(ctx, http.MethodGet, path, nil, &found); err != nil {
		return found, classify(err)
	}
	if found.Text == "" {
		return found, outage{error: errors.New("the answer holds no schema")}
	}
	return found, nil
}

// getVersion takes -1 for the latest.
func (c *client) getVersion(ctx context.Context, subject string, version int) (registered, error) {
	if subject == "" || subject == "." || subject == ".." { // In a path, these would lead elsewhere.
		return registered{}, fmt.Errorf("%q is not a subject", subject)
	}
	name := "latest"
	if version != latestVersion {
		name = strconv.Itoa(version)
	}
	found, err := c.get(ctx, "/subjects/"+url.PathEscape(subject)+"/versions/"+name)
	found.context = cmp.Or(contextOf(found.Subject), contextOf(subject))
	return found, err
}

// byID returns the schema to read a key or a value with.
func (c *client) byID(ctx context.Context, from origin, part string) (schema, error) {
	var (
		found registered
		err   error
	)
	switch {
	case from.id.guid != "" && from.topic != "":
		found, err = c.getGUID(ctx, from.id.guid, from.topic+"-"+part)
	case from.id.guid != "":
		found, err = c.getGUID(ctx, from.id.guid, from.subject)
	case from.topic != "":
		found, err = c.getTopicID(ctx, from.id.number, from.topic, part)
	default:
		found, err = c.getID(ctx, from.id.number, from.subject)
	}
	if err != nil {
		return schema{}, err
	}
	return c.compile(ctx, found, modeRead)
}

// byVersion returns a schema to write with.
func (c *client) byVersion(ctx context.Context, subject string, version int) (schema, error) {
	found, err := c.getVersion(ctx, subject, version)
	if err != nil {
		return schema{}, err
	}
	return c.compile(ctx, found, modeWrite)
}

// register adds a schema to a subject, and returns it to write with.
func (c *client) register(ctx context.Context, subject, text string) (schema, error) {
	// A new version without the latest one's rules would lift them for every other writer too.
	latest, err := c.getVersion(ctx, subject, latestVersion)
	if isOutage(err) {
		return schema{}, err
	}
	if err := latest.Rules.check(modeWrite); err != nil {
		return schema{}, err
	}
	id, err := c.api.RegisterSchema(ctx, subject, sr.Schema{Schema: text}, -1, -1)
	if err != nil {
		return schema{}, classify(err)
	}
	// The registry may have added rules from its own settings.
	found, err := c.getID(ctx, id, subject)
	if err != nil {
		return schema{}, err
	}
	return c.compile(ctx, registered{ID: id, Text: text, Rules: found.Rules}, modeWrite)
}

func (c *client) compile(ctx context.Context, found registered, mode string) (schema, error) {
	if found.Type != sr.TypeAvro {
		return schema{}, fmt.Errorf("the schema's type is %s, and only AVRO is supported", found.Type)
	}
	if err := found.Rules.check(mode); err != nil {
		return schema{}, err
	}
	references, err := c.references(ctx, found, nil, map[sr.SchemaReference]bool{})
	if err != nil {
		return schema{}, err
	}
	parsed, err := avro.Parse(found.Text, references...)
	if err != nil {
		return schema{}, fmt.Errorf("the schema is not valid Avro: %w", err)
	}
	return schema{found.ID, parsed}, nil
}

// references appends the text of each schema that `of` needs, after those that it needs in turn.
func (c *client) references(ctx context.Context, of registered, texts []string, seen map[sr.SchemaReference]bool) ([]string, error) {
	for _, reference := range of.References {
		reference.Name = ""
		if contextOf(reference.Subject) == "" {
			reference.Subject = of.context + reference.Subject
		}
		if seen[reference] {
			continue
		}
		seen[reference] = true
		if len(seen) > maxReferences {
			return nil, fmt.Errorf("the schema has more than %d references", maxReferences)
		}
		found, err := c.getVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		if err != nil {
			return nil, fmt.Errorf("its reference to version %d of %s: %w", reference.Version, reference.Subject, err)
		}
		if texts, err = c.references(ctx, found, texts, seen); err != nil {
			return nil, err
		}
		texts = append(texts, found.Text)
	}
	return texts, nil
}
