// Package delivery decides what becomes of each message between an input and an output.
package delivery

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

// Rules says how the messages of an input are to be treated.
type Rules struct {
	// Replay is `auto_replay_nacks`: a rejected message is sent again until it is delivered.
	Replay bool
	// Rewinds is true if a later run reads again what this one did not acknowledge.
	Rewinds bool
	// ReadsLines is true if a blank message is a blank line, which holds no data.
	ReadsLines bool
	// Place says where a message came from, as "orders.jsonl, line 7". It is given the message as it was read.
	Place func(*service.Message) string
	// Drain, if set, has the input take no more data from outside. It must not block. ReadBatch then gives what the input
	// already holds, and after that ErrEndOfInput.
	Drain func()
}

// Adopt returns an input whose messages are delivered by the rules. The input itself never replays. The function that
// acknowledges one of its batches is called once, with nil only if every message was delivered or dropped on purpose.
func Adopt(input service.BatchInput, resources *service.Resources, rules Rules) service.BatchInput {
	input = adopted{input, resources.Logger()}
	if rules.Replay {
		return service.AutoRetryNacksBatched(input)
	}
	return input
}

type adopted struct {
	service.BatchInput
	log *service.Logger
}

func (a adopted) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	batch, ack, err := a.BatchInput.ReadBatch(ctx)
	if _, fatal := errors.AsType[fatalError](err); fatal {
		a.log.Error(err.Error())
		lifecycle.Fail(err.Error())
		return nil, nil, service.ErrEndOfInput
	}
	return batch, ack, err
}
