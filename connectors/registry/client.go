package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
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

// outage is a failure that says nothing about the schema that was asked for, so it is worth asking again.
type outage struct{ error }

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
			return outage{fmt.Errorf("%s answered %d %s: %.200q", response.URL, status, http.StatusText(status), response.Raw)}
		}
	}
	return outage{err}
}

type client struct {
	api *sr.Client
	log *service.Logger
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

func (c *client) byID(ctx context.Context, id int) (schema, error) {
	found, err := c.api.SchemaByID(ctx, id)
	if err != nil {
		return schema{}, classify(err)
	}
	return c.compile(ctx, id, found)
}

// byVersion takes -1 for the latest.
func (c *client) byVersion(ctx context.Context, subject string, version int) (schema, error) {
	found, err := c.api.SchemaByVersion(ctx, subject, version)
	if err != nil {
		return schema{}, classify(err)
	}
	return c.compile(ctx, found.ID, found.Schema)
}

func (c *client) register(ctx context.Context, subject, text string) (schema, error) {
	id, err := c.api.RegisterSchema(ctx, subject, sr.Schema{Schema: text}, -1, -1)
	if err != nil {
		return schema{}, classify(err)
	}
	return c.compile(ctx, id, sr.Schema{Schema: text})
}

func (c *client) compile(ctx context.Context, id int, found sr.Schema) (schema, error) {
	if found.Type != sr.TypeAvro {
		return schema{}, fmt.Errorf("the schema's type is %s, and only AVRO is supported", found.Type)
	}
	if found.Schema == "" {
		return schema{}, outage{errors.New("the answer holds no schema")}
	}
	references, err := c.references(ctx, found, nil, map[sr.SchemaReference]bool{})
	if err != nil {
		return schema{}, err
	}
	parsed, err := avro.Parse(found.Schema, references...)
	if err != nil {
		return schema{}, fmt.Errorf("the schema is not valid Avro: %w", err)
	}
	return schema{id, parsed}, nil
}

// references appends the text of each schema that `of` needs, after those that it needs in turn.
func (c *client) references(ctx context.Context, of sr.Schema, texts []string, seen map[sr.SchemaReference]bool) ([]string, error) {
	for _, reference := range of.References {
		if reference.Name = ""; seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("the schema has more than %d references", maxReferences)
		}
		found, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		if err != nil {
			return nil, fmt.Errorf("its reference to version %d of %s: %w", reference.Version, reference.Subject, classify(err))
		}
		if texts, err = c.references(ctx, found.Schema, texts, seen); err != nil {
			return nil, err
		}
		texts = append(texts, found.Schema.Schema)
	}
	return texts, nil
}
