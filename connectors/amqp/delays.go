package amqp

import (
	"hash/maphash"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	amqp091 "github.com/rabbitmq/amqp091-go"
)

const (
	firstRequeueDelay = 100 * time.Millisecond
	maxRequeueDelay   = 30 * time.Second
)

// requeueDelays makes a failing message wait as long as it has been failing, which doubles the wait each time.
// AMQP gives a message no identity, so it is known by its content.
type requeueDelays struct {
	seed         maphash.Seed
	failingSince *lru.Cache[uint64, time.Time]
}

func newRequeueDelays() *requeueDelays {
	cache, _ := lru.New[uint64, time.Time](10 * maxWaiting) // It fails only for a size below 1.
	return &requeueDelays{seed: maphash.MakeSeed(), failingSince: cache}
}

func (r *requeueDelays) next(d *amqp091.Delivery) time.Duration {
	since, known, _ := r.failingSince.PeekOrAdd(r.identify(d), time.Now())
	if !known || !d.Redelivered {
		return firstRequeueDelay
	}
	return min(firstRequeueDelay+time.Since(since), maxRequeueDelay)
}

func (r *requeueDelays) forget(d *amqp091.Delivery) {
	if d.Redelivered {
		r.failingSince.Remove(r.identify(d))
	}
}

func (r *requeueDelays) identify(d *amqp091.Delivery) uint64 {
	return maphash.Bytes(r.seed, d.Body) ^ maphash.Comparable(r.seed, [...]string{d.RoutingKey, d.MessageId, d.CorrelationId})
}
