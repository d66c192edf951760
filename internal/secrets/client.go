package secrets

import (
	"errors"
	"regexp"
)

// pythonPlace is what rp_connect._runtime.errors adds to an exception's text for the code's author.
var pythonPlace = regexp.MustCompile(` \((script|init|connect|close|[^\s(][^\n:]*\.\w+) line \d+(: .*)?\)(; hint: .*)?`)

// ForClient returns an error as a server's client may see it: without secrets, and without the code that raised it.
func ForClient(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(Hide(pythonPlace.ReplaceAllString(err.Error(), "")))
}

// HideError returns an error that wraps another and has no secrets in its text, or nil if that one has none.
func HideError(err error) error {
	text := err.Error()
	if hidden := Hide(text); hidden != text {
		return &hiddenError{hidden, err}
	}
	return nil
}

type hiddenError struct {
	text  string
	cause error
}

func (e *hiddenError) Error() string { return e.text }
func (e *hiddenError) Unwrap() error { return e.cause }
