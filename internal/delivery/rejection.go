package delivery

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// blame says how far a rejection is a message's own fault, from least to most.
type blame int

const (
	// transient is an outage, or the like.
	transient blame = iota
	// shared is the rejection of a write of several messages.
	shared
	// alone is the rejection of just this message.
	alone
	// unfinished is no verdict: the output was abandoned, or gave up. It comes last because it overrides the others.
	unfinished
)

// rejection is the record of why a message was not delivered.
type rejection struct {
	cause  error
	output string // The name of the component that rejected it.
	blame  blame
	// merged is true if the rejected message had other origins too.
	merged bool
	// forFlag is true if the message was flagged, and was rejected by something that had looked at the flag.
	forFlag bool
}

// isInterruption reports whether a message was only cut off on its way, and no output refused it.
func isInterruption(cause error) bool {
	return errors.Is(cause, context.Canceled) || errors.Is(cause, errUndelivered)
}

// outweighs is for an origin of which several copies are rejected.
func (r *rejection) outweighs(other *rejection) bool {
	return other == nil || r.blame > other.blame || r.blame == other.blame && other.merged && !r.merged
}

// reject records a rejection on the origins of a message.
func reject(message *service.Message, r rejection) {
	origins := originsOf(message)
	r.merged = r.merged || len(origins) > 1
	if isInterruption(r.cause) {
		r.blame = unfinished
	}
	for _, o := range origins {
		o.change(func() {
			if r.outweighs(o.rejection) {
				o.rejection = &r
			}
		})
	}
}

// rejectEach records the same rejection for several messages.
func rejectEach(messages service.MessageBatch, r rejection) {
	var last []*origin
	for _, message := range messages {
		if own := originsOf(message); !areShared(own, last) {
			reject(message, r)
			last = own
		}
	}
}

// Reject records that a message was rejected alone, or for a Transient cause. The batch that it came in must then be
// acknowledged with an error.
func Reject(message *service.Message, cause error) {
	blame := alone
	if _, isMarked := errors.AsType[transientError](cause); isMarked {
		blame = transient
	}
	reject(message, rejection{cause: cause, blame: blame})
}

// recordRejection records an output's error on the messages that it is about: those that it names, or else all.
func recordRejection(written service.MessageBatch, err error, output string) {
	failures, named := enginefix.FailuresByIndex(written, err)
	if !named && !slices.ContainsFunc(written, isFlagged) {
		rejectEach(written, rejection{cause: err, output: output, blame: blameFor(err, len(written) == 1)})
		return
	}
	for i, message := range written {
		cause := err
		if named {
			cause = failures[i]
		}
		if cause != nil {
			blame := blameFor(cause, named || len(written) == 1)
			reject(message, rejection{cause: cause, output: output, blame: blame, forFlag: isFlagged(message)})
		}
	}
}

func blameFor(err error, isAlone bool) blame {
	_, isShared := errors.AsType[sharedError](err)
	_, isFatal := errors.AsType[fatalError](err)
	switch {
	case isFatal || isInterruption(err):
		return unfinished
	case isTransient(err):
		return transient
	case isShared || !isAlone:
		return shared
	default:
		return alone
	}
}

var (
	connectionErrors = []error{
		service.ErrNotConnected, context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.EPIPE,
	}
	outageStatuses = []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable,
		http.StatusGatewayTimeout,
	}
)

// isTransient knows our own outputs' errors by their type, and those of the engine's outputs by their causes.
func isTransient(err error) bool {
	_, isMarked := errors.AsType[transientError](err)
	_, isNetwork := errors.AsType[*net.OpError](err)
	timeout, canTimeOut := errors.AsType[net.Error](err)
	return isMarked || isNetwork || canTimeOut && timeout.Timeout() ||
		slices.ContainsFunc(connectionErrors, func(known error) bool { return errors.Is(err, known) }) ||
		slices.Contains(outageStatuses, enginefix.HTTPStatus(err))
}

// trace returns the origins that an attempt did not deliver, each with its rejection. It is the one place that decides so.
//
// An error with no record on any of the origins came from somewhere that keeps none, and is about them all.
func (b *trackedBatch) trace(sent []*origin, err error) (rejected []*origin) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	var whole *rejection
	if err != nil && !slices.ContainsFunc(sent, func(o *origin) bool { return o.rejection != nil }) {
		whole = &rejection{cause: err, blame: blameFor(err, len(sent) == 1)}
	}
	for _, o := range sent {
		if whole != nil || err == nil {
			o.rejection = whole
		}
		if o.rejection != nil {
			rejected = append(rejected, o)
		}
	}
	return rejected
}

// Track returns copies of some messages to write, and a function that says from the write's outcome which of them failed.
func Track(messages service.MessageBatch) (service.MessageBatch, func(error) map[int]error) {
	b := track(messages)
	for i, o := range b.origins {
		o.number = int64(i)
	}
	return copiesOf(b.origins), func(err error) map[int]error {
		if err == nil {
			return nil
		}
		failures := map[int]error{}
		for _, o := range b.trace(b.origins, err) {
			failures[int(o.number)] = o.rejection.cause
		}
		return failures
	}
}
