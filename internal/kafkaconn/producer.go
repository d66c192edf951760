package kafkaconn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Producer writes records in order, in batches that their topics accept.
//
// A broker refuses a batch that is over the topic's max.message.bytes, and the client then fails every record of the
// partition. A producer may not be allowed to read that setting, and it can change. So such records are sent again in
// smaller batches, and only one that is refused on its own is reported as too large.
type Producer struct {
	settings Settings
	options  []kgo.Opt
	limitsOf func(topic string) Limits

	lifetime context.Context
	end      context.CancelFunc
	client   atomic.Pointer[kgo.Client]
	topics   sync.Map // *topicLimits by name

	sending sync.Mutex  // held while records are queued or sent again, which keeps their order
	single  *kgo.Client // sends the records that are too large to share a batch

	refusals   sync.Mutex
	hasRefused atomic.Bool
	refused    []refusedRecord
	bytes      map[topicPartition]int // what the refused records of each partition take
}

type topicPartition struct {
	topic     string
	partition int32
}

type refusedRecord struct {
	record *kgo.Record
	write  *Write
}

// NewProducer asks limitsOf once for each topic, when it first writes to it. It does not connect yet.
func (s Settings) NewProducer(limitsOf func(topic string) Limits, options ...kgo.Opt) (*Producer, error) {
	p := &Producer{settings: s, limitsOf: limitsOf, bytes: map[topicPartition]int{}}
	p.lifetime, p.end = context.WithCancel(context.Background())
	p.options = append(slices.Clone(options), kgo.WithContext(p.lifetime))
	client, err := p.newClient(batchLimit)
	if err != nil {
		p.end()
		return nil, err
	}
	p.client.Store(client)
	return p, nil
}

func (p *Producer) newClient(limit func(*topicLimits) int32, extra ...kgo.Opt) (*kgo.Client, error) {
	limitOf := kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
		if topic == "" { // The client checks this function so when it is made.
			return minBatchBytes
		}
		return max(limit(p.limits(topic)), minBatchBytes)
	})
	return kgo.NewClient(p.settings.Options(slices.Concat(p.options, extra, []kgo.Opt{limitOf})...)...)
}

// Prepare finds a topic's limits now. Without it, that is left to the client, and Add does not wait for it; but then no
// record may be over the topic's first limit for a batch.
func (p *Producer) Prepare(topic string) { p.limits(topic) }

func (p *Producer) limits(topic string) *topicLimits {
	known, found := p.topics.Load(topic)
	if !found {
		known, _ = p.topics.LoadOrStore(topic, newTopicLimits(p.limitsOf(topic)))
	}
	return known.(*topicLimits)
}

// knownLimits returns nil for a topic that the producer has not met.
func (p *Producer) knownLimits(topic string) *topicLimits {
	known, _ := p.topics.Load(topic)
	limits, _ := known.(*topicLimits)
	return limits
}

// Write is some records that share a context and a callback.
type Write struct {
	producer *Producer
	ctx      context.Context
	done     func(*kgo.Record, error)
	promise  func(*kgo.Record, error)
}

// NewWrite returns a write whose records' outcomes go to done, which may be called from several goroutines at once.
func (p *Producer) NewWrite(ctx context.Context, done func(*kgo.Record, error)) *Write {
	w := &Write{producer: p, ctx: ctx, done: done}
	w.promise = w.answered
	return w
}

// Add queues a record behind all earlier ones. One that is too large to share a batch is sent alone, as compression may
// yet make it fit. Add waits for that, and returns its refusal instead of passing it to the write's callback.
func (w *Write) Add(record *kgo.Record) error {
	w.producer.sending.Lock()
	defer w.producer.sending.Unlock()
	return w.send(record)
}

func (w *Write) send(record *kgo.Record) error {
	p := w.producer
	for p.hasRefused.Load() {
		p.resendRefused()
	}
	if !p.goesAlone(record) {
		p.client.Load().Produce(w.ctx, record, w.promise)
		return nil
	}
	for p.flushAll(); p.hasRefused.Load(); p.flushAll() {
		p.resendRefused()
	}
	if err := p.sendAlone(w.ctx, record); err != nil {
		return err
	}
	w.done(record, nil)
	return nil
}

func (p *Producer) goesAlone(record *kgo.Record) bool {
	limits, size := p.knownLimits(record.Topic), BatchBytes(record)
	return limits != nil && size > int(batchLimit(limits)) && size <= int(recordLimit(limits))
}

func (p *Producer) sendAlone(ctx context.Context, record *kgo.Record) (err error) {
	if p.lifetime.Err() != nil {
		return kgo.ErrClientClosed
	}
	if p.single == nil {
		if p.single, err = p.newClient(recordLimit, kgo.ProducerLinger(0)); err != nil {
			return err
		}
	}
	defer context.AfterFunc(p.lifetime, p.single.Close)() // Only closing ends the wait for a broker that has gone.
	return p.single.ProduceSync(ctx, record).FirstErr()
}

// answered takes the client's outcome for a record. Those of a partition come in order.
func (w *Write) answered(record *kgo.Record, err error) {
	p := w.producer
	if err == nil && !p.hasRefused.Load() || !p.keepForResending(record, w, err) {
		w.done(record, err)
	}
}

// keepForResending keeps a record whose batch was too large. It also keeps those that follow one in its partition, even
// if they slipped through and were stored, so that no key ends on an old value.
func (p *Producer) keepForResending(record *kgo.Record, w *Write, err error) bool {
	limits, size := p.knownLimits(record.Topic), BatchBytes(record)
	if limits == nil || size > int(recordLimit(limits)) {
		return false
	}
	p.refusals.Lock()
	defer p.refusals.Unlock()
	place := topicPartition{record.Topic, record.Partition}
	if _, follows := p.bytes[place]; !IsTooLarge(err) && (!follows || err != nil) {
		return false
	}
	p.bytes[place] += size
	p.refused = append(p.refused, refusedRecord{record, w})
	if !p.hasRefused.Swap(true) {
		go func() { // The client waits for its callback, and nothing more may be added.
			p.sending.Lock()
			defer p.sending.Unlock()
			p.resendRefused()
		}()
	}
	return true
}

// resendRefused halves the batches of the topics that refused one, and queues their records again.
func (p *Producer) resendRefused() {
	if !p.hasRefused.Load() {
		return
	}
	p.flushAll()
	p.refusals.Lock()
	refused, bytes := p.refused, p.bytes
	p.refused, p.bytes = nil, map[topicPartition]int{}
	p.hasRefused.Store(false)
	p.refusals.Unlock()

	smallest := map[string]int{}
	for place, size := range bytes {
		if least, found := smallest[place.topic]; !found || size < least {
			smallest[place.topic] = size
		}
	}
	for topic, size := range smallest {
		p.limits(topic).refuse(size)
	}
	err := p.replaceClient()
	for _, next := range refused {
		failure := err
		if failure == nil {
			failure = next.write.send(next.record)
		}
		if failure != nil {
			next.write.done(next.record, failure)
		}
	}
}

// replaceClient is how new limits take effect, as a client keeps a partition's for good. Making it forget the topic
// instead would restart its sequence numbers, and brokers would drop records as duplicates.
func (p *Producer) replaceClient() error {
	if p.lifetime.Err() != nil {
		return kgo.ErrClientClosed
	}
	client, err := p.newClient(batchLimit)
	if err == nil {
		p.client.Swap(client).Close()
	}
	return err
}

func (p *Producer) flushAll() { p.Flush(p.lifetime) }

// Flush ends the client's lingering, until nothing is queued or ctx ends.
func (p *Producer) Flush(ctx context.Context) { _ = p.client.Load().Flush(ctx) }

// Queued returns how many records the client holds.
func (p *Producer) Queued() int64 { return p.client.Load().BufferedProduceRecords() }

// Forget is for a topic that was deleted. A client keeps to the first topic that it saw under a name.
func (p *Producer) Forget(topic string) {
	p.topics.Delete(topic)
	p.client.Load().PurgeTopicsFromProducing(topic)
	p.sending.Lock()
	defer p.sending.Unlock()
	p.closeSingle()
}

func (p *Producer) closeSingle() {
	if p.single != nil {
		p.single.Close()
		p.single = nil
	}
}

// Close fails the records that are still queued.
func (p *Producer) Close() {
	p.end()
	p.sending.Lock()
	defer p.sending.Unlock()
	p.client.Load().Close()
	p.closeSingle()
}

// IsTooLarge reports whether a record or a batch was refused for its size.
func IsTooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}
