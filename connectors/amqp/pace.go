package amqp

import (
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/inflight"
)

// What is in flight should take about paceTarget, and is at most these.
const (
	paceTarget   = time.Second
	mostMessages = 1000
	mostBytes    = 16 << 20
)

const (
	// slowStart is how many messages may be in flight for each that is finished. However short the runs are, a message
	// that is left over by one is then reached within a few, long before a quorum queue's delivery limit.
	slowStart = 4
	// fewMessages all fit in the stages of a pipeline, so they never wait for it together and never share a batch.
	fewMessages = 8
	// roundsBetweenProbes applies while the limit is fewMessages or less.
	roundsBetweenProbes = 32
)

// pace measures how fast the pipeline takes messages, and says how many to give it. It guards nothing against concurrent
// calls.
//
// Messages are given as they arrive, so that a pipeline that works on several batches at once can do so. But then one
// that is slow for each batch looks slow for each message. So at first, and now and then while the limit is low, pace
// probes: it gives one batch at a time, for as long as larger ones take no longer.
type pace struct {
	limit    inflight.Limit
	inFlight int
	allowed  int // By the slow start.
	// newest begins with the last batch that was given, and current is the round that is being timed.
	newest, current round

	probing         bool
	lastProbe       time.Duration // How long the last batch of this probe took.
	roundsUntilNext int
	// isSlowForEach is true if the last probe found that larger batches take longer. Small ones then share the work better.
	isSlowForEach bool
}

// round is the messages that were in flight together when a batch was given.
type round struct {
	batch       int
	began       time.Time
	count, left int
}

func newPace() *pace {
	return &pace{limit: inflight.Limit{Target: paceTarget, Most: mostMessages, MostBytes: mostBytes}, probing: true}
}

// messages returns how many may be in flight.
func (p *pace) messages() int {
	return min(p.limit.Messages(), max(1, p.allowed))
}

// room returns how many messages may be given now, and how long it is worth waiting for so many to arrive.
func (p *pace) room() (int, time.Duration) {
	switch {
	case !p.probing && p.isSlowForEach:
		return max(0, min(p.messages()-p.inFlight, 1+p.messages()/fewMessages)), 0
	case !p.probing:
		return max(0, p.messages()-p.inFlight), 0
	case p.inFlight > 0:
		return 0, 0
	default:
		return p.messages(), p.lastProbe / 10
	}
}

// give returns the number of the batch, for finish.
func (p *pace) give(count int) int {
	p.inFlight += count
	p.newest = round{batch: p.newest.batch + 1, began: time.Now(), count: p.inFlight}
	p.beginRound()
	return p.newest.batch
}

// finish takes a batch out of flight. One that is only held says nothing yet of the output, and allows fewer to follow.
func (p *pace) finish(batch, count int, isHeld bool) {
	p.inFlight -= count
	earned := slowStart * count
	if isHeld {
		earned = count
	}
	p.allowed = min(p.allowed+earned, mostMessages)
	if batch > p.current.batch {
		return
	}
	if p.current.left -= count; p.current.left == 0 {
		p.endRound(p.current.count, time.Since(p.current.began))
		p.beginRound()
	}
}

func (p *pace) beginRound() {
	if p.current.left == 0 {
		p.current = p.newest
		p.current.left = p.inFlight
	}
}

func (p *pace) endRound(count int, took time.Duration) {
	p.limit.NoteRoundTrip(count, took)
	if p.probing {
		isFirst, isSlow := p.lastProbe == 0, took > paceTarget/fewMessages
		p.isSlowForEach = !isFirst && isSlow && took > p.lastProbe*3/2
		p.probing = (isFirst || isSlow) && !p.isSlowForEach && count < p.messages() && p.messages() < mostMessages/4
		p.lastProbe, p.roundsUntilNext = took, roundsBetweenProbes
	} else if p.roundsUntilNext--; p.roundsUntilNext <= 0 && p.messages() <= fewMessages {
		p.probing, p.lastProbe = true, 0
	}
}
