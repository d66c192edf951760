package delivery

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

func numbered(first, count int) (batch service.MessageBatch) {
	for n := range count {
		batch = append(batch, service.NewMessage([]byte(strconv.Itoa(first+n))))
	}
	return batch
}

func numberOf(message *service.Message) int {
	content, _ := message.AsBytes()
	n, _ := strconv.Atoi(string(content))
	return n
}

// Several batches are in flight, as they are behind a buffer, and an output rejects messages and whole writes at random.
func TestEachKeyEndsWithItsNewestMessage(t *testing.T) {
	const keys, batches, size = 5, 20, 8
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			rules := Rules{Replay: true, Key: func(message *service.Message) any { return numberOf(message) % keys }}
			r := newReplayer(rules, nil)
			r.source = &source{inputKind: inputKind{rules: rules}, replayer: r}

			var mutex sync.Mutex
			table, written := map[int]int{}, map[int]bool{}
			send := func(_ context.Context, tr enginefix.Transaction) {
				mutex.Lock()
				defer mutex.Unlock()
				var err error
				for _, message := range tr.Messages {
					if n := numberOf(message); random.IntN(10) > 0 {
						table[n%keys], written[n] = n, true
					} else if err = errors.New("refused"); seed%2 == 0 {
						Reject(message, err)
					}
				}
				time.AfterFunc(time.Duration(random.IntN(3000))*time.Microsecond, func() { tr.Ack(err) })
			}
			for i := range batches {
				r.write(t.Context(), numbered(i*size, size), send, func(outcomes []Outcome) {
					if outcomes != nil {
						t.Errorf("seed %d: a batch ended as %v", seed, outcomes)
					}
				})
				time.Sleep(500 * time.Microsecond)
			}
			r.wait()
			for n := batches*size - keys; n < batches*size; n++ {
				if table[n%keys] != n || len(written) != batches*size {
					t.Fatalf("seed %d: %d messages were written, and the table is %v", seed, len(written), table)
				}
			}
		})
	}
}

func TestOneBadMessageStopsRepeatingItsNeighbours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, abandon := context.WithTimeout(t.Context(), time.Hour)
		defer abandon()
		sent, outcomes := map[int]int{}, make(chan []Outcome, 1)
		send := func(_ context.Context, tr enginefix.Transaction) {
			var err error
			for _, message := range tr.Messages {
				if sent[numberOf(message)]++; numberOf(message) == 300 {
					err = errors.New("refused")
				}
			}
			tr.Ack(err)
		}
		newReplayer(Rules{Replay: true}, nil).write(ctx, numbered(0, 512), send, func(o []Outcome) { outcomes <- o })
		for n, outcome := range <-outcomes {
			if isBad := n == 300; isBad == (outcome.Fate == Delivered) || !isBad && sent[n] > 11 {
				t.Errorf("message %d was sent %d times, and ended as %v", n, sent[n], outcome)
			}
		}
	})
}

// A queue may send a rejected message to its dead-letter exchange, or drop it.
func TestAnInterruptedMessageIsNeverRejected(t *testing.T) {
	for _, rules := range []Rules{{}, {Replay: true}, {Replay: true, Redelivers: true}} {
		for _, cause := range []error{context.Canceled, errUndelivered} {
			for _, isNamed := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					ctx, abandon := context.WithTimeout(t.Context(), time.Minute)
					defer abandon()
					send := func(_ context.Context, tr enginefix.Transaction) {
						if isNamed {
							Reject(tr.Messages[0], cause)
						}
						tr.Ack(cause)
					}
					outcomes := make(chan []Outcome, 1)
					newReplayer(rules, nil).write(ctx, numbered(0, 1), send, func(o []Outcome) { outcomes <- o })
					if outcome := (<-outcomes)[0]; outcome.Fate != Undelivered {
						t.Errorf("%+v, %v, named %t: the message ended as %v", rules, cause, isNamed, outcome)
					}
				})
			}
		}
	}
}

func TestAStopRightAfterAPartialRejectionKeepsWhatWasDelivered(t *testing.T) {
	for range 200 {
		r, outcomes := newReplayer(Rules{Replay: true, Redelivers: true}, nil), make(chan []Outcome, 1)
		send := func(_ context.Context, tr enginefix.Transaction) {
			err := errors.New("refused")
			Reject(tr.Messages[1], err)
			tr.Ack(err)
		}
		r.write(t.Context(), numbered(0, 2), send, func(o []Outcome) { outcomes <- o })
		r.abandon()
		if got := <-outcomes; got[0].Fate != Delivered || got[1].Fate != Rejected {
			t.Fatalf("the batch ended as %v", got)
		}
	}
}
