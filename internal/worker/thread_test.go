package worker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

func TestEachCallerGetsItsOwnReplyWhetherItSpinsOrSleeps(t *testing.T) {
	thread, served, stopped := newThread(), 0, make(chan struct{})
	go func() {
		defer close(stopped)
		random := rand.New(rand.NewPCG(1, 2))
		thread.serve(func(request []byte) ([]byte, error) {
			if served++; random.IntN(50) == 0 {
				time.Sleep(2 * spinLimit)
			}
			return request, nil
		})
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	const callers, each = 3, 3000
	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			for i := range each {
				request := fmt.Sprint(caller, i)
				if reply, err := thread.run(ctx, []byte(request), &spinner{}); string(reply) != request {
					t.Errorf("call %q got %q, %v", request, reply, err)
					return
				}
			}
		})
	}
	calling.Wait()
	thread.stop()
	if <-stopped; served != callers*each {
		t.Errorf("served %d calls, wanted %d", served, callers*each)
	}
}

func TestACallDoesNotOvertakeAnAbandonedOne(t *testing.T) {
	thread := newThread()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = thread.run(ended, []byte("run"), &spinner{})
	thread.handed.Store(awaitingCall) // The thread has begun to spin, and is yet to see the queue.
	_, _ = thread.run(ended, []byte("close"), &spinner{})

	if thread.handed.Load() != awaitingCall {
		t.Fatal("the later call was handed over")
	}
	for _, wanted := range []string{"run", "close"} {
		if got := string(thread.next(&spinner{}).request); got != wanted {
			t.Errorf("got %q, wanted %q", got, wanted)
		}
	}
}
