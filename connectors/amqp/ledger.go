package amqp

import (
	"slices"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// ackLinger lets batches that finish together share an acknowledgement, which costs the broker far less than one each.
const ackLinger = time.Millisecond

// ledger settles the deliveries of one channel, in any order and from any goroutine.
// It ignores errors: they mean that the channel is closed, and then the broker requeues whatever was unsettled.
type ledger struct {
	channel amqp091.Acknowledger

	mu      sync.Mutex // Held while writing to channel, so that the broker sees what unsettled says.
	highest uint64
	// unsettled holds delivery tags in ascending order.
	unsettled []uint64
	// delivered holds those of them whose acknowledgement is yet to be sent.
	delivered []uint64
	linger    *time.Timer
	// waiting counts the deliveries due to be requeued, by consumer tag.
	waiting map[string]int

	second                 int64
	thisSecond, lastSecond int // Deliveries finished with.
}

func newLedger(channel amqp091.Acknowledger) *ledger {
	l := &ledger{channel: channel, waiting: map[string]int{}}
	l.linger = time.AfterFunc(ackLinger, l.flush)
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

// acknowledge tells the broker within ackLinger, or at once if there is nothing more to wait for.
func (l *ledger) acknowledge(tags []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(len(tags))
	first := len(l.delivered) == 0
	l.delivered = append(l.delivered, tags...)
	if len(l.delivered) == len(l.unsettled) {
		l.sendAcks()
	} else if first {
		l.linger.Reset(ackLinger)
	}
}

func (l *ledger) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sendAcks()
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
		l.remove(tag)
		_ = l.channel.Ack(tag, false)
	}
}

func (l *ledger) reject(tag uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(1)
	l.remove(tag)
	_ = l.channel.Nack(tag, false, false)
}

// requeueAfter returns at once.
func (l *ledger) requeueAfter(tag uint64, consumerTag string, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(1)
	l.waiting[consumerTag]++
	time.AfterFunc(delay, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.waiting[consumerTag]--; l.waiting[consumerTag] == 0 {
			delete(l.waiting, consumerTag)
		}
		l.remove(tag)
		_ = l.channel.Nack(tag, false, true)
	})
}

func (l *ledger) countWaiting(consumerTag string) (ofTag, total int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.waiting {
		total += n
	}
	return l.waiting[consumerTag], total
}

// pace is the number of deliveries finished with in this second and the last. A batch is settled as a whole, so one
// much larger than this would repeat long work after a crash, and could outlast the broker's acknowledgement time-out.
func (l *ledger) pace() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(0)
	return l.thisSecond + l.lastSecond
}

func (l *ledger) count(finished int) {
	if now := time.Now().Unix(); now != l.second {
		l.lastSecond = 0
		if now == l.second+1 {
			l.lastSecond = l.thisSecond
		}
		l.second, l.thisSecond = now, 0
	}
	l.thisSecond += finished
}

func (l *ledger) remove(tag uint64) {
	if i, found := slices.BinarySearch(l.unsettled, tag); found {
		l.unsettled = slices.Delete(l.unsettled, i, i+1)
	}
}
