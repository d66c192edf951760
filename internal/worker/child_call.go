package worker

import (
	"context"
	"runtime"
	"time"
)

const (
	// childSpinLimit is longer than a thread's, since a child and its caller may take turns on a core with other pairs.
	childSpinLimit = 8 * spinLimit
	// quickReply is about what the engine itself spends on a batch of one, so one child can keep up with it.
	quickReply = spinLimit / 4
)

// call sends a note with each request: how many microseconds to spin for the next. A reply's is how many it took.
func (c *child) call(ctx context.Context, request []byte) ([]byte, error) {
	if err := receive(ctx, c.turn); err != nil {
		return nil, err
	}
	defer func() { c.turn <- struct{}{} }()

	idle := clock() - c.idleSince
	isSpinning := idle < c.spinsFor
	c.spinsFor = 0
	if c.arrivals.observe(idle); c.arrivals.paysOff() && c.replies.paysOff() {
		c.spinsFor = childSpinLimit
		c.core.renew()
	}
	note := uint32(c.spinsFor.Microseconds())

	var took uint32
	var reply []byte
	if isSpinning && c.mailbox.post(note, request) {
		took, reply = c.watchMailbox()
		request = nil // If the reply is still wanted, an empty frame asks for it.
	}
	if len(reply) == 0 {
		var err error
		if took, reply, err = c.exchange(ctx, note, request); err != nil {
			return nil, err
		}
	}
	c.replies.observe(time.Duration(took) * time.Microsecond)
	c.quickReplies.observe(time.Duration(took) * time.Microsecond * (spinLimit / quickReply))
	c.idleSince = clock()
	return reply, nil
}

func (c *child) watchMailbox() (took uint32, reply []byte) {
	arrived := c.replies.until(childSpinLimit, func() (arrived bool) {
		took, reply, arrived = c.mailbox.take()
		return arrived
	}, c.makeWay)
	if !arrived {
		return 0, nil
	}
	return took, reply
}

func (c *child) exchange(ctx context.Context, note uint32, request []byte) (took uint32, reply []byte, err error) {
	// A reply that is not waited for would be taken for the next one's.
	defer context.AfterFunc(ctx, c.kill)()
	requests := c.sockets[requestsSocket]
	if err := requests.send(note, request); err == nil {
		if took, reply, err = requests.receive(); err == nil {
			return took, reply, nil
		}
	}
	if ctx.Err() != nil {
		return 0, nil, ctx.Err()
	}
	return 0, nil, c.death()
}

func (c *child) makeWay() {
	runtime.Gosched()
	if !c.core.isHeld.Load() {
		yieldThread()
	}
}

// isQuick reports whether waiting for this child beats waking another, which would then want a core too.
func (c *child) isQuick() bool { return c.core.isHeld.Load() && c.quickReplies.areShort() }
