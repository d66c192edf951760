package delivery

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// lineage is the context of a message that leads back to its origins.
type lineage struct {
	context.Context
	origins []*origin
}

type lineageKey struct{}

func (l *lineage) Value(key any) any {
	if key == (lineageKey{}) {
		return l
	}
	return l.Context.Value(key)
}

func originsOf(message *service.Message) []*origin {
	if found, ok := message.Context().Value(lineageKey{}).(*lineage); ok {
		return found.origins
	}
	return nil
}

// origin is one message of a tracked batch.
type origin struct {
	lineage // That of its copies.
	batch   *trackedBatch
	message *service.Message // As it came. Only copies are sent on.
	number  int64            // Its place among all the messages of its replayer, from 0.

	// The batch's mutex guards the rest.
	rejection *rejection // In the latest attempt.
	attempts  int        // Those that count towards `max_attempts`.
	fate      Fate
	failed    bool // `on_error` has been applied to it.
	suspect   bool // A message that it shares with other origins has failed, so it must be sent with fewer of them.
	postponed bool // It was kept from an output for the sake of its partition, and must be sent again.
	replayed  bool
	separate  bool // It must not be gathered into a batch with messages of other attempts.
}

// trackedBatch is a batch whose messages are followed until each has its outcome.
type trackedBatch struct {
	origins  []*origin
	replayer *replayer // Nil if nothing replays it.
	// partition is nil unless it is replayed in turn with the other batches that have the same.
	partition any
	// haltedAt is the output, if any, that writes no more of it during the present attempt.
	haltedAt atomic.Pointer[guard]
	// gatheredBytes is its share of its replayer's, whose mutex guards it.
	gatheredBytes int

	mutex    sync.Mutex
	marked   atomic.Bool // Whether any origin has been changed from outside, which most never are.
	rejected atomic.Bool // Whether any of it has had to be sent again.
	finished atomic.Bool
	reader   atomic.Pointer[stream] // The stream that took it from an input resource.

	done func([]Outcome)
	// undo holds what must be run for each origin that is not delivered. The mutex guards it.
	undo map[*origin][]func()
}

func track(messages service.MessageBatch) *trackedBatch {
	var b *trackedBatch
	var origins []origin
	if len(messages) == 1 { // One allocation in place of three, since many streams have batches of one.
		single := new(struct {
			trackedBatch
			origin  [1]origin
			pointer [1]*origin
		})
		b, origins = &single.trackedBatch, single.origin[:]
		b.origins = single.pointer[:]
	} else {
		b, origins = &trackedBatch{origins: make([]*origin, len(messages))}, make([]origin, len(messages))
	}
	for i, message := range messages {
		b.origins[i] = &origins[i]
		origins[i] = origin{lineage: lineage{message.Context(), b.origins[i : i+1 : i+1]}, batch: b, message: message}
	}
	return b
}

// copiesOf returns the messages to send for some origins.
func copiesOf(origins []*origin) service.MessageBatch {
	messages, copies := make([]service.Message, len(origins)), make(service.MessageBatch, len(origins))
	for i, o := range origins {
		messages[i] = *o.message.Copy()
		copies[i] = &messages[i]
		enginefix.SetContext(&o.lineage, copies[i])
	}
	return copies
}

// change alters an origin from outside its batch's own attempt.
func (o *origin) change(alter func()) {
	o.batch.mutex.Lock()
	defer o.batch.mutex.Unlock()
	alter()
	o.batch.marked.Store(true)
}

// onUndelivered adds a function to run if the origin's batch ends without delivering it.
func (o *origin) onUndelivered(undo func()) {
	o.batch.mutex.Lock()
	defer o.batch.mutex.Unlock()
	if o.batch.undo == nil {
		o.batch.undo = map[*origin][]func(){}
	}
	o.batch.undo[o] = append(o.batch.undo[o], undo)
}

func (o *origin) is(condition func(*origin) bool) bool {
	o.batch.mutex.Lock()
	defer o.batch.mutex.Unlock()
	return condition(o)
}

func (o *origin) parents() []*origin { return originsOf(o.message) }

// source returns the source that made the origin, or nil if something further down did.
func (o *origin) source() *source {
	if o.batch.replayer == nil {
		return nil
	}
	return o.batch.replayer.source
}

// stream returns the stream whose input gave the origin, or nil if something further down made it.
func (o *origin) stream() *stream {
	if reader := o.batch.reader.Load(); reader != nil {
		return reader
	}
	if source := o.source(); source != nil {
		return source.stream
	}
	return nil
}

// ancestors returns, each once, some origins and all that they lead back to. It does not look above one where stop holds.
func ancestors(origins []*origin, stop func(*origin) bool) (found []*origin) {
	seen := map[*origin]bool{}
	for len(origins) > 0 {
		var above []*origin
		for _, o := range origins {
			if !seen[o] {
				seen[o], found = true, append(found, o)
				if stop == nil || !stop(o) {
					above = append(above, o.parents()...)
				}
			}
		}
		origins = above
	}
	return found
}

// nearest returns the first origins above a message, on each way up, for which a condition holds.
func nearest(message *service.Message, condition func(*origin) bool) []*origin {
	origins := originsOf(message)
	for len(origins) == 1 && !condition(origins[0]) { // The usual case needs no record of what was seen.
		origins = origins[0].parents()
	}
	if len(origins) <= 1 {
		return origins
	}
	return slices.DeleteFunc(ancestors(origins, condition), func(o *origin) bool { return !condition(o) })
}

func isRoot(o *origin) bool { return len(o.parents()) == 0 }

// rootsOf returns the origins of a message in the inputs that read it.
func rootsOf(message *service.Message) []*origin { return nearest(message, isRoot) }

// firstRoot returns a root of an origin, which may be the origin itself.
func firstRoot(o *origin) *origin {
	for parents := o.parents(); len(parents) > 0; parents = o.parents() {
		o = parents[0]
	}
	return o
}

// areShared reports whether two messages have the very same origins. The rows of one merge do, and there may be thousands
// of each, so work on their origins is done once.
func areShared(a, b []*origin) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// oncePerMerge returns a test of a message's origins that keeps its last answer for messages that share them.
func oncePerMerge(test func(*service.Message) bool) func(*service.Message) bool {
	var last []*origin
	var answer bool
	return func(message *service.Message) bool {
		if own := originsOf(message); len(own) == 0 || !areShared(own, last) {
			last, answer = own, test(message)
		}
		return answer
	}
}

// combinedOrigins returns the origins of all of a batch's messages.
func combinedOrigins(batch service.MessageBatch) (origins []*origin) {
	var last []*origin
	for _, message := range batch {
		if own := originsOf(message); !areShared(own, last) {
			origins, last = append(origins, own...), own
		}
	}
	return ancestors(origins, func(*origin) bool { return true })
}

// nearestBatches returns, each once, the batches of the nearest origins of some messages for which a condition holds.
func nearestBatches(messages service.MessageBatch, condition func(*origin) bool) (batches []*trackedBatch) {
	var last []*origin
	for _, message := range messages {
		origins := originsOf(message)
		if areShared(origins, last) {
			continue
		}
		if last = origins; len(origins) != 1 || !condition(origins[0]) {
			origins = nearest(message, condition)
		}
		for _, o := range origins {
			if len(batches) == 0 || batches[len(batches)-1] != o.batch {
				batches = append(batches, o.batch)
			}
		}
	}
	if len(batches) <= 2 {
		return batches
	}
	seen := make(map[*trackedBatch]bool, len(batches))
	return slices.DeleteFunc(batches, func(b *trackedBatch) bool {
		isRepeat := seen[b]
		seen[b] = true
		return isRepeat
	})
}

// sourceBatches returns the batches in which inputs gave some messages. It leaves out what has passed a buffer.
func sourceBatches(messages service.MessageBatch) []*trackedBatch {
	return slices.DeleteFunc(nearestBatches(messages, feedsPipeline), func(b *trackedBatch) bool { return b.replayer.source == nil })
}

// IsMerged reports whether a message was made of several.
func IsMerged(message *service.Message) bool { return len(originsOf(message)) > 1 }
