package worker

import (
	"errors"

	"github.com/rp-connect-python/rp-connect-python/internal/frame"
)

// Rejection is the outcome of a message that an output did not write. The Python half is rp_connect._runtime.rejections.
type Rejection struct {
	Kind RejectionKind
	Text string
}

func (r *Rejection) Error() string { return r.Text }

// RejectionKind says why a message was not written.
type RejectionKind string

const (
	// Raised is for each message of a call that raised an exception of no other kind.
	Raised RejectionKind = "raised"
	// Refused is for a message whose `error` the code set.
	Refused RejectionKind = "refused"
	// Aborted is for each message of a call that ran past `timeout`, or whose process died.
	Aborted RejectionKind = "aborted"
	// Disconnected is for a connection error, a failed `connect`, or a worker that could not be replaced.
	Disconnected RejectionKind = "disconnected"
	// BrokenStdout is for a call that printed after the reader of standard output had gone.
	BrokenStdout RejectionKind = "broken_stdout"
	// notTried is for a message that came to a worker that was waiting for `connect`. Pool.Run never returns it.
	notTried RejectionKind = "not_tried"
)

// rejectionFrom reads Python's (kind, text).
func rejectionFrom(tuple frame.Tuple) *Rejection {
	return &Rejection{RejectionKind(frame.Item[string](tuple, 0)), frame.Item[string](tuple, 1)}
}

// readRejections makes a *Rejection of each that is among an output's outcomes.
func readRejections(outcomes []any) {
	for i, outcome := range outcomes {
		if tuple, ok := outcome.(frame.Tuple); ok {
			outcomes[i] = rejectionFrom(tuple)
		}
	}
}

// failure returns the outcome of a message for which Python gave none: because of err, or else in a reply that is amiss.
func (p *Pool) failure(err error) any {
	if err == nil {
		err = errors.New("bad frame from Python: it does not match the batch")
	}
	if !p.isOutput {
		return err.Error()
	}
	kind := Aborted
	// If the message ended one process and the next would not start, it is still to blame for the first.
	if _, died := errors.AsType[*deathError](err); !died {
		if rejection, ok := errors.AsType[*Rejection](err); ok {
			kind = rejection.Kind
		}
	}
	return &Rejection{kind, err.Error()}
}
