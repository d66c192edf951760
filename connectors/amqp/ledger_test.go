package amqp

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// strictBroker applies AMQP's rules for settling, and records what became of each tag.
type strictBroker struct {
	amqp091.Acknowledger
	t *testing.T

	mu       sync.Mutex
	outcomes map[uint64]string
	frames   int
}

func (b *strictBroker) Ack(tag uint64, multiple bool) error {
	return b.settle(tag, multiple, "acknowledged")
}

func (b *strictBroker) Nack(tag uint64, multiple, requeue bool) error {
	return b.settle(tag, multiple, map[bool]string{true: "requeued uncounted", false: "rejected"}[requeue])
}

func (b *strictBroker) Reject(tag uint64, requeue bool) error {
	return b.settle(tag, false, map[bool]string{true: "requeued and counted", false: "rejected"}[requeue])
}

func (b *strictBroker) settle(tag uint64, multiple bool, outcome string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.frames++
	if b.outcomes[tag] != "" {
		b.t.Errorf("tag %d was settled twice", tag)
	}
	b.outcomes[tag] = outcome
	for earlier := uint64(1); multiple && earlier < tag; earlier++ {
		if b.outcomes[earlier] == "" {
			b.outcomes[earlier] = outcome
		}
	}
	return nil
}

func TestEachDeliveryGetsItsOwnOutcomeInAnyOrder(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			broker := &strictBroker{t: t, outcomes: map[uint64]string{}}
			l, want := newLedger(broker), map[uint64]string{}
			for batch := range slices.Chunk(random.Perm(12), 1+random.IntN(6)) {
				var delivered []uint64
				for _, index := range batch {
					tag := uint64(index + 1)
					l.record(tag)
					switch random.IntN(7) {
					case 0:
						want[tag] = "rejected"
						l.refuse(tag, deadLetter)
					case 1:
						want[tag] = "requeued and counted"
						time.AfterFunc(time.Duration(random.IntN(3))*time.Second, func() { l.refuse(tag, requeueFailed) })
					case 2:
						want[tag] = "requeued uncounted"
						l.refuse(tag, requeueBlameless)
					default:
						want[tag] = "acknowledged"
						delivered = append(delivered, tag)
					}
				}
				l.acknowledge(delivered)
				time.Sleep(time.Duration(random.IntN(2)) * time.Second)
				[]func(){l.pause, l.flush, func() {}}[random.IntN(3)]()
			}
			l.flush()
			time.Sleep(time.Minute)
			synctest.Wait()
			if left := l.countBetween(1, 12); left != 0 || !maps.Equal(broker.outcomes, want) {
				t.Errorf("seed %d: got %v with %d unsettled, want %v", seed, broker.outcomes, left, want)
			}
		})
	}
}

func TestABatchInOrderTakesOneFrame(t *testing.T) {
	broker := &strictBroker{t: t, outcomes: map[uint64]string{}}
	l := newLedger(broker)
	l.record(4)
	l.acknowledge([]uint64{1, 2, 3})
	l.flush()
	if broker.frames != 1 || len(broker.outcomes) != 3 {
		t.Errorf("got %v in %d frames", broker.outcomes, broker.frames)
	}
}

func TestTheDelayDoublesUpToItsLimitAndStartsAfreshAfterASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		delays, d := newRequeueDelays(), &amqp091.Delivery{Body: []byte("poison")}
		for try := range 12 {
			got := delays.next(d)
			if want := min(firstRequeueDelay<<try, maxRequeueDelay); got != want {
				t.Errorf("try %d: got %v, want %v", try, got, want)
			}
			time.Sleep(got)
			d.Redelivered = true
		}
		delays.forget(d)
		if got := delays.next(d); got != firstRequeueDelay {
			t.Errorf("after a success: got %v", got)
		}
	})
}
