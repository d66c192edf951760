package delivery

import (
	"context"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// `branch` and `workflow` match results to messages by index. A flagged message that passes by `archive` has lost its index
// when `unarchive` restores the others, so they would get each other's results.

// displaced collects the origins of the flagged messages that lose their indexes during one call of a branch.
type displaced struct {
	mutex   sync.Mutex // A `workflow` runs its branches at once.
	any     bool
	origins []*origin
}

type displacedKey struct{}

func noteDisplaced(ctx context.Context, origins []*origin) {
	if d, inBranch := ctx.Value(displacedKey{}).(*displaced); inBranch {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.any, d.origins = true, append(d.origins, origins...)
	}
}

// aligned is a processor that may be a branch. If messages are displaced in it, it runs their batch again: each of those
// alone, and the others together.
type aligned struct {
	process enginefix.Process
	// mayBeBranch is a function because a resource is not known until its first call has made it.
	mayBeBranch func() bool
}

func (a aligned) run(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if len(batch) < 2 || !a.mayBeBranch() {
		return a.process(ctx, batch)
	}
	var found displaced
	unchanged := batch.Copy()
	results, err := a.process(context.WithValue(ctx, displacedKey{}, &found), batch)
	switch {
	case err != nil || !found.any:
		return results, err
	case !a.mayBeBranch():
		noteDisplaced(ctx, found.origins)
		return results, nil
	}
	return a.runApart(ctx, unchanged, found.origins)
}

func (a aligned) runApart(ctx context.Context, batch service.MessageBatch, failed []*origin) ([]service.MessageBatch, error) {
	hasFailed := func(message *service.Message) bool {
		return slices.ContainsFunc(originsOf(message), func(o *origin) bool { return slices.Contains(failed, o) })
	}
	isKnown := slices.ContainsFunc(batch, hasFailed) // Messages that no source tracks have no origins.
	done := map[*service.Message]bool{}
	for i, message := range batch {
		if isKnown && !hasFailed(message) {
			continue
		}
		results, err := a.process(ctx, service.MessageBatch{message})
		if err != nil || len(results) == 0 {
			return nil, err
		}
		batch[i], done[results[0][0]] = results[0][0], true
	}
	return processExcept(ctx, batch, func(message *service.Message) bool { return done[message] }, a.run)
}
