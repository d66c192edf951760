package secrets

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// The YAML parser quotes this much of a value, and then "...". Other libraries quote more.
	abridgedLength = 7
	// Python's int() and others cut a long value short with no sign, so this much of one counts as the whole.
	cutLength = 64
)

var namedEscapes = map[rune]string{
	0: "0", '\a': "a", '\b': "b", '\t': "t", '\n': "n", '\v': "v", '\f': "f", '\r': "r", 0x1b: "e", 0x85: "N", 0xa0: "_",
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// anchorOf returns the longest run of characters that no format escapes, from the part of a value that is always printed.
func anchorOf(value string) (anchor string) {
	head := []rune(value)
	for run := range strings.FieldsFuncSeq(string(head[:min(len(head), abridgedLength)]), func(r rune) bool { return !isAlphanumeric(r) }) {
		if len(run) > len(anchor) {
			anchor = run
		}
	}
	return anchor
}

// patternOf returns a regular expression, for Go and Python alike, that finds a value however it is printed. Its two groups
// are the text around the value.
func patternOf(value string, anywhere bool) string {
	characters := make([]string, 0, len(value))
	for _, r := range value {
		characters = append(characters, spellingsOf(r))
	}
	pattern := strings.Join(characters, "")
	if len(characters) > 2*cutLength {
		pattern += "|" + strings.Join(characters[:cutLength], "") + `[^\s'"]*`
	}
	if len(characters) > abridgedLength {
		pattern += "|" + strings.Join(characters[:abridgedLength], "") + `[^\s'"]{0,64}\.\.\.[\w+/=-]*`
	}
	before, after := "()", "()"
	if !anywhere && isAlphanumeric(rune(value[0])) {
		before = `(\b|_|\\[nrt]|%[0-9A-F]{2})`
	}
	if !anywhere && isAlphanumeric(rune(value[len(value)-1])) {
		after = `(\b|_)`
	}
	return before + "(?:" + pattern + ")" + after
}

// spellingsOf matches a character as it is, or escaped for a URL, or escaped any number of times as Python, Go, JSON and YAML
// escape it.
func spellingsOf(r rune) string {
	if isAlphanumeric(r) {
		return string(r)
	}
	var percent, bytes strings.Builder
	for _, b := range []byte(string(r)) {
		fmt.Fprintf(&percent, `%%(?:25)?%02x`, b)
		fmt.Fprintf(&bytes, `\\+x%02x`, b)
	}
	escapes := []string{percent.String(), bytes.String(), fmt.Sprintf(`\\+(?:x|u0*)%02x`, r)}
	if high, low := utf16.EncodeRune(r); high != utf8.RuneError {
		escapes = append(escapes, fmt.Sprintf(`\\+u%04x\\+u%04x`, high, low))
	}
	spellings := []string{"(?i:" + strings.Join(escapes, "|") + ")"}
	if letter, found := namedEscapes[r]; found {
		spellings = append(spellings, `\\+`+letter)
	}
	switch r {
	case '\\':
		spellings = append(spellings, `\\{8}|\\{4}|\\{1,2}`) // An open-ended run would make Python backtrack without end.
	case '\'':
		spellings = append(spellings, `''|\\*'`)
	case '"', '/':
		spellings = append(spellings, `\\*`+string(r))
	case ' ':
		spellings = append(spellings, `[ +]`)
	default:
		spellings = append(spellings, regexp.QuoteMeta(string(r)))
	}
	return "(?:" + strings.Join(spellings, "|") + ")"
}
