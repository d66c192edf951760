package link

import (
	"fmt"
	"sync"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// readFailures ends an input that keeps failing before its first message, as `http_client` does with a wrong URL. The engine
// reports those failures only in its log, and would try for ever.
type readFailures struct {
	limit time.Duration // for the first read; 0 is none

	mu      sync.Mutex
	first   time.Time
	started bool
	failure error
	notify  func()
}

func newReadFailures(opts *options) *readFailures {
	if opts.Kind != kindInput {
		return nil
	}
	return &readFailures{limit: seconds(opts.ConnectTimeout), notify: func() {}}
}

// take reports whether a line of the log is a failure that the reader will get in its place.
func (f *readFailures) take(line string) bool {
	if f == nil {
		return false
	}
	cause, isRead := enginefix.ReadFailure(line)
	f.mu.Lock()
	if isRead && f.first.IsZero() {
		f.first = time.Now()
	}
	var failure error
	if isRead && !f.started && f.limit > 0 && time.Since(f.first) >= f.limit {
		failure = fmt.Errorf("the input could not read within %v: %s", f.limit, cause)
	}
	if f.failure == nil {
		f.failure = failure
	}
	notify := f.notify
	f.mu.Unlock()
	if failure != nil {
		notify()
	}
	return failure != nil
}

// watch has notify called after a failure.
func (f *readFailures) watch(notify func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notify = notify
}

// succeeded lifts the limit: an input that has worked rides out an outage.
func (f *readFailures) succeeded() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = true
}

func (f *readFailures) err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}
