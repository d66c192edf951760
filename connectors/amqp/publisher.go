package amqp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
)

var errRefused = delivery.Transient(errors.New("the broker refused the message, as it does when a queue is full or unavailable"))

type exchangeConfig struct {
	declare, durable bool
	kind             string
	arguments        amqp091.Table
}

// publisher is the output's state for the life of one connection.
type publisher struct {
	conn      *amqp091.Connection
	exchange  exchangeConfig
	mandatory bool
	declared  sync.Map
	alarm     atomic.Pointer[string] // Why the broker has blocked the connection, if it has.

	mu   sync.Mutex
	idle []*lane
}

// lane is a channel that carries one batch at a time, so whatever the broker returns or raises on it is about that batch.
type lane struct {
	*amqp091.Channel
	returns chan amqp091.Return
	closed  chan *amqp091.Error
}

// watchAlarms runs until the connection closes. The broker tells it of an alarm only once it has published.
func (p *publisher) watchAlarms(notices <-chan amqp091.Blocking, log *service.Logger) {
	for notice := range notices {
		if notice.Active {
			p.alarm.Store(&notice.Reason)
			log.Warnf("The broker at %s has an alarm, and takes no messages until it clears: %s", p.conn.RemoteAddr(), notice.Reason)
		} else {
			p.alarm.Store(nil)
			log.Infof("The alarm of the broker at %s has cleared", p.conn.RemoteAddr())
		}
	}
}

func (p *publisher) acquire() (*lane, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		l := p.idle[last]
		p.idle = p.idle[:last]
		return l, nil
	}
	p.mu.Unlock()

	channel, err := p.conn.Channel()
	if err != nil {
		return nil, err
	}
	return &lane{
		Channel: channel,
		// Unbuffered, so that a return is received before the confirm that follows it.
		returns: channel.NotifyReturn(make(chan amqp091.Return)),
		closed:  channel.NotifyClose(make(chan *amqp091.Error, 1)),
	}, channel.Confirm(false)
}

func (p *publisher) release(l *lane) {
	if !l.IsClosed() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, l)
	}
}

func (p *publisher) declare(exchange string) error {
	if !p.exchange.declare || exchange == "" {
		return nil
	}
	if _, done := p.declared.Load(exchange); done {
		return nil
	}
	l, err := p.acquire()
	if err != nil {
		return err
	}
	defer p.release(l)
	if err := l.ExchangeDeclare(exchange, p.exchange.kind, p.exchange.durable, false, false, false, p.exchange.arguments); err != nil {
		return fmt.Errorf("declaring exchange %q: %w", exchange, err)
	}
	p.declared.Store(exchange, true)
	return nil
}

// publish sends the messages that have no err, and sets it on those that the broker does not take.
func (p *publisher) publish(ctx context.Context, messages []*outgoing) {
	var ready []*outgoing
	for _, m := range messages {
		if m.err == nil {
			m.err = p.declare(m.exchange)
		}
		if m.err == nil {
			ready = append(ready, m)
		}
	}
	exception := p.send(ctx, ready)
	if exception == nil || len(ready) == 1 {
		return
	}
	// One message (too large, say) closed the channel on the others. Sending them singly fails that one alone.
	missingExchanges := map[string]error{}
	for _, m := range ready {
		if !errors.Is(m.err, exception) {
			continue
		}
		if m.err = missingExchanges[m.exchange]; m.err != nil {
			continue
		}
		if again := p.send(ctx, []*outgoing{m}); again != nil && again.Code == amqp091.NotFound {
			missingExchanges[m.exchange] = again
		}
	}
}

// send publishes on one lane and waits for the confirms. It returns the exception that closed the lane, if any did.
func (p *publisher) send(ctx context.Context, messages []*outgoing) *amqp091.Error {
	l, err := p.acquire()
	if err != nil {
		for _, m := range messages {
			m.err = err
		}
		return nil
	}
	defer p.release(l)

	confirmed := make(chan struct{})
	go func() {
		defer close(confirmed)
		l.publishAndConfirm(ctx, messages, p.mandatory)
	}()
	returned := l.collectReturns(confirmed)

	var exception *amqp091.Error
	if l.IsClosed() {
		p.declared.Clear() // The exchange may have been deleted.
		if exception = <-l.closed; exception != nil {
			for _, m := range messages {
				if m.err != nil {
					m.err = exception
				}
			}
		}
	}
	failReturned(messages, returned)
	return exception
}

func (l *lane) publishAndConfirm(ctx context.Context, messages []*outgoing, mandatory bool) {
	confirms := make([]*amqp091.DeferredConfirmation, len(messages))
	for i, m := range messages {
		if confirms[i], m.err = l.PublishWithDeferredConfirmWithContext(ctx, m.exchange, m.key, mandatory, false, m.Publishing); ctx.Err() != nil {
			m.err = context.Cause(ctx)
		}
	}
	for i, confirm := range confirms {
		if confirm != nil && !confirm.Wait() {
			messages[i].err = errRefused
		}
	}
}

func (l *lane) collectReturns(until <-chan struct{}) (returned []amqp091.Return) {
	for {
		select {
		case r, open := <-l.returns:
			if !open {
				<-until
				return returned
			}
			returned = append(returned, r)
		case <-until:
			return returned
		}
	}
}

// failReturned sets err on the messages that came back. A return does not say which publish it answers, so they are
// matched by content; should one match nothing, all fail, since a duplicate is better than a loss.
func failReturned(messages []*outgoing, returned []amqp091.Return) {
	if len(returned) == 0 {
		return
	}
	byContent := map[string][]*outgoing{}
	for _, m := range messages {
		content := describe(m.Headers, m.exchange, m.key, m.MessageId, m.CorrelationId, string(m.Body))
		byContent[content] = append(byContent[content], m)
	}
	for _, r := range returned {
		err := fmt.Errorf("unroutable: no queue is bound to exchange %q for routing key %q (%s)", r.Exchange, r.RoutingKey, r.ReplyText)
		content := describe(r.Headers, r.Exchange, r.RoutingKey, r.MessageId, r.CorrelationId, string(r.Body))
		suspects := messages
		if same := byContent[content]; len(same) > 0 {
			suspects, byContent[content] = same[:1], same[1:]
		}
		for _, m := range suspects {
			m.err = err
		}
	}
}

func describe(headers amqp091.Table, texts ...string) string {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if name != "BCC" { // The broker removes it.
			texts = append(texts, name, fmt.Sprint(headers[name]))
		}
	}
	return fmt.Sprintf("%q", texts)
}
