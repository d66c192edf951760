package amqp

import (
	"slices"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// ackLinger lets batches that finish together share an acknowledgement, which costs the broker far less than one each.
const ackLinger = time.Millisecond

// refusal is a way to settle a delivery other than by acknowledging it.
type refusal int

const (
	// deadLetter takes the message out of its queue.
	deadLetter refusal = iota
	// requeueFailed counts towards a quorum queue's delivery limit.
	requeueFailed
	// requeueBlameless does not count, from RabbitMQ 4.3 on.
	requeueBlameless
)

type refusedTag struct {
	tag uint64
	how refusal
}

// ledger settles the deliveries of one channel, in any order and from any goroutine.
// It ignores errors: they mean that the channel is closed, and then the broker requeues whatever was unsettled.
type ledger struct {
	channel amqp091.Acknowledger

	mu      sync.Mutex // Held while writing to channel, so that the broker sees what unsettled says.
	highest uint64
	// unsettled holds delivery tags in ascending order.
	unsettled []uint64
	// These are the ones among them whose outcome is yet to be sent.
	delivered []uint64
	refused   []refusedTag
	linger    *time.Timer
	paused    bool
}

func newLedger(channel amqp091.Acknowledger) *ledger {
	l := &ledger{channel: channel}
	l.linger = time.AfterFunc(ackLinger, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.send()
	})
	return l
}

// record notes a delivery. Tags count up from 1, so any that were skipped are on their way, and are noted too.
func (l *ledger) record(tag uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.highest < tag {
		l.highest++
		l.unsettled = append(l.unsettled, l.highest)
	}
}

// countBetween returns how many deliveries are unsettled from one tag to another, both included.
func (l *ledger) countBetween(first, last uint64) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	start, _ := slices.BinarySearch(l.unsettled, first)
	end, _ := slices.BinarySearch(l.unsettled, last+1)
	return end - start
}

// acknowledge tells the broker within ackLinger, or at once if there is nothing more to wait for.
func (l *ledger) acknowledge(tags []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := len(l.delivered) == 0
	l.delivered = append(l.delivered, tags...)
	if len(l.delivered) == len(l.unsettled) {
		l.send()
	} else if first {
		l.linger.Reset(ackLinger)
	}
}

func (l *ledger) refuse(tag uint64, how refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = append(l.refused, refusedTag{tag, how})
	l.send()
}

// pause keeps all outcomes back, so that the broker sends no more than its prefetch counts still allow.
func (l *ledger) pause() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = true
}

// flush ends a pause, and sends every outcome so far.
func (l *ledger) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = false
	l.send()
}

func (l *ledger) send() {
	if !l.paused {
		l.sendRefusals()
		l.sendAcks()
	}
}

func (l *ledger) sendRefusals() {
	for _, r := range l.refused {
		l.remove(r.tag)
		if r.how == requeueBlameless {
			_ = l.channel.Nack(r.tag, false, true)
		} else {
			_ = l.channel.Reject(r.tag, r.how == requeueFailed)
		}
	}
	l.refused = l.refused[:0]
}

// sendAcks uses one frame for all the tags that no other unsettled delivery comes before.
func (l *ledger) sendAcks() {
	tags := l.delivered
	l.delivered = tags[:0]
	slices.Sort(tags)
	run := 0
	for run < len(tags) && l.unsettled[run] == tags[run] {
		run++
	}
	l.unsettled = l.unsettled[run:]
	if run > 0 {
		_ = l.channel.Ack(tags[run-1], true)
	}
	for _, tag := range tags[run:] {
		_ = l.channel.Ack(tag, false)
	}
	l.remove(tags[run:]...)
}

// remove takes tags in ascending order.
func (l *ledger) remove(tags ...uint64) {
	if len(tags) == 0 {
		return
	}
	start, _ := slices.BinarySearch(l.unsettled, tags[0])
	rest := slices.DeleteFunc(l.unsettled[start:], func(tag uint64) bool {
		if len(tags) == 0 || tag != tags[0] {
			return false
		}
		tags = tags[1:]
		return true
	})
	l.unsettled = l.unsettled[:start+len(rest)]
}
