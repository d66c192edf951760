package delivery

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// Rules says how the messages of an input are to be treated. Its functions are given a message as it was read.
type Rules struct {
	// Replay is `auto_replay_nacks`: a rejected message is sent again until it is delivered.
	Replay bool
	// Redelivers is for a queue, to which a message goes back once it has been rejected alone. It needs Replay too.
	Redelivers bool
	// Rewinds is true if a later run reads again what this one did not acknowledge.
	Rewinds bool
	// KeepsUndelivered is true if the input itself hands on, or reports, the messages that were not delivered.
	KeepsUndelivered bool
	// Independent is true if the input limits what it has in flight, and keeps its own order. Its batches then never wait
	// for each other.
	Independent bool
	// ReadsLines is true if a blank message is a blank line, which holds no data.
	ReadsLines bool

	// Place says where a message came from, as "orders.jsonl, line 7".
	Place func(*service.Message) string
	// Key, if set, returns nil or a comparable value. The last message to be delivered with each key is then the newest.
	Key func(*service.Message) any
	// Partition, if set, returns the same comparable value for all the messages of a batch. Those of one partition are then
	// written in order. The input sends a partition's next batch only once the last is acknowledged or held.
	Partition func(*service.Message) any
	// IsRevoked, if set, reports whether a batch has become another reader's. It is then neither written nor replayed.
	IsRevoked func(first *service.Message) bool
	// OnHold, if set, is told that something downstream holds a batch until more has come: a `batching` policy, a window or
	// a Python program. The input should read on, and no longer count the batch against its limits, in messages or in bytes.
	// It may be told so more than once, and after the batch has ended. Unless release is nil, calling it asks for the batch
	// to be sent on now. It does not block.
	OnHold func(first *service.Message, release func())
	// Drain, if set, has the input take no more data from outside. It must not block. ReadBatch then gives what the input
	// already holds, and after that ErrEndOfInput.
	Drain func()
	// OnWait, if set, is told that a batch waits for a replay. It gets the first message that is not yet delivered, and its
	// rejection if it had one.
	OnWait func(first *service.Message, cause error)
	// MayReplay, if set, is asked before each replay. If it says no, the rest of the batch is withheld.
	MayReplay func(first *service.Message) bool
}

// Adopt returns an input whose messages are delivered by the rules. The input itself never replays. The function that
// acknowledges one of its batches is called at most once, with nil only if every message was delivered or dropped on
// purpose. Outcomes reads any other error.
func Adopt(input service.BatchInput, resources *service.Resources, rules Rules) service.BatchInput {
	if installed.Load() {
		return enginefix.AsPlugin(newReader(input, resources, rules))
	}
	input = endingOnFatal{input, resources.Logger()}
	if rules.Replay && !rules.Redelivers {
		return service.AutoRetryNacksBatched(input)
	}
	return input
}

// endingOnFatal is for a build without delivery's hooks, whose engine would read again after any error, for ever.
type endingOnFatal struct {
	service.BatchInput
	log *service.Logger
}

func (in endingOnFatal) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	batch, ack, err := in.BatchInput.ReadBatch(ctx)
	if _, isFatal := errors.AsType[fatalError](err); isFatal {
		in.log.Error(err.Error())
		err = service.ErrEndOfInput
	}
	return batch, ack, err
}
