package amqp

import (
	"cmp"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// A prefetch count is fixed for the life of a subscription, so a consumer follows its pace by replacing its subscription.
// It subscribes before it cancels, as a queue may be set to go with its last consumer. And it does so only while the old
// one is full, with the ledger paused, since a quorum queue would deal its messages out to both and lose their order.

const (
	// fillTime is how soon a subscription fills up if its prefetch count is what holds the messages back.
	fillTime = 250 * time.Millisecond
	// lastFillTime is the longest that a stop waits for one to fill up.
	lastFillTime = time.Second
	// silenceTime is how long a new subscription may stay silent before we ask whether the queue has messages.
	silenceTime = 20 * time.Millisecond
)

type subscription struct {
	tag       string
	prefetch  int
	cancelled atomic.Bool

	// The inbox's mutex guards the rest.
	firstTag, lastTag uint64    // 0 until a message has arrived.
	lastArrival       time.Time // Or when it began.
	// setAside counts its messages that are held downstream or wait for another try, and so use up its prefetch idly.
	setAside int
	// A turn is as many arrivals as the prefetch count.
	turnBegan    time.Time
	turnArrivals int
	isBusy       bool // Whether the last turn took less than fillTime.
	hasEnded     bool
}

// subscriptions is the part of a consumer's state that this file keeps.
type subscriptions struct {
	current    *subscription
	changed    signal
	regulated  chan struct{} // Closed once regulate has returned.
	isAwaiting bool          // Whether every change is to be signalled.
	hasGivenUp bool          // Whether what arrives is left to the broker.

	// Only regulate uses these, once it runs.
	made           int
	isSingleActive bool
}

func (c *consumer) subscribeFor(prefetch int) (*subscription, error) {
	s := &subscription{tag: c.queue.consumerTag, prefetch: prefetch, lastArrival: time.Now(), turnBegan: time.Now()}
	if c.made++; c.made > 1 {
		s.tag = fmt.Sprintf("%s.%d", s.tag, c.made)
	}
	// Even the default priority is spelled out, because a stream refuses it. A stream would otherwise skip all that it holds.
	priority := int32(0)
	if c.isSingleActive {
		priority = 1 // It then succeeds our last subscription, ahead of other programs that wait.
	}
	deliveries, err := c.subscribe(s.tag, prefetch, amqp091.Table{"x-priority": priority})
	if err == nil {
		go c.pump(s, deliveries)
	}
	return s, err
}

func (c *consumer) cancel(s *subscription, noWait bool) {
	if !s.cancelled.Swap(true) {
		_ = c.channel.Cancel(s.tag, noWait) // It fails only if the channel is closed, which regulate sees.
	}
}

func (c *consumer) pump(s *subscription, deliveries <-chan amqp091.Delivery) {
	for d := range deliveries {
		d.ConsumerTag = c.queue.consumerTag
		c.ledger.record(d.DeliveryTag)
		c.update(func() {
			s.noteArrival(d.DeliveryTag)
			if !c.hasGivenUp && !c.isLost() {
				c.add(&arrival{Delivery: d, from: s})
			}
		})
	}
	if c.update(func() { s.hasEnded = true }); !s.cancelled.Load() {
		c.lose()
	}
}

func (s *subscription) noteArrival(tag uint64) {
	s.firstTag, s.lastTag, s.lastArrival = cmp.Or(s.firstTag, tag), tag, time.Now()
	if s.turnArrivals++; s.turnArrivals == s.prefetch {
		s.isBusy, s.turnBegan, s.turnArrivals = time.Since(s.turnBegan) < fillTime, time.Now(), 0
	}
}

// The functions from here to noteChange need the inbox's mutex.

// isFull reports whether the broker can send the current subscription no more until something is settled.
func (c *consumer) isFull() bool {
	return c.current.firstTag > 0 && c.ledger.countBetween(c.current.firstTag, c.current.lastTag) >= c.current.prefetch
}

// room is how many unfinished messages `prefetch_count` allows.
func (c *consumer) room() int {
	if c.queue.prefetch == 0 {
		return math.MaxInt
	}
	return c.queue.prefetch - c.held
}

// betterPrefetch returns 0 if that of the current subscription is near enough.
func (c *consumer) betterPrefetch() int {
	wanted, usable := min(c.pace.messages(), c.room()), c.current.prefetch-c.current.setAside
	isTooLow := usable <= wanted/2 || usable < wanted && wanted == c.room()
	if wanted > 0 && (isTooLow || usable > 2*wanted) {
		return wanted
	}
	return 0
}

func (c *consumer) isDueForReplacement() bool {
	return c.betterPrefetch() > 0 && (c.current.isBusy || c.isFull())
}

func (c *consumer) noteChange() {
	if c.isAwaiting || c.draining || c.current != nil && c.isDueForReplacement() {
		c.changed.send()
	}
}

// await waits until a condition holds under the inbox's mutex, and reports false if the time or the session ends first.
func (c *consumer) await(condition func() bool, timeout <-chan time.Time) bool {
	defer c.update(func() { c.isAwaiting = false })
	for {
		c.mu.Lock()
		holds := condition()
		c.isAwaiting = true
		c.mu.Unlock()
		if holds {
			return true
		}
		select {
		case <-c.changed:
		case <-timeout:
			return false
		case <-c.lost:
			return false
		}
	}
}

// regulate runs until the session ends, or has been drained.
func (c *consumer) regulate() {
	for {
		select {
		case <-c.changed:
		case <-c.lost:
			return
		}
		c.mu.Lock()
		isDraining, isDue := c.draining, c.isDueForReplacement()
		c.mu.Unlock()
		switch {
		case isDraining:
			c.stopArrivals()
			return
		case isDue && c.replace() != nil:
			c.lose()
			return
		}
	}
}

func (c *consumer) replace() error {
	c.ledger.pause()
	defer c.ledger.flush()
	if !c.await(func() bool { return c.isFull() || c.draining }, time.After(fillTime)) {
		c.update(func() { c.current.isBusy = false })
		return nil
	}
	prefetch := 0
	fits := func() bool {
		if prefetch = c.betterPrefetch(); c.draining {
			prefetch = 0
		}
		return prefetch == 0 || c.unfinished() <= c.room()-prefetch
	}
	if !c.await(fits, nil) || prefetch == 0 {
		return nil
	}
	next, err := c.subscribeFor(prefetch)
	if err == nil && !c.isSingleActive && c.isKeptWaiting(next) {
		c.isSingleActive = true
		c.cancel(next, false)
		next, err = c.subscribeFor(prefetch)
	}
	if err != nil {
		return err
	}
	if c.isSingleActive { // A quorum queue before RabbitMQ 4.0 ignores the priority, and may turn to another program.
		c.await(func() bool { return c.unfinished() == 0 || c.draining }, nil)
	}
	c.cancel(c.current, false)
	c.update(func() { c.current = next })
	return nil
}

// isKeptWaiting reports whether a new subscription gets nothing although the queue has messages, as happens if the queue
// has a single active consumer. It says no once every message is finished, as another program may then take over safely.
func (c *consumer) isKeptWaiting(s *subscription) bool {
	isMoot := func() bool { return s.firstTag > 0 || c.unfinished()+c.held == 0 || c.draining }
	for wait := silenceTime; !c.await(isMoot, time.After(wait)) && !c.isLost(); wait = min(2*wait, time.Second) {
		if c.mayHaveBacklog() {
			return !c.await(isMoot, time.After(fillTime))
		}
	}
	return false
}

// mayHaveBacklog asks on a channel of its own, since a refusal closes that.
func (c *consumer) mayHaveBacklog() bool {
	channel, err := c.conn.Channel()
	if err != nil {
		return true
	}
	defer func() { _ = channel.Close() }()
	queue, err := channel.QueueDeclarePassive(c.queue.name, false, false, false, false, nil)
	return err != nil || queue.Messages > 0
}

// awaitFull waits for the subscription to fill, until it has been silent for a time. Messages that a quorum queue has sent
// when a subscription is cancelled go back to it, and count against its delivery limit.
func (c *consumer) awaitFull(silence time.Duration, deadline time.Time) (isFull bool) {
	for {
		c.mu.Lock()
		wait := min(silence-time.Since(c.current.lastArrival), time.Until(deadline))
		c.mu.Unlock()
		if c.await(func() bool { isFull = c.isFull(); return isFull || c.hasGivenUp }, time.After(wait)) || wait <= 0 || c.isLost() {
			return isFull
		}
	}
}

// stopArrivals leaves a full subscription in place, so that a single active consumer stays so until it has finished.
func (c *consumer) stopArrivals() {
	c.ledger.pause()
	deadline := time.Now().Add(lastFillTime)
	isFull := c.awaitFull(silenceTime, deadline)
	if !isFull { // An empty queue is not worth the longer wait, but what it sent while we asked may still be arriving.
		silence := silenceTime
		if c.mayHaveBacklog() {
			silence = fillTime
		}
		isFull = c.awaitFull(silence, deadline)
	}
	if !isFull {
		c.cancel(c.current, false)
		c.ledger.flush()
		c.await(func() bool { return c.current.hasEnded }, nil)
	}
	c.update(func() { c.isLast = true })
}
