package kafka

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

// write is the records of one batch, from when they are queued until each is stored or refused.
type write struct {
	ctx      context.Context
	producer *kafkaconn.Producer
	records  *kafkaconn.Write
	topic    string // that of the last record
	added    int

	answered context.Context // ends once every record has its outcome
	finish   context.CancelFunc

	mu        sync.Mutex
	remaining int // how many outcomes are to come, which is negative until `wait` counts the records
	refused   []kgo.ProduceResult
}

func newWrite(ctx context.Context, producer *kafkaconn.Producer) *write {
	w := &write{ctx: ctx, producer: producer}
	w.records = producer.NewWrite(ctx, w.note)
	w.answered, w.finish = context.WithCancel(context.Background())
	return w
}

// add queues a record behind those of earlier writes. It returns the refusal too, if that is known at once.
func (w *write) add(record *kgo.Record) error {
	if record.Topic != w.topic && w.ctx.Err() == nil {
		w.topic = record.Topic
		w.producer.Prepare(w.topic)
	}
	w.added++
	err := w.records.Add(record)
	if err != nil {
		w.note(record, err)
	}
	return err
}

func (w *write) note(record *kgo.Record, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.refused = append(w.refused, kgo.ProduceResult{Record: record, Err: err})
	}
	w.expect(-1)
}

func (w *write) expect(outcomes int) {
	if w.remaining += outcomes; w.remaining == 0 {
		w.finish()
	}
}

// wait returns the records that were refused, once all have been added.
func (w *write) wait() []kgo.ProduceResult {
	w.mu.Lock()
	w.expect(w.added)
	w.mu.Unlock()
	w.producer.Flush(w.answered) // It would wait for later writes too.
	<-w.answered.Done()
	return w.refused
}
