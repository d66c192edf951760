package amqp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// maxBytes is how much may be on its way through the pipeline before the connection is no longer read.
const maxBytes = 4 * mostBytes

type binding struct{ exchange, key string }

type queueConfig struct {
	name                         string
	declare, durable, autoDelete bool
	arguments                    amqp091.Table
	bindings                     []binding
	consumerTag                  string
	prefetch                     int // 0 is no ceiling.
}

// session is one connection of the input, to a queue or a stream.
type session struct {
	conn     *amqp091.Connection
	throttle *throttle
	channel  *amqp091.Channel
	queue    queueConfig
	ledger   *ledger
	log      *service.Logger

	failure chan *amqp091.Error
	lost    chan struct{} // Closed when no more can arrive or be settled.
	close   func()
}

func openSession(conn *amqp091.Connection, t *throttle, q queueConfig, log *service.Logger) (*session, error) {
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
	q.consumerTag = cmp.Or(q.consumerTag, "rp-connect-python-"+rand.Text()[:8])
	s := &session{
		conn: conn, throttle: t, channel: channel, queue: q, log: log,
		ledger:  newLedger(channel),
		failure: channel.NotifyClose(make(chan *amqp091.Error, 1)),
		lost:    make(chan struct{}),
	}
	s.close = sync.OnceFunc(s.disconnect)
	return s, nil
}

func (s *session) subscribe(tag string, prefetch int, arguments amqp091.Table) (<-chan amqp091.Delivery, error) {
	if err := s.channel.Qos(prefetch, 0, false); err != nil {
		return nil, fmt.Errorf("setting the prefetch count: %w", err)
	}
	deliveries, err := s.channel.Consume(s.queue.name, tag, false, false, false, false, arguments)
	if err != nil {
		return nil, fmt.Errorf("consuming queue %q: %w", s.queue.name, err)
	}
	return deliveries, nil
}

// brokerMentions reports whether an error is the broker's, and names something. AMQP's codes are too broad to tell.
func brokerMentions(err error, name string) bool {
	exception, ok := errors.AsType[*amqp091.Error](err)
	return ok && strings.Contains(exception.Reason, name)
}

func (s *session) isLost() bool {
	select {
	case <-s.lost:
		return true
	default:
		return s.channel.IsClosed()
	}
}

// lose closes a session whose subscription has ended unasked, and logs why.
func (s *session) lose() {
	defer s.close()
	select {
	case reason := <-s.failure:
		if reason != nil {
			s.log.Warnf("Lost queue %q, and will reconnect: %v", s.queue.name, reason)
		}
	case <-s.lost:
	default:
		s.log.Warnf("The broker cancelled the consumer of queue %q, as it does when a queue is deleted; will reconnect", s.queue.name)
	}
}

func (s *session) disconnect() {
	close(s.lost)
	s.throttle.disable()
	// The broker answers a channel's close only after the acknowledgements before it, so none is dropped.
	impatient := time.AfterFunc(closeTimeout, func() { hangUp(s.conn) })
	defer impatient.Stop()
	s.ledger.flush()
	_ = s.channel.Close()
	hangUp(s.conn)
}
