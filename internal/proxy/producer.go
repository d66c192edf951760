package proxy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

const (
	// queueBytes bounds the records that Kafka has not confirmed. Each counts recordOverhead more than its size.
	queueBytes     = 64 << 20
	recordOverhead = 1 << 10
	queueTimeout   = time.Second

	// produceTimeout is how long a call, or the shutdown, waits for Kafka to confirm.
	produceTimeout = 30 * time.Second
)

// producer writes a cluster's records. It keeps trying each until Kafka takes or refuses it, whatever becomes of the
// call: the client fails a partition's records all together, so one caller's deadline would lose others' records.
type producer struct {
	cluster     *cluster
	client      *kafkaconn.Producer
	queue       *semaphore.Weighted
	topics      sync.Map // *producedTopic by name
	asyncFailed atomic.Int64
}

func newProducer(c *cluster) (_ *producer, err error) {
	p := &producer{cluster: c, queue: semaphore.NewWeighted(queueBytes)}
	options := []kgo.Opt{
		kafkaconn.WithLogger(c.log),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kafkaconn.FNV1aPartitioner()),
		kgo.MaxBufferedRecords(2 * queueBytes / recordOverhead), // Never reached, so that Produce never blocks.
	}
	if c.settings.AutoCreateTopics {
		options = append(options, kgo.AllowAutoTopicCreation())
	}
	p.client, err = c.connection.NewProducer(p.limitsOf, options...)
	return p, err
}

// produce returns once all replicas have the record, whose partition and offset are then set.
func (p *producer) produce(ctx context.Context, record *kgo.Record, size int) error {
	outcome := make(chan error, 1)
	if err := p.enqueue(ctx, record, size, func(err error) { outcome <- err }); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		switch {
		case isUnknownTopic(err):
			return status.Errorf(codes.InvalidArgument, "unknown topic %q", record.Topic)
		case kafkaconn.IsTooLarge(err):
			return status.Errorf(codes.InvalidArgument,
				"a record of %d bytes is too large for topic %q (max.message.bytes): %v", size, record.Topic, err)
		}
		return err
	case <-time.After(produceTimeout):
		return fmt.Errorf("no broker confirmed the record within %s; it may still be written", produceTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// produceAsync returns once the record is queued.
func (p *producer) produceAsync(ctx context.Context, record *kgo.Record, size int) error {
	return p.enqueue(ctx, record, size, func(err error) {
		if err != nil {
			p.cluster.log.With("topic", record.Topic, "async_failures", p.asyncFailed.Add(1)).
				Errorf("An asynchronous record was not written: %v", err)
		}
	})
}

func (p *producer) enqueue(ctx context.Context, record *kgo.Record, size int, done func(error)) error {
	cost := int64(min(size+recordOverhead, queueBytes))
	if !p.queue.TryAcquire(cost) {
		ctx, cancel := context.WithTimeout(ctx, queueTimeout)
		defer cancel()
		switch err := p.queue.Acquire(ctx, cost); {
		case err == nil:
		case p.cluster.isStopping():
			return errShuttingDown
		default:
			return status.Errorf(codes.ResourceExhausted,
				"%d MiB of records are already waiting for Kafka, so this one was not queued", queueBytes>>20)
		}
	}
	finish := func(_ *kgo.Record, err error) {
		done(err)
		p.queue.Release(cost)
	}
	topic := p.knownTopic(record.Topic)
	p.send(record, func(_ *kgo.Record, err error) {
		if topic == nil || !isUnknownTopic(err) {
			finish(record, err)
			return
		}
		go func() { // The client waits for this callback.
			if p.forgetIfRecreated(record.Topic, topic) {
				p.send(record, finish)
			} else {
				finish(record, err)
			}
		}()
	})
	return nil
}

func (p *producer) send(record *kgo.Record, done func(*kgo.Record, error)) {
	if err := p.client.NewWrite(context.Background(), done).Add(record); err != nil {
		done(record, err)
	}
}

// close waits for the queue to empty, by taking all of it, which also keeps new records out.
func (p *producer) close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), produceTimeout)
	defer cancel()
	if p.queue.Acquire(ctx, queueBytes) != nil {
		err = fmt.Errorf("no broker confirmed %d queued records within %s", p.client.Queued(), produceTimeout)
	}
	p.client.Close()
	if err != nil {
		_ = p.queue.Acquire(context.Background(), queueBytes) // Closing has failed the rest; this awaits their count.
	}
	if failed := p.asyncFailed.Load(); failed > 0 {
		p.cluster.log.Errorf("%d asynchronous records were not written in all", failed)
	}
	return err
}
