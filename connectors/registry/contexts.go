package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// contextOf returns the `:.name:` that starts a qualified subject, and otherwise nothing.
func contextOf(subject string) string {
	if !strings.HasPrefix(subject, ":.") {
		return ""
	}
	name, _, _ := strings.Cut(subject[1:], ":")
	return ":" + name + ":"
}

// getID finds an id in the context of a subject. For a subject that names no context, the registry tries each.
func (c *client) getID(ctx context.Context, id int, subject string) (registered, error) {
	path := fmt.Sprintf("/schemas/ids/%d", id)
	found, err := c.get(sr.WithParams(ctx, sr.Subject(subject)), path)
	if err != nil && isFinal(err) && subject != contextOf(subject) {
		// The id may belong to another subject of that context, such as one named after the record.
		return c.getID(ctx, id, contextOf(subject))
	}
	if err == nil && found.Subject == "" && len(found.References) > 0 && subject != "" && contextOf(subject) == "" {
		// The reply does not say which context had the id, and the references depend on that.
		versions, err := c.api.SchemaVersionsByID(sr.WithParams(ctx, sr.Subject(subject), sr.ShowDeleted), id)
		if err != nil && !isFinal(classify(err)) {
			return found, classify(err)
		}
		if len(versions) > 0 {
			found.Subject = versions[0].Subject
		}
	}
	found.ID, found.Subject = id, cmp.Or(contextOf(found.Subject), subject)
	return found, err
}

// getGUID finds a GUID. Several contexts may have it, each with its own references, so the subject's is preferred.
func (c *client) getGUID(ctx context.Context, guid, subject string) (registered, error) {
	found, err := c.get(ctx, "/schemas/guids/"+guid)
	if err != nil || len(found.References) == 0 {
		return found, err
	}
	found.Subject = cmp.Or(contextOf(subject), found.Subject)
	ids, err := c.api.SchemaIDsByGUID(ctx, guid)
	if err != nil && !isFinal(classify(err)) {
		return found, classify(err)
	}
	for i, id := range ids {
		inContext := ":" + id.Context + ":"
		if id.Context == "." {
			inContext = ""
		}
		if i == 0 && found.Subject == "" {
			found.Subject = inContext
		}
		if len(ids) == 1 || subject == "" || contextOf(subject) != "" {
			break
		}
		own, err := c.get(sr.WithParams(ctx, sr.Subject(inContext+subject)), fmt.Sprintf("/schemas/ids/%d", id.ID))
		if !isFinal(err) {
			return found, err
		}
		if err == nil && own.GUID == guid && own.Subject == inContext+subject {
			return own, nil
		}
	}
	return found, nil
}

// isFinal reports whether to give up a request that only narrows a search: the registry has no answer to it,
// lacks its route, or denies it to this login.
func isFinal(err error) bool {
	failure, ok := errors.AsType[outage](err)
	return !ok || failure.status == http.StatusNotFound || failure.status == http.StatusForbidden
}
