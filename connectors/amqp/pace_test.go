package amqp

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// simulate feeds an output that has some writers from an endless queue. It returns how many messages were written in the
// second minute, and how long those in flight then took to finish.
func simulate(writers int, cost func(count int) time.Duration) (written int64, drain time.Duration) {
	in := newInbox(&session{throttle: &throttle{}, channel: &amqp091.Channel{}})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { // Messages come one by one, so the first of a burst never has company by luck.
		for ctx.Err() == nil {
			wait := 10 * time.Microsecond
			in.update(func() {
				if in.unfinished() < in.pace.messages() {
					in.add(&arrival{})
				} else {
					wait = 5 * time.Millisecond
				}
			})
			time.Sleep(wait)
		}
	})
	var total atomic.Int64
	stages := make(chan *batch, 2)
	for range writers {
		running.Go(func() {
			for b := range stages {
				time.Sleep(cost(len(b.arrivals)))
				total.Add(int64(len(b.arrivals)))
				in.update(func() { in.advance(b, ended) })
			}
		})
	}
	running.Go(func() {
		defer close(stages)
		for b, err := in.receive(ctx); err == nil; b, err = in.receive(ctx) {
			stages <- b
		}
	})
	time.Sleep(time.Minute)
	total.Store(0)
	time.Sleep(time.Minute)
	written, stopped := total.Load(), time.Now()
	cancel()
	running.Wait()
	return written, time.Since(stopped)
}

func TestThePaceKeepsEachOutputBusyAndSoonDone(t *testing.T) {
	each := func(cost time.Duration) func(int) time.Duration {
		return func(count int) time.Duration { return time.Duration(count) * cost }
	}
	fixed := func(cost time.Duration) func(int) time.Duration { return func(int) time.Duration { return cost } }
	for _, output := range []struct {
		name    string
		writers int
		cost    func(int) time.Duration
		least   int64
		drain   time.Duration
	}{
		{"50 ms a message", 1, each(50 * time.Millisecond), 1100, 2 * time.Second},
		{"2 s a message", 1, each(2 * time.Second), 28, 5 * time.Second},
		{"50 ms a message, 8 at once", 8, each(50 * time.Millisecond), 7000, 4 * time.Second},
		{"2 s a message, 8 at once", 8, each(2 * time.Second), 150, 15 * time.Second},
		{"0.1 s a batch", 1, fixed(100 * time.Millisecond), 80_000, time.Second},
		{"0.3 s a batch", 1, fixed(300 * time.Millisecond), 25_000, 2 * time.Second},
		{"0.7 s a batch", 1, fixed(700 * time.Millisecond), 10_000, 4 * time.Second},
		{"3 s a batch", 1, fixed(3 * time.Second), 2000, 15 * time.Second},
		{"3 s a batch, 64 at once", 64, fixed(3 * time.Second), 12_000, 4 * time.Second},
	} {
		var written int64
		var drain time.Duration
		synctest.Test(t, func(*testing.T) { written, drain = simulate(output.writers, output.cost) })
		if written < output.least || drain > output.drain {
			t.Errorf("%s: wrote %d in a minute, and took %v to stop", output.name, written, drain)
		}
	}
}
