package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

var errNoRecord = errors.New("the workflow's result has no place at `meta_path` to say whether its branches failed: " +
	"set `meta_path: \"\"`")

// flaggingFailedBranches has a `workflow` flag the messages that it would only describe as failed, at its `meta_path`.
func flaggingFailedBranches(c *enginefix.Component, recording enginefix.Process) enginefix.Process {
	path, flagging := c.Workflow()
	if len(path) == 0 {
		return recording
	}
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		unrecorded := map[*service.Message]bool{}
		for _, message := range batch {
			if value, err := message.AsStructured(); err == nil && !hasPlaceFor(value, path) {
				unrecorded[message] = true
			}
		}
		results, err := processExcept(ctx, batch, func(message *service.Message) bool { return unrecorded[message] },
			func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
				results, err := recording(ctx, batch)
				for _, message := range slices.Concat(results...) {
					flagByRecord(message, path)
				}
				return results, err
			})
		if err != nil || len(unrecorded) == 0 {
			return results, err
		}
		return processExcept(ctx, results[0], func(message *service.Message) bool { return !unrecorded[message] }, flagging)
	}
}

// hasPlaceFor reports whether a path leads only through objects, or keys that are missing.
func hasPlaceFor(value any, path []string) bool {
	if len(path) == 0 || value == nil {
		return true
	}
	object, isObject := value.(map[string]any)
	return isObject && hasPlaceFor(object[path[0]], path[1:])
}

func flagByRecord(message *service.Message, path []string) {
	if isFlagged(message) {
		return
	}
	value, _ := message.AsStructured() // The workflow has flagged what is not JSON.
	for _, key := range path {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	record, isRecorded := value.(map[string]any)
	failed, _ := record["failed"].(map[string]any)
	var reasons []string
	for _, branch := range slices.Sorted(maps.Keys(failed)) {
		reasons = append(reasons, fmt.Sprintf("the branch `%s` failed: %v", branch, failed[branch]))
	}
	if !isRecorded {
		message.SetError(errNoRecord)
	} else if len(reasons) > 0 {
		message.SetError(errors.New(strings.Join(reasons, "; ")))
	}
}
