package delivery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/lifecycle"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

const (
	metricDropped     = "on_error_dropped"
	metricDeadLetters = "on_error_dead_letters"

	otherSettings = `To go on instead, set one of:
  on_error: {dead_letter: {file: {path: failed.jsonl}}}  # Sets failed messages aside, in any output.
  on_error: {action: drop}                               # Logs them, and drops them.
  on_error: {action: pass}                               # Writes them as they are.`
	// A client is not told the error, which may quote the script.
	failureResponse = "The message could not be processed.\n"
)

// failure is a message to which `on_error` applies.
type failure struct {
	message *service.Message
	cause   error
	// component is the name of the processor that flagged it, or of the output that rejected it.
	component string
}

// describe names the error, and the place in the input of the messages that the failed one was made of.
func (f failure) describe(roots []*origin) string {
	place := "a message"
	if len(roots) > 0 && roots[0].source() != nil {
		place = roots[0].source().placeOf(roots[0])
	}
	if len(roots) > 1 {
		place += fmt.Sprintf(" (merged with %d more)", len(roots)-1)
	}
	return fmt.Sprintf("%s: failed in %s: %v", place, cmp.Or(f.component, "the stream"), f.cause)
}

// deadLetterKey is in the context of a dead letter.
type deadLetterKey struct{}

// fail applies the policy to some messages. It calls ack once they need nothing more: with nil, unless the dead-letter
// output was abandoned.
func (p *policy) fail(ctx context.Context, failures []failure, ack func(error)) {
	var letters service.MessageBatch
	for _, f := range failures {
		roots := rootsOf(f.message)
		switch {
		case f.message.Context().Value(deadLetterKey{}) != nil:
			p.stop(f, roots, "The stream stopped at that message, because its dead letter failed too.")
		case markSuspects(f.message):
		case p.action == actionDrop:
			p.drop(f, roots)
		case p.action == actionStop || len(roots) == 0:
			p.stop(f, roots, adviceFor(roots))
		default:
			letters = append(letters, p.lettersFor(f, roots)...)
		}
	}
	if len(letters) == 0 {
		ack(nil)
		return
	}
	p.deadLetters.Write(ctx, enginefix.Transaction{Messages: letters, Ack: func(err error) {
		if err == nil {
			p.deadLettered.Add(int64(len(letters)))
		} else {
			for _, root := range combinedOrigins(letters) {
				root.change(func() { root.failed = false })
			}
			for _, f := range failures {
				reject(f.message, rejection{cause: err, blame: unfinished})
			}
		}
		ack(err)
	}})
}

func adviceFor(roots []*origin) string {
	if slices.ContainsFunc(roots, func(root *origin) bool { return root.batch.finished.Load() }) {
		return "The stream stopped at that message. It was not written, but the `buffer` had already acknowledged it. " + otherSettings
	}
	return "The stream stopped at that message, which was neither written nor acknowledged. " + otherSettings
}

// markFailed reports whether this is the first time that a root fails. Its copies may reach several outputs.
func markFailed(root *origin) (isFirst bool) {
	root.change(func() { isFirst, root.failed = !root.failed, true })
	return isFirst
}

func countFailure(root *origin, metric string) {
	if source := root.source(); source != nil {
		source.resources.Metrics().NewCounter(metric).Incr(1)
	}
}

func (p *policy) drop(f failure, roots []*origin) {
	if len(roots) == 1 && !markFailed(roots[0]) {
		return
	}
	if len(roots) > 0 {
		countFailure(roots[0], metricDropped)
	}
	p.logFor(roots).Warn("Dropped " + f.describe(roots))
}

func (p *policy) logFor(roots []*origin) *service.Logger {
	if len(roots) > 0 && roots[0].source() != nil {
		return roots[0].source().resources.Logger()
	}
	return p.log
}

func (p *policy) lettersFor(f failure, roots []*origin) (letters service.MessageBatch) {
	for _, root := range roots {
		if !markFailed(root) {
			continue
		}
		countFailure(root, metricDeadLetters)
		letter := root.message.Copy().WithContext(context.WithValue(&root.lineage, deadLetterKey{}, true))
		letter.SetError(nil)
		letter.MetaSetMut("error", secrets.Hide(f.cause.Error()))
		letter.MetaSetMut("error_source", f.component)
		letters = append(letters, letter)
	}
	return letters
}

func feedsPipeline(o *origin) bool { return o.batch.replayer != nil && o.batch.replayer.feedsPipeline }

// markSuspects has the origins of a failed message that was made of several sent again in halves, until the one at fault
// stands alone. It reports false if they cannot be, and then they all fail.
func markSuspects(message *service.Message) bool {
	origins := nearest(message, feedsPipeline)
	cannot := func(o *origin) bool { return !o.batch.replayer.rules.Replay || o.batch.replayer.keepsWhole }
	if len(origins) < 2 || slices.ContainsFunc(origins, cannot) {
		return false
	}
	for _, o := range origins {
		o.change(func() { o.suspect = true })
	}
	return true
}

// stop keeps a failed message from being acknowledged, and stops the streams that it came through. A server only fails
// that one message.
func (p *policy) stop(f failure, roots []*origin, advice string) {
	text, log := f.describe(roots), p.logFor(roots)
	if len(roots) == 0 { // Nothing says what may still be acknowledged.
		log.Error(text)
		lifecycle.Fail(text)
		return
	}
	isNew, stopsStream := false, false
	for _, root := range roots {
		isNew = markFailed(root) || isNew
		if source := root.source(); source.serves {
			source.refuse(root)
			continue
		}
		root.source().noteFailure(root)
		for _, o := range ancestorsWithSources(f.message, root) {
			withhold(o.origins)
			stopsStream = o.source().stopFor(o) || stopsStream
		}
	}
	if stopsStream {
		lifecycle.Fail(text + "\n" + advice)
	}
	if isNew || stopsStream {
		log.Error(text)
	}
}

// ancestorsWithSources returns a message's root, and its origins in any streams that it has entered since by `inproc`.
func ancestorsWithSources(message *service.Message, root *origin) []*origin {
	if IsMerged(message) {
		return root.origins
	}
	return slices.DeleteFunc(ancestors(originsOf(message), nil), func(o *origin) bool { return o.source() == nil })
}

// stopFor stops the stream that read a failed message, and reports whether it was still running.
func (s *source) stopFor(failed *origin) bool {
	if s.stream.shared != nil {
		return s.stream.fail()
	}
	s.drain(lifecycle.DrainTime()) // A resource cannot go on either, with a message that is never acknowledged.
	reader := failed.batch.reader.Load()
	return reader == nil || reader.fail()
}

// refuse fails a message of a server. If its sender cannot be told, the message is lost, and the exit code says so.
func (s *source) refuse(root *origin) {
	switch {
	case !s.answers || root.batch.finished.Load():
		lifecycle.Fail(s.place.String() + ": messages failed and were not written, and their senders could not be told")
	case s.setsStatus:
		enginefix.AnswerWithFailure(root.message, failureResponse)
	default:
		withhold(root.origins)
	}
}
