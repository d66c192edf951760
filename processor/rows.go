package processor

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/frame"
	"github.com/rp-connect-python/rp-connect-python/internal/rows"
)

// newRows makes the messages that replace a batch, each with the metadata on which the batch agrees. Nothing says which
// messages a row was made of, so rejecting one replays them all.
func newRows(ctx context.Context, batch service.MessageBatch, descriptions []any) (service.MessageBatch, error) {
	rowContext := rows.Replacing(delivery.WithoutFlag(enginefix.WithoutPosition(batch[0].Context())), batch, keysGiven(descriptions))
	template := service.NewMessage(nil).WithContext(delivery.Merge(ctx, batch)(rowContext))
	_ = batch[0].MetaWalkMut(func(key string, value any) error {
		for _, other := range batch[1:] {
			if theirs, found := other.MetaGetMut(key); !found || !reflect.DeepEqual(theirs, value) {
				return nil
			}
		}
		template.MetaSetMut(key, value)
		return nil
	})
	made := make(service.MessageBatch, len(descriptions))
	for i, description := range descriptions {
		made[i] = template.Copy()
		if err := frame.Apply(made[i], description); err != nil {
			return nil, err
		}
	}
	return made, nil
}

// keysGiven returns the metadata keys that the code has set or removed for any row.
func keysGiven(descriptions []any) map[string]bool {
	given := map[string]bool{}
	for _, description := range descriptions {
		if tuple, hasMetadata := description.(frame.Tuple); hasMetadata {
			for key := range frame.Item[map[string]any](tuple, 1) {
				given[key] = true
			}
		}
	}
	return given
}

func markMerged(ctx context.Context, batch, results service.MessageBatch, flaggedToo bool) {
	merge := delivery.Merge(ctx, batch)
	for i, message := range results {
		if flaggedToo || message.GetError() == nil {
			results[i] = message.WithContext(merge(message.Context()))
		}
	}
}
