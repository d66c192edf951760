package proxy

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxSubscriptions bounds the pairs of group and topic in use on a cluster, as each has its own connections.
const maxSubscriptions = 1000

// consumers holds a cluster's subscriptions, starting each at its first call.
type consumers struct {
	cluster *cluster

	mu            sync.Mutex
	subscriptions map[groupTopic]*subscription
	suspended     map[string]chan struct{} // by group; closed when it may be joined again
}

func newConsumers(c *cluster) *consumers {
	return &consumers{cluster: c, subscriptions: map[groupTopic]*subscription{}, suspended: map[string]chan struct{}{}}
}

func (c *consumers) ack(key groupTopic, partition int32, offset int64) {
	c.mu.Lock()
	s := c.subscriptions[key]
	c.mu.Unlock()
	if s != nil {
		s.ack(partition, offset)
	}
}

func (c *consumers) next(ctx context.Context, key groupTopic, autoAck bool) (*kgo.Record, error) {
	began := time.Now()
	for {
		s, retry, err := c.subscription(key)
		if err != nil {
			return nil, err
		}
		if s != nil {
			<-s.started
			var record *kgo.Record
			if err = s.startErr; err == nil {
				record, err = s.next(ctx, began, autoAck)
			}
			if !errors.Is(err, errClosed) {
				return record, err
			}
			retry = s.done
		}
		select {
		case <-retry:
		case <-c.cluster.stopping:
			return nil, errShuttingDown
		case <-time.After(c.cluster.settings.LongPollTimeout - time.Since(began)):
			return nil, errPollExpired
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// subscription finds or starts one. While the group is suspended it returns a channel to wait on instead.
func (c *consumers) subscription(key groupTopic) (*subscription, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s := c.subscriptions[key]; {
	case c.cluster.isStopping():
		return nil, nil, errShuttingDown
	case s != nil:
		return s, nil, nil
	case c.suspended[key.group] != nil:
		return nil, c.suspended[key.group], nil
	case len(c.subscriptions) >= maxSubscriptions:
		return nil, nil, status.Errorf(codes.ResourceExhausted,
			"the proxy already consumes %d pairs of group and topic, which is its limit", maxSubscriptions)
	}
	if err := cmp.Or(checkTopic(key.topic, codes.InvalidArgument), checkGroup(key.group)); err != nil {
		return nil, nil, err
	}
	s := subscribe(c.cluster, key, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.subscriptions, key)
	})
	c.subscriptions[key] = s
	return s, nil, nil
}

// suspend leaves the group, and stays out of it until resume is called.
func (c *consumers) suspend(group string) (resume func()) {
	resumed := make(chan struct{})
	c.mu.Lock()
	for earlier := c.suspended[group]; earlier != nil; earlier = c.suspended[group] {
		c.mu.Unlock()
		<-earlier
		c.mu.Lock()
	}
	c.suspended[group] = resumed
	c.mu.Unlock()

	c.leave(func(key groupTopic) bool { return key.group == group })
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.suspended, group)
		close(resumed)
	}
}

// close commits and leaves every group. The cluster is stopping by then, so no other is joined.
func (c *consumers) close() {
	c.leave(func(groupTopic) bool { return true })
}

func (c *consumers) leave(matches func(groupTopic) bool) {
	var leaving []*subscription
	c.mu.Lock()
	for key, s := range c.subscriptions {
		if matches(key) {
			s.stop()
			leaving = append(leaving, s)
		}
	}
	c.mu.Unlock()
	for _, s := range leaving {
		<-s.done
	}
}
