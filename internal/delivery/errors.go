package delivery

// The errors in this file tell delivery what kind of failure a component met. Each keeps the text of its cause.

type (
	transientError struct{ error }
	sharedError    struct{ error }
	fatalError     struct{ error }
)

func (e transientError) Unwrap() error { return e.error }
func (e sharedError) Unwrap() error    { return e.error }
func (e fatalError) Unwrap() error     { return e.error }

// Transient marks a rejection that is not the message's fault, such as a lost connection. It never counts towards
// `max_attempts`.
func Transient(err error) error { return transientError{err} }

// Shared marks the rejection of a message that failed together with others, so that any of them may be the cause. It
// does not count towards `max_attempts`, and the messages are replayed in smaller groups.
func Shared(err error) error { return sharedError{err} }

// Fatal marks an error that no retry can cure, and that makes `run` exit with 1. From an input's Connect or ReadBatch, it
// ends the stream once the earlier messages are delivered. From an output's WriteBatch, it ends the stream at once.
func Fatal(err error) error { return fatalError{err} }
