// Package launch is what the engine does not tell a component about how the process began: where the config lies, and
// which environment variables were put into it. Components work without a main that feeds it.
package launch

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

var state = struct {
	sync.Mutex
	paths    []string
	values   map[string]string // Empty for a variable that is not set.
	starting bool
}{values: map[string]string{}}

// Begin records the config files and folders on the command line, and whether their streams are about to start.
func Begin(paths []string, starting bool) {
	state.Lock()
	defer state.Unlock()
	state.starting = starting
	for _, pattern := range paths {
		matches, _ := filepath.Glob(strings.TrimSuffix(pattern, "..."))
		for _, match := range matches {
			if path, err := filepath.Abs(match); err == nil {
				state.paths = append(state.paths, path)
			}
		}
	}
}

// Started records that the first streams are running.
func Started() {
	inspected.Lock()
	inspected.reloads = true
	inspected.Unlock()
	state.Lock()
	defer state.Unlock()
	state.starting = false
}

// WillCompileAtOnce reports whether the config being linted is about to be started, which finds the same faults
// sooner. An unset variable may stop it before that, with a message that lacks the cure.
func WillCompileAtOnce() bool {
	state.Lock()
	defer state.Unlock()
	for _, value := range state.values {
		if value == "" {
			return false
		}
	}
	return state.starting
}

// Folders returns where users' files are looked for: beside the configs, and then in the working directory.
func Folders() []any {
	state.Lock()
	defer state.Unlock()
	var folders []any
	working, _ := os.Getwd()
	for _, path := range append(slices.Clone(state.paths), working) {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			path = filepath.Dir(path)
		}
		if !slices.Contains(folders, any(path)) {
			folders = append(folders, path)
		}
	}
	return folders
}

// LookupVariable is os.LookupEnv for the engine's ${NAME} substitution. It notes what was asked for.
func LookupVariable(_ context.Context, name string) (string, bool) {
	value, found := os.LookupEnv(name)
	if isRefusedOnReload(name) {
		return unreadable, true
	}
	secrets.AddVariable(name, value) // Inspect cannot see a named pipe.
	state.Lock()
	defer state.Unlock()
	state.values[name] = value
	return value, found
}

// UnsetVariables returns the names that had no value, each with the defaults that the config files give it.
func UnsetVariables() map[string]any {
	state.Lock()
	defer state.Unlock()
	unset := map[string]any{}
	for name, value := range state.values {
		if value == "" {
			unset[name] = defaultsOf(name)
		}
	}
	return unset
}

// defaultsOf lets ${port:8080} in one place and a variable called port in another pass the check for f-strings.
func defaultsOf(name string) []any {
	use := regexp.MustCompile(`\$\{` + regexp.QuoteMeta(name) + `(?::([^}]*))?\}`)
	defaults := []any{}
	for _, path := range state.paths {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return []any{} // Some configs cannot be seen, so any default is possible.
		}
		text, _ := os.ReadFile(path)
		for _, found := range use.FindAllSubmatch(text, -1) {
			defaults = append(defaults, string(found[1]))
		}
	}
	return defaults
}
