package delivery

import (
	"context"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// dedupe keeps the engine's processor of that name from taking a message for its own duplicate, in a replay or in a later
// run, and from dropping a message that has no key.
type dedupe struct {
	key       *service.InterpolatedString
	cache     string
	resources *service.Resources
}

func newDedupe(config *service.ParsedConfig, resources *service.Resources) (*dedupe, error) {
	key, keyErr := config.FieldInterpolatedString("key")
	cache, cacheErr := config.FieldString("cache")
	return &dedupe{key, cache, resources}, errors.Join(keyErr, cacheErr)
}

func (d *dedupe) around(process enginefix.Process) enginefix.Process {
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		isHandling := isInsideCatch(ctx)
		skips := func(message *service.Message) bool { return isReplay(message) || isFlagged(message) && !isHandling }
		return processExcept(ctx, batch, skips, func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
			results, err := process(ctx, batch)
			if err != nil {
				return nil, err
			}
			kept := slices.Concat(results...)
			d.forgetUnlessDelivered(kept)
			if isHandling || !slices.ContainsFunc(batch, isFlagged) {
				return results, nil
			}
			failed := make([]bool, len(batch))
			for i, message := range batch {
				failed[i] = isFlagged(message)
			}
			return []service.MessageBatch{interleave(batch, failed, slices.DeleteFunc(kept, isFlagged))}, nil
		})
	}
}

func isReplay(message *service.Message) bool {
	wasSentBefore := func(o *origin) bool { return o.replayed || o.rejection != nil } // The engine's `retry` keeps the record.
	return len(nearest(message, func(o *origin) bool { return o.is(wasSentBefore) })) > 0
}

// forgetUnlessDelivered has each message's key removed from the cache if its input does not get to acknowledge it.
func (d *dedupe) forgetUnlessDelivered(kept service.MessageBatch) {
	keys := kept.InterpolationExecutor(d.key)
	for i, message := range kept {
		key, err := keys.TryString(i)
		if err != nil {
			continue
		}
		for _, root := range rootsOf(message) {
			root.onUndelivered(func() { d.forget(key) })
		}
	}
}

func (d *dedupe) forget(key string) {
	var err error
	ctx := context.Background()
	accessErr := d.resources.AccessCache(ctx, d.cache, func(cache service.Cache) { err = cache.Delete(ctx, key) })
	if err = errors.Join(accessErr, err); err != nil && !errors.Is(err, service.ErrKeyNotFound) {
		d.resources.Logger().Errorf("A message was not delivered, and its key is still in the cache `%s`: %v", d.cache, err)
	}
}
