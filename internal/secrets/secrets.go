// Package secrets knows which values of the configs must not be shown, and hides them in whatever the process says about
// itself: logs, errors and printed configs. Messages never pass through it. docs/running.md states the rule.
package secrets

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Marker stands for a secret that came from no variable. The engine's `echo` writes the same.
const Marker = "!!!SECRET_SCRUBBED!!!"

const (
	// A secret under this length is hidden only where it stands alone, and any other value not at all.
	shortLength = 4
	// A substituted value of this length is hidden whatever it is for.
	longLength = 8
	// A longer value is hidden in parts, since a regular expression's size is limited.
	maxLength = 4096
)

var (
	// ordinary is a short value that is like a setting: a few characters, a word, or a number no longer than a port.
	ordinary = regexp.MustCompile(`^(.{1,3}|\pL+|[\d.]{1,5})$`)
	// word is a value that other text may well hold by chance.
	word = regexp.MustCompile(`^[a-z]{1,10}$`)
)

// secret is one value to hide.
type secret struct {
	value, shown string
	anywhere     bool   // If false, it is hidden only where it is not part of a longer word.
	anchor       string // Every spelling has this in it, so most text is passed over without a regular expression.
	source       func() string
	pattern      func() *regexp.Regexp
}

var known = struct {
	sync.RWMutex
	byValue map[string]*secret
	sorted  []*secret // The longest is first, since it may contain others.
	public  map[string]bool
}{byValue: map[string]*secret{}, public: map[string]bool{}}

// noteLogin has a password that is its user's name, as `guest` and `postgres` are by default, hidden only in its own field
// or URL. Hiding the name would garble ordinary text, and show what the password is.
func noteLogin(user, password string) {
	if user == password && word.MatchString(password) {
		known.Lock()
		defer known.Unlock()
		known.public[password] = true
		known.sorted = slices.DeleteFunc(known.sorted, func(s *secret) bool { return s.value == password })
	}
}

// AddVariable records the value that was substituted for ${name}.
func AddVariable(name, value string) { addVariable(name, value, false) }

func addVariable(name, value string, isSecret bool) {
	add(value, "${"+name+"}", isSecret || isSecretVariable(name))
	addURLs(value)
	if strings.HasPrefix(value, "{") {
		AddConfig([]byte(value))
	}
}

// add records a value, and the parts of it that a program may print alone.
func add(value, shown string, isSecret bool) {
	addWhole(value, shown, isSecret)
	parts := strings.Split(strings.ReplaceAll(value, `\n`, "\n"), "\n")
	var structure any
	if isSecret && json.Unmarshal([]byte(value), &structure) == nil {
		parts = append(parts, linesIn(structure)...)
	}
	for _, part := range parts {
		if part = strings.TrimSpace(part); len(part) >= shortLength {
			addWhole(part, shown, isSecret)
		}
	}
}

func linesIn(structure any) (lines []string) {
	switch typed := structure.(type) {
	case string:
		return strings.Split(typed, "\n")
	case []any:
		for _, item := range typed {
			lines = append(lines, linesIn(item)...)
		}
	case map[string]any:
		for _, item := range typed {
			lines = append(lines, linesIn(item)...)
		}
	}
	return lines
}

func addWhole(value, shown string, isSecret bool) {
	if characters := []rune(value); len(characters) > maxLength {
		addWhole(string(characters[:len(characters)/2]), shown, isSecret)
		addWhole(string(characters[len(characters)/2:]), shown, isSecret)
		return
	}
	value = strings.TrimSpace(value)
	anywhere := len(value) >= longLength || isSecret && len(value) >= shortLength && !word.MatchString(value)
	if value == "" || value == "true" || value == "false" || !anywhere && !isSecret && ordinary.MatchString(value) {
		return
	}
	known.Lock()
	defer known.Unlock()
	if known.public[value] {
		return
	}
	if earlier, found := known.byValue[value]; found {
		if anywhere = anywhere || earlier.anywhere; earlier.shown != Marker {
			shown = earlier.shown
		}
		if anywhere == earlier.anywhere && shown == earlier.shown {
			return
		}
		known.sorted = slices.DeleteFunc(known.sorted, func(s *secret) bool { return s == earlier })
	}
	s := &secret{value: value, shown: shown, anywhere: anywhere, anchor: anchorOf(value)}
	s.source = sync.OnceValue(func() string { return patternOf(value, anywhere) })
	s.pattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(s.source()) })
	place, _ := slices.BinarySearchFunc(known.sorted, s, func(a, b *secret) int { return len(b.value) - len(a.value) })
	known.byValue[value], known.sorted = s, slices.Insert(known.sorted, place, s)
}

// Hide returns text with ${NAME} or Marker in place of each secret, and of the password in any URL.
func Hide(text string) string { return hide(text, func(*secret) bool { return true }) }

func hide(text string, applies func(*secret) bool) string {
	known.RLock()
	defer known.RUnlock()
	for _, s := range known.sorted {
		if applies(s) && s.isIn(text) {
			text = s.pattern().ReplaceAllString(text, "${1}"+strings.ReplaceAll(s.shown, "$", "$$")+"${2}")
		}
	}
	if strings.Contains(text, "://") {
		text = printedPassword.ReplaceAllString(text, "${1}"+Marker+"@")
	}
	return text
}

func (s *secret) isIn(text string) bool {
	return strings.Contains(text, s.anchor) && s.pattern().MatchString(text)
}

// Patterns returns what a Python worker needs to hide secrets itself, as it must before it cuts a text short or writes to
// standard error: [anchor, regular expression, replacement] for each variable, and for each other secret in its config.
func Patterns(config string) []any {
	known.RLock()
	defer known.RUnlock()
	patterns := []any{}
	for _, s := range known.sorted {
		if s.shown != Marker || s.isIn(config) {
			patterns = append(patterns, []any{s.anchor, s.source(), `\1` + s.shown + `\2`})
		}
	}
	return append(patterns, []any{"://", printedPassword.String(), `\1` + Marker + "@"})
}
