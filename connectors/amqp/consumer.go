package amqp

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	maxBatch = 1000
	// maxWaiting bounds the failed messages that may be passed over. Beyond it everything is failing, and reading on would not help.
	maxWaiting = 10_000
)

type binding struct{ exchange, key string }

type queueConfig struct {
	name                         string
	declare, durable, autoDelete bool
	arguments                    amqp091.Table
	bindings                     []binding
	consumerTag                  string
	prefetch                     int
}

// consumer is the input's state for the life of one connection.
type consumer struct {
	conn    *amqp091.Connection
	channel *amqp091.Channel
	queue   queueConfig
	ledger  *ledger
	log     *service.Logger

	arrived chan *amqp091.Delivery
	lost    chan struct{} // Closed when no more can arrive or be settled.
	close   func()
}

func startConsumer(conn *amqp091.Connection, q queueConfig, log *service.Logger) (*consumer, error) {
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	if q.declare {
		declared, err := channel.QueueDeclare(q.name, q.durable, q.autoDelete, false, false, q.arguments)
		if err != nil {
			return nil, fmt.Errorf("declaring queue %q: %w", q.name, err)
		}
		q.name = declared.Name // The broker names a queue that is declared without one.
	}
	for _, b := range q.bindings {
		if err := channel.QueueBind(q.name, b.key, b.exchange, false, nil); err != nil {
			return nil, fmt.Errorf("binding queue %q to exchange %q: %w", q.name, b.exchange, err)
		}
	}
	if err := channel.Qos(q.prefetch, 0, false); err != nil {
		return nil, fmt.Errorf("setting the prefetch count: %w", err)
	}
	q.consumerTag = cmp.Or(q.consumerTag, "rp-connect-python-"+rand.Text()[:8])

	c := &consumer{
		conn: conn, channel: channel, queue: q, log: log,
		ledger:  newLedger(channel),
		arrived: make(chan *amqp091.Delivery, maxBatch),
		lost:    make(chan struct{}),
	}
	c.close = sync.OnceFunc(c.disconnect)
	closed := channel.NotifyClose(make(chan *amqp091.Error, 1))
	deliveries, err := c.subscribe(q.consumerTag)
	if err != nil {
		return nil, err
	}
	go func() {
		defer c.close()
		c.pump(deliveries)
		c.logLoss(closed)
	}()
	return c, nil
}

func (c *consumer) subscribe(tag string) (<-chan amqp091.Delivery, error) {
	deliveries, err := c.channel.Consume(c.queue.name, tag, false, false, false, false, nil)
	if err != nil {
		return nil, fmt.Errorf("consuming queue %q: %w", c.queue.name, err)
	}
	return deliveries, nil
}

// pump moves deliveries to c.arrived until the subscription ends.
//
// Messages that wait to be requeued use up the subscription's prefetch, and return to the head of the queue, so enough
// of them would starve the rest. Prefetch cannot be raised on a live subscription, so a clogged one is replaced.
func (c *consumer) pump(deliveries <-chan amqp091.Delivery) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	tag, renewals := c.queue.consumerTag, 0
	var successor <-chan amqp091.Delivery
	for {
		select {
		case d, open := <-deliveries:
			if !open {
				if deliveries, successor = successor, nil; deliveries == nil {
					return
				}
				continue
			}
			c.ledger.record(d.DeliveryTag)
			select {
			case c.arrived <- &d:
			case <-c.lost:
				return
			}
		case <-ticker.C:
			if successor != nil || !c.isClogged(tag) {
				continue
			}
			renewals++
			clogged := tag
			tag = fmt.Sprintf("%s.%d", c.queue.consumerTag, renewals)
			// Subscribing comes first, as a queue may be set to go with its last consumer.
			var err error
			if successor, err = c.subscribe(tag); err != nil || c.channel.Cancel(clogged, false) != nil {
				return
			}
		}
	}
}

func (c *consumer) isClogged(tag string) bool {
	ofTag, total := c.ledger.countWaiting(tag)
	return c.queue.prefetch > 1 && ofTag > c.queue.prefetch/2 && total < maxWaiting
}

func (c *consumer) logLoss(closed <-chan *amqp091.Error) {
	select {
	case reason := <-closed:
		if reason != nil {
			c.log.Warnf("Lost queue %q, and will reconnect: %v", c.queue.name, reason)
		}
	case <-c.lost:
	default:
		c.log.Warnf("The broker cancelled the consumer of queue %q, as it does when a queue is deleted; will reconnect", c.queue.name)
	}
}

// receive waits for a delivery, and returns it with those that have arrived behind it.
func (c *consumer) receive(ctx context.Context) ([]*amqp091.Delivery, error) {
	var first *amqp091.Delivery
	select {
	case first = <-c.arrived:
	case <-c.lost:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if first == nil || c.channel.IsClosed() {
		return nil, service.ErrNotConnected // What had arrived is back in the queue.
	}
	deliveries := make([]*amqp091.Delivery, min(1+len(c.arrived), max(1, c.ledger.pace())))
	deliveries[0] = first
	for i := 1; i < len(deliveries); i++ {
		deliveries[i] = <-c.arrived
	}
	return deliveries, nil
}

func (c *consumer) disconnect() {
	close(c.lost)
	// The broker answers a channel's close only after the acknowledgements before it, so none is dropped.
	impatient := time.AfterFunc(closeTimeout, func() { hangUp(c.conn) })
	defer impatient.Stop()
	c.ledger.flush()
	_ = c.channel.Close()
	hangUp(c.conn)
}
