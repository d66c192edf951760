package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
)

// fileFault matches a file that cannot be read, under any input, and a line that `batched_lines` left out.
var fileFault = regexp.MustCompile(
	`^(open|read) .*: (no such file or directory|is a directory|permission denied)$|^Line \d+ of .* was left out`)

// readFailures finds in the log the failures to read that must end an input, since the engine reports them nowhere
// else. It would try a missing file for ever, and pass over the rest of a damaged one.
type readFailures struct {
	limit      time.Duration // for the first read; 0 is none
	readsFiles bool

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
	var config struct{ File, CSV, Stdin json.RawMessage }
	_ = json.Unmarshal(opts.Config, &config) // The lint reports a bad config.
	return &readFailures{
		limit:      seconds(opts.ConnectTimeout),
		readsFiles: config.File != nil || config.CSV != nil || config.Stdin != nil,
		notify:     func() {},
	}
}

// take reports whether a line of the log is a failure that the reader will get in its place.
func (f *readFailures) take(line string) bool {
	if f == nil {
		return false
	}
	cause, isRead := strings.CutPrefix(line, "Failed to read message: ")
	f.mu.Lock()
	if isRead && f.first.IsZero() {
		f.first = time.Now()
	}
	var failure error
	switch {
	case isRead && f.readsFiles, (isRead || strings.HasPrefix(line, "Line ")) && fileFault.MatchString(cause):
		failure = errors.New("the input could not read: " + cause)
	case isRead && !f.started && f.limit > 0 && time.Since(f.first) >= f.limit:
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
