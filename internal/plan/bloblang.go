package plan

import (
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
)

// A mapping uses a function or a method if it parses with it, and not without it. Unlike a search of its text, that sees
// into the files that it imports, and is not misled by strings and comments.
var (
	everything       = sync.OnceValue(func() *bloblang.Environment { return bloblang.GlobalEnvironment().Deactivated() })
	withoutBatchRead = sync.OnceValue(func() *bloblang.Environment { return everything().WithoutMethods("from", "from_all") })
	withoutFlag      = sync.OnceValue(func() *bloblang.Environment {
		return everything().WithoutFunctions("error", "errored", "error_source_name", "error_source_label", "error_source_path")
	})
)

// ReadsFlag reports whether a mapping, or a string with interpolations, looks at a message's error flag.
func ReadsFlag(text string) bool { return needsMoreThan(withoutFlag, text, "error") }

// readsBatch reports whether a mapping, or a string with interpolations, reads other messages of its batch.
func readsBatch(text string) bool { return needsMoreThan(withoutBatchRead, text, "from") }

// needsMoreThan parses only a text that holds word or could import a file, since most hold neither.
func needsMoreThan(reduced func() *bloblang.Environment, text, word string) bool {
	if !strings.Contains(text, word) && !strings.Contains(text, "import") && !strings.Contains(text, "from") {
		return false
	}
	for _, mapping := range mappingsIn(text) {
		if _, err := reduced().Parse(mapping); err != nil {
			if _, err := everything().Parse(mapping); err == nil {
				return true
			}
		}
	}
	return false
}

// mappingsIn returns a text, and each part of it that could be an interpolation. Any closing brace may be the one that
// ends `${!`.
func mappingsIn(text string) []string {
	mappings := []string{text}
	for _, rest := range strings.Split(text, "${!")[1:] {
		for end := range len(rest) {
			if rest[end] == '}' {
				mappings = append(mappings, rest[:end])
			}
		}
	}
	return mappings
}
