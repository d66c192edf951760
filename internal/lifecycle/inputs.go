package lifecycle

import (
	"regexp"
	"slices"
	"strings"
)

const lastingStep = `\.broker\.inputs\.\d+|\.batched\.child`

var (
	lastingPath   = regexp.MustCompile(`^input(` + lastingStep + `)*$`)
	listedPath    = regexp.MustCompile(`^input(` + lastingStep + `|\.sequence)*$`)
	drainablePath = regexp.MustCompile(`^input(` + lastingStep + `|\.dynamic\.inputs\.[^.]+)*$`)
)

// LastsAsLongAsStream reports whether the input at a path does. Others come and go inside a parent like `sequence`.
func LastsAsLongAsStream(path []string) bool { return lastingPath.MatchString(strings.Join(path, ".")) }

// isListed reports whether a running stream's connection statuses include the input at a path.
func isListed(path []string) bool { return listedPath.MatchString(strings.Join(path, ".")) }

// IsReloadable reports whether only a reload closes the input at a path early, so that another may take its place.
// Nothing is reloaded in a program that builds streams of its own.
func IsReloadable(path []string) bool {
	return start.done != nil && !slices.Contains(path, "read_until")
}

// IsReadWhileClosing reports whether the input at a path can still send when a reload closes it. `sequence` has stopped
// reading by then, and a resource may have no reader.
func IsReadWhileClosing(path []string) bool {
	return IsReloadable(path) && drainablePath.MatchString(strings.Join(path, "."))
}
