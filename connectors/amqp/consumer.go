package amqp

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/delivery"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
)

const (
	// maxWaiting bounds the failed messages that may be passed over. Beyond it everything is failing, and reading on would not help.
	maxWaiting = 10_000
	// maxKept is how long a message is tried again without a return to its queue. By default the broker closes a channel
	// that keeps one for 30 minutes.
	maxKept = 15 * time.Minute
)

// consumer reads a classic or a quorum queue, for the life of one session.
type consumer struct {
	*inbox
	rejects []*regexp.Regexp
	delays  *requeueDelays

	// The inbox's mutex guards the rest.
	subscriptions
	// These count the failed messages that wait for their next try and are passed over, and the bodies that are kept for it.
	waiting, waitingBytes int
	draining              bool
}

func startConsumer(s *session, rejects []*regexp.Regexp, delays *requeueDelays) (*consumer, error) {
	c := &consumer{inbox: newInbox(s), rejects: rejects, delays: delays}
	c.changed, c.regulated, c.onChange = newSignal(), make(chan struct{}), c.noteChange
	first, err := c.subscribeFor(c.pace.messages())
	if brokerMentions(err, "rabbit_stream_queue") {
		return nil, delivery.Fatal(fmt.Errorf("queue %q is a stream, which does not remember what has been read: "+
			"set %s to say where to start, such as `first`", s.queue.name, fieldStreamOffset))
	} else if err != nil {
		return nil, err
	}
	c.update(func() { c.current = first })
	go func() {
		defer close(c.regulated)
		c.regulate()
	}()
	return c, nil
}

// settle takes the outcomes of a batch, which are nil if all of it was delivered.
func (c *consumer) settle(b *batch, outcomes []delivery.Outcome) {
	delivered := make([]uint64, 0, len(b.arrivals))
	for i, a := range b.arrivals {
		switch {
		case outcomes == nil || outcomes[i].Fate == delivery.Delivered:
			delivered = append(delivered, a.DeliveryTag)
			c.delays.forget(&a.Delivery)
		case outcomes[i].Fate != delivery.Rejected: // The broker requeues it when the channel closes.
		case slices.ContainsFunc(c.rejects, func(pattern *regexp.Regexp) bool { return pattern.MatchString(outcomes[i].Cause.Error()) }):
			c.delays.forget(&a.Delivery)
			c.ledger.refuse(a.DeliveryTag, deadLetter)
		default:
			c.retryLater(a, outcomes[i].IsTransient())
		}
	}
	c.ledger.acknowledge(delivered)
	c.update(func() { c.advance(b, ended) })
}

// retryLater returns a message to its queue after a delay. But an outage must not use up a delivery limit, so if the queue
// has counted the message's returns and the failure is not its fault, it stays here for its next try.
func (c *consumer) retryLater(a *arrival, isTransient bool) {
	if a.failingSince.IsZero() {
		a.failingSince = time.Now()
	}
	var kept *arrival
	size, tag, from, how := 0, a.DeliveryTag, a.from, requeueFailed
	if isTransient {
		if how = requeueBlameless; a.returns() > 0 && time.Since(a.failingSince) < maxKept {
			kept, size = a, len(a.Body)
		}
	}
	count := func(change int) {
		c.waiting, c.waitingBytes, from.setAside = c.waiting+change, c.waitingBytes+change*size, from.setAside+change
	}
	isPassedOver := false
	c.update(func() {
		if isPassedOver = c.queue.prefetch != 1 && c.waiting < maxWaiting && c.waitingBytes < maxBytes; isPassedOver {
			count(1)
		}
	})
	time.AfterFunc(c.delays.next(&a.Delivery), func() {
		if kept == nil {
			c.ledger.refuse(tag, how)
		}
		c.update(func() {
			if isPassedOver {
				count(-1)
			}
			if kept != nil && !c.draining {
				c.add(kept)
			}
		})
	})
}

// drain takes no more from the broker, and has receive end once it has given what has arrived. A quorum queue would count
// that against its delivery limit if it went back. It goes back all the same if the pipeline has suddenly become slow.
func (c *consumer) drain() {
	c.update(func() { c.draining = true })
	time.AfterFunc(lifecycle.DrainTime()/3, c.giveUp)
}

// giveUp leaves all that the pipeline has not taken to the broker.
func (c *consumer) giveUp() {
	c.update(func() { c.arrived, c.draining, c.isLast, c.hasGivenUp = nil, true, true, true })
	c.throttle.disable()
}

// stop closes the session. The last acknowledgements would make room for more messages, so the subscription ends first.
func (c *consumer) stop() {
	c.giveUp()
	impatient := time.AfterFunc(closeTimeout, c.close)
	defer impatient.Stop()
	<-c.regulated // The library would mix up the answers to two calls at once.
	c.ledger.pause()
	c.cancel(c.current, true)
	c.close()
}
