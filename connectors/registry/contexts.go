package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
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
	found.ID, found.context = id, cmp.Or(contextOf(found.Subject), contextOf(subject))
	return found, err
}

// subjectOf returns the subject by which to find the id of a topic's key or value. That is `<topic>-<part>`, unless
// the registry has several contexts, and one has the id under the topic's bare name or under `<topic>-<record>`.
func (c *client) subjectOf(ctx context.Context, id int, topic, part string) (string, error) {
	usual := topic + "-" + part
	if c.hasContext {
		return usual, nil
	}
	contexts, err := c.api.Contexts(ctx)
	if err != nil && !isFinal(classify(err)) {
		return "", classify(err)
	}
	if len(contexts) < 2 {
		return usual, nil
	}
	slices.Sort(contexts) // The default context, ".", comes first.
	other := ""
	for _, name := range contexts {
		subjects, err := c.api.SubjectsByID(sr.WithParams(ctx, sr.Subject(":"+name+":"), sr.ShowDeleted), id)
		if err != nil && !isFinal(classify(err)) {
			return "", classify(err)
		}
		for _, subject := range subjects {
			bare := strings.TrimPrefix(subject, contextOf(subject))
			if bare == usual {
				return subject, nil
			}
			record, isOfTopic := strings.CutPrefix(bare, topic+"-")
			if bare == topic || isOfTopic && record != "key" && record != "value" && !strings.Contains(record, "-") {
				other = cmp.Or(other, subject)
			}
		}
	}
	return cmp.Or(other, usual), nil
}

// getTopicID finds the id of a topic's key or value.
func (c *client) getTopicID(ctx context.Context, id int, topic, part string) (registered, error) {
	usual := topic + "-" + part
	found, err := c.getID(ctx, id, usual)
	if isOutage(err) || err == nil && strings.TrimPrefix(found.Subject, contextOf(found.Subject)) == usual {
		return found, err
	}
	subject, searchErr := c.subjectOf(ctx, id, topic, part)
	if searchErr != nil || subject == usual {
		return found, cmp.Or(searchErr, err)
	}
	return c.getID(ctx, id, subject)
}

// getGUID finds a GUID. Several contexts may have it, each with its own references, so the subject's is preferred.
func (c *client) getGUID(ctx context.Context, guid, subject string) (registered, error) {
	found, err := c.get(ctx, "/schemas/guids/"+guid)
	if err != nil || len(found.References) == 0 {
		return found, err
	}
	found.context = contextOf(subject)
	ids, err := c.api.SchemaIDsByGUID(ctx, guid)
	if err != nil && !isFinal(classify(err)) {
		return found, classify(err)
	}
	for i, id := range ids {
		inContext := ":" + id.Context + ":"
		if id.Context == "." {
			inContext = ""
		}
		if i == 0 && found.context == "" {
			found.context = inContext
		}
		if len(ids) == 1 || subject == "" || contextOf(subject) != "" {
			break
		}
		own, err := c.get(sr.WithParams(ctx, sr.Subject(inContext+subject)), fmt.Sprintf("/schemas/ids/%d", id.ID))
		if !isFinal(err) {
			return found, err
		}
		if err == nil && own.GUID == guid && own.Subject == inContext+subject {
			found.context = inContext
			break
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
