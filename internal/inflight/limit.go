// Package inflight decides how many messages an input takes on at a time.
//
// Too few waste round trips. Too many make a stop or a rebalance slow, are repeated after a crash, and fill the memory. So
// a Limit starts at one message, grows as far as the measured pace allows, and is bounded in bytes.
package inflight

import (
	"math"
	"time"
)

// maxGrowth bounds what one measurement can add, since the first messages may be unusually quick.
const maxGrowth = 4

// Limit is the number of messages that can be finished in a given time. Its user guards it against concurrent calls.
type Limit struct {
	// Target is how long the messages should take.
	Target time.Duration
	// Most bounds the limit, which is always at least one message.
	Most int
	// MostBytes bounds it too, by the sizes given to NoteSize. That suits a user who must name a count before the messages
	// come. One who fills a batch itself can count its bytes exactly.
	MostBytes int

	byPace      int
	messageSize int

	// lastSlow is the last round trip that took over half of Target, and was unlike the one before it in size.
	lastSlow roundTrip
	// fixedness is above zero if most of the time of slow round trips has not depended on their size.
	fixedness float64
}

type roundTrip struct {
	count int
	took  time.Duration
}

// Messages returns the limit.
func (l *Limit) Messages() int {
	if l.messageSize == 0 {
		return max(1, l.byPace)
	}
	return max(1, min(l.byPace, l.MostBytes/l.messageSize))
}

// NoteSize records the size of some messages that have arrived. Large ones lower the limit at once, and small ones
// raise it slowly.
func (l *Limit) NoteSize(count, bytes int) {
	if count > 0 {
		l.messageSize = max(bytes/count, l.messageSize*3/4)
	}
}

// NotePace records how long it took until some messages were taken up. It suits a queue that is filled ahead of its reader.
//
// Only messages that were too slow lower the limit. Quick ones may have been few because no more had come.
func (l *Limit) NotePace(count int, took time.Duration) {
	fitting := int(min(float64(count)*float64(l.Target)/float64(max(took, 1)), float64(l.Most)))
	if took > l.Target {
		l.byPace = min(l.byPace, fitting)
	} else {
		l.byPace = max(l.byPace, min(fitting, maxGrowth*max(1, l.byPace)))
	}
}

// NoteHeld records how long it took until some messages reached something that gathers them. That says nothing of the
// output behind it, so the limit at most doubles.
func (l *Limit) NoteHeld(count int, took time.Duration) {
	l.NoteRoundTrip(count, max(took, l.Target/2))
}

// NoteRoundTrip records how long it took until some messages that were in flight together were acknowledged.
//
// An output may take longer than Target however few messages it gets, and then fewer would only lower its throughput. So
// slow round trips of different sizes are compared, and the limit grows while most of their time is fixed.
func (l *Limit) NoteRoundTrip(count int, took time.Duration) {
	if took <= l.Target/2 { // Above that, a few messages that take a fixed time would never become more.
		l.NotePace(count, took)
		return
	}
	l.compare(roundTrip{count, took})
	if l.fixedness <= 0 && count > 1 {
		l.NotePace(count, took)
		if took <= l.Target { // Rounding must not keep it from trying a size that would show a fixed time.
			l.byPace = max(l.byPace, min(count+1, l.Most))
		}
	} else {
		l.byPace = min(max(l.byPace, 2*count), l.Most)
	}
}

func (l *Limit) compare(slow roundTrip) {
	last := l.lastSlow
	if last.count > 0 {
		sizes := math.Log2(float64(slow.count) / float64(last.count))
		times := math.Log2(float64(slow.took) / float64(last.took))
		switch {
		case times > 2+max(sizes, 0): // No size explains that. The output has changed, and what was learnt no longer holds.
			l.fixedness = min(l.fixedness, 0)
		case math.Abs(sizes) >= 0.5:
			l.fixedness += (0.5 - min(max(times/sizes, 0), 1) - l.fixedness) / 4
		default:
			return
		}
	}
	l.lastSlow = slow
}
