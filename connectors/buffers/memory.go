// Package buffers registers the `memory` and `system_window` buffers, under the engine's names and fields.
//
// The engine's own lose messages: `memory` acknowledges a batch and then refuses it for its size, and ends while it still
// holds empty messages; `system_window` skips a window whenever the output is slow.
//
// Neither replays. Delivery does that, and acknowledges a batch with an error only when the stream gives up.
package buffers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure" // So that ours are registered after the engine's.
)

const fieldBatchPolicy = "batch_policy"

func init() {
	spec := service.NewConfigSpec().
		Summary("Holds messages in memory, and acknowledges each as it takes it.").
		Description("It smooths out bursts, at a price: a crash loses what it holds. A clean stop delivers all of it.").
		Fields(
			service.NewIntField("limit").
				Description("The input waits while the buffer holds this many bytes.").Default(500<<20).Example(64<<20),
			service.NewObjectField(fieldBatchPolicy,
				service.NewBoolField("enabled").Description("Whether to gather messages into batches.").Default(false),
				service.NewIntField("count").Description("A batch leaves at this many messages.").Default(0).Example(100),
				service.NewIntField("byte_size").Description("A batch leaves at this many bytes.").Default(0).Example(1<<20),
				service.NewStringField("period").Description("A part batch leaves after this time.").Default("").Example("1s"),
				service.NewBloblangField("check").Description("A batch leaves at a message for which this is true.").
					Default("").Example(`this.type == "end"`),
				service.NewProcessorListField("processors").Description("These run on each batch as it leaves.").Optional(),
			).Description("Gathers messages into batches as they leave."),
		)
	service.MustRegisterBatchBuffer("memory", spec, newMemory)
}

type memory struct {
	limit   int
	batcher *service.Batcher
	name    string
	log     *service.Logger

	state
	waiting []service.MessageBatch
	sizes   []int
	// These count what is waiting and what is on its way to the output.
	bytes, messages int
	isFull          bool // A write is waiting for room.
}

func newMemory(conf *service.ParsedConfig, resources *service.Resources) (service.BatchBuffer, error) {
	m := &memory{name: plan.PlaceOf(resources).String(), log: resources.Logger()}
	limit, limitErr := conf.FieldInt("limit")
	gathers, gathersErr := conf.FieldBool(fieldBatchPolicy, "enabled")
	policy, policyErr := service.BatchPolicy{Count: 1}, error(nil)
	if gathers {
		policy, policyErr = conf.FieldBatchPolicy(fieldBatchPolicy)
	}
	err := errors.Join(limitErr, gathersErr, policyErr)
	if m.limit = limit; err == nil {
		m.batcher, err = policy.NewBatcher(resources)
	}
	return m, err
}

// WriteBatch takes a batch that is larger than the limit once the buffer is empty.
func (m *memory) WriteBatch(ctx context.Context, batch service.MessageBatch, ack service.AckFunc) error {
	size := 0
	for _, message := range batch {
		content, _ := message.AsBytes()
		size += len(content)
	}
	m.mutex.Lock()
	for m.messages > 0 && m.bytes+size > m.limit {
		if !m.isFull {
			m.isFull = true
			m.announce()
		}
		if err := m.wait(ctx, nil); err != nil {
			m.mutex.Unlock()
			return err
		}
	}
	m.waiting, m.sizes = append(m.waiting, batch), append(m.sizes, size)
	m.bytes, m.messages, m.isFull = m.bytes+size, m.messages+len(batch), false
	m.announce()
	m.mutex.Unlock()
	return ack(ctx, nil)
}

func (m *memory) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	bytes, messages, err := m.gather(ctx)
	if err != nil {
		return nil, nil, err
	}
	batch, _ := m.batcher.Flush(ctx) // It never reports an error.
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	return batch, func(_ context.Context, err error) error {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if err == nil { // Otherwise Close reports them.
			m.bytes, m.messages, m.isFull = m.bytes-bytes, m.messages-messages, false
			m.announce()
		}
		return nil
	}, nil
}

// gather fills the batcher until its policy is met, or no more can come. It returns how much it added.
func (m *memory) gather(ctx context.Context) (bytes, messages int, err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for isDue := false; !isDue; {
		if len(m.waiting) > 0 {
			for _, message := range m.waiting[0] {
				isDue = m.batcher.Add(message) || isDue
			}
			bytes, messages = bytes+m.sizes[0], messages+len(m.waiting[0])
			m.waiting[0], m.waiting, m.sizes = nil, m.waiting[1:], m.sizes[1:]
			continue
		}
		if m.ended && messages == 0 {
			return 0, 0, service.ErrEndOfBuffer
		}
		var period <-chan time.Time
		if wait, hasPeriod := m.batcher.UntilNext(); hasPeriod {
			if period = time.After(wait); wait <= 1 && messages == 0 { // An empty period only starts the next.
				_, _ = m.batcher.Flush(ctx)
				continue
			}
			isDue = wait <= 1
		}
		if isDue = isDue || m.ended || m.isFull && messages > 0 && messages == m.messages; !isDue {
			if err := m.wait(ctx, period); err != nil {
				return 0, 0, err
			}
		}
	}
	return bytes, messages, nil
}

func (m *memory) Close(ctx context.Context) error {
	m.mutex.Lock()
	lost := m.messages
	m.mutex.Unlock()
	if lost > 0 {
		text := fmt.Sprintf("%d messages that it had acknowledged were not delivered", lost)
		m.log.Error(text)
		lifecycle.Fail(m.name + ": " + text)
	}
	return m.batcher.Close(ctx)
}
