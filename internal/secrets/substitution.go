package secrets

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// A placeholder stands for a variable's value while the config is parsed as its author wrote it.
const placeholderFormat = "RpVariable%dEnd"

var (
	// variable is ${NAME}, with an optional :default and |function.
	variable    = regexp.MustCompile(`\$\{([\w.]+)(?::((?:\$\{[^}]+\}|[^}])*?))?(?:\|([0-9A-Za-z]+))?\}`)
	placeholder = regexp.MustCompile(`RpVariable(\d+)End`)
	// assignment is a value that code or a connection string gives a name, as in `password="${DB}"`.
	assignment = regexp.MustCompile(`([\w-]+)[\\"'\]]* ?[=:] ?[\\"']*(RpVariable\d+End)`)
	// meantAsTyped is how settings spell the numbers, booleans and dates that YAML would write in another way.
	meantAsTyped = regexp.MustCompile(`(?i)^(-?(0|[1-9]\d*)?\.\d+(e[-+]?\d+)?|-?[1-9]\d*e[-+]\d+|true|false|\d{4}-\d\d-\d\d.*)$`)
	// meantAsEscaped is how a delimiter, or a PEM file on one line, is given for a field in double quotes.
	meantAsEscaped = regexp.MustCompile(`^((\\[tnr])+|-----BEGIN [\w ]+-----(\\[nr]|[\w +/=:,-])+)$`)
)

type use struct{ name, value string }

// template is a config whose variables are yet to be substituted.
type template struct {
	text string // With placeholders.
	uses []use
}

// AddTemplate records the secrets of a config in which the engine is about to substitute the environment's variables. It
// fails as CheckTemplate does.
func AddTemplate(text []byte, getenv func(string) string) error {
	t := newTemplate(text, getenv)
	for _, u := range t.uses {
		AddVariable(u.name, u.value)
	}
	for _, found := range assignment.FindAllStringSubmatch(t.text, -1) {
		if u := t.useOf(found[2]); isSecretKey(found[1]) {
			addVariable(u.name, u.value, true)
		}
	}
	if err := t.check(); err != nil {
		return err
	}
	AddConfig([]byte(t.fill(t.text, escapeNewlines)))
	return nil
}

// CheckTemplate fails if a variable's value would not arrive whole. The engine substitutes before it parses, so YAML would
// take `abc #def` for `abc` and a comment, and 0123456 for an octal number.
func CheckTemplate(text []byte, getenv func(string) string) error {
	return newTemplate(text, getenv).check()
}

func newTemplate(text []byte, getenv func(string) string) *template {
	t := new(template)
	t.text = variable.ReplaceAllStringFunc(string(text), func(written string) string {
		found := variable.FindStringSubmatch(written)
		set := getenv(found[1])
		value := cmp.Or(set, found[2])
		if found[3] == "base64decode" {
			decoded, _ := base64.StdEncoding.DecodeString(value) // The engine reports a bad one.
			value = string(decoded)
		}
		if set == "" { // A default is part of the YAML, and means what it says there.
			return escapeNewlines(value)
		}
		t.uses = append(t.uses, use{found[1], value})
		return fmt.Sprintf(placeholderFormat, len(t.uses)-1)
	})
	return t
}

// escapeNewlines is what the engine does to each value.
func escapeNewlines(value string) string { return strings.ReplaceAll(value, "\n", `\n`) }

func unchanged(value string) string { return value }

func (t *template) useOf(found string) use {
	if index, _ := strconv.Atoi(placeholder.FindStringSubmatch(found)[1]); index < len(t.uses) {
		return t.uses[index]
	}
	return use{value: found}
}

func (t *template) fill(text string, escape func(string) string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string { return escape(t.useOf(found).value) })
}

// site is a scalar that has variables in it.
type site struct {
	field
	node *yaml.Node
}

func (t *template) check() error {
	var written yaml.Node
	if len(t.uses) == 0 || yaml.Unmarshal([]byte(t.text), &written) != nil {
		return nil //nolint:nilerr // The engine reports bad YAML, unless the variables complete it.
	}
	var sites []site
	eachValue(&written, field{}, func(node *yaml.Node, at field) {
		if s := (site{at, node}); placeholder.MatchString(node.Value) && !t.isStructure(s) {
			sites = append(sites, s)
		}
	})
	if t.arriveWhole(&written, sites) {
		return nil
	}
	var faults []error
	for _, s := range sites {
		if !t.arriveWhole(&written, []site{s}) {
			faults = append(faults, t.fault(s))
		}
	}
	return errors.Join(faults...)
}

// isStructure reports whether a value is meant as YAML: `${BROKERS}` for a list or an object, or `[${BROKERS}]` for items.
func (t *template) isStructure(s site) bool {
	if s.node.Style != 0 || t.isSecret(s) {
		return false
	}
	text := t.fill(s.node.Value, escapeNewlines)
	if s.inList && strings.ContainsAny(text, `,"`) {
		text = "[" + text + "]"
	}
	var parsed yaml.Node
	return yaml.Unmarshal([]byte(text), &parsed) == nil && len(parsed.Content) == 1 && parsed.Content[0].Style == yaml.FlowStyle
}

func (t *template) isSecret(s site) bool {
	return s.holdsSecret(t.fill(s.node.Value, unchanged)) || slices.ContainsFunc(placeholder.FindAllString(s.node.Value, -1),
		func(found string) bool { return isSecretVariable(t.useOf(found).name) })
}

// arriveWhole substitutes the variables of some sites as the engine does, and reports whether nothing else changes.
func (t *template) arriveWhole(written *yaml.Node, sites []site) bool {
	byNode, chosen := map[*yaml.Node]site{}, map[string]bool{}
	for _, s := range sites {
		if earlier, found := byNode[s.node]; !found || !earlier.isSecret { // An alias puts a value in several fields.
			byNode[s.node] = s
		}
		for _, found := range placeholder.FindAllString(s.node.Value, -1) {
			chosen[found] = true
		}
	}
	text := placeholder.ReplaceAllStringFunc(t.text, func(found string) string {
		if chosen[found] {
			return t.fill(found, escapeNewlines)
		}
		return found
	})
	var same func(want, got *yaml.Node) bool
	same = func(want, got *yaml.Node) bool {
		if s, found := byNode[want]; found {
			return t.isWhole(s, got)
		}
		return want.Kind == got.Kind && want.Value == got.Value && slices.EqualFunc(want.Content, got.Content, same)
	}
	var parsed yaml.Node
	return yaml.Unmarshal([]byte(text), &parsed) == nil && same(written, &parsed)
}

func (t *template) isWhole(s site, got *yaml.Node) bool {
	want := t.fill(s.node.Value, unchanged)
	switch {
	case got.Kind != yaml.ScalarNode:
		return false
	case s.node.Style == yaml.DoubleQuotedStyle && meantAsEscaped.MatchString(want):
		return true
	case got.Value != want: // In a script's or a mapping's string, an escaped newline is what is needed.
		return strings.ContainsAny(s.node.Value, `"'`) && got.Value == t.fill(s.node.Value, escapeNewlines)
	case want == "" || s.takesNoText():
		return true
	}
	var typed any
	return got.Decode(&typed) == nil && fmt.Sprint(typed) == want || !t.isSecret(s) && meantAsTyped.MatchString(want)
}

// fault names the variables and the cure, and never the value.
func (t *template) fault(s site) error {
	var names []string
	for _, found := range placeholder.FindAllString(s.node.Value, -1) {
		names = append(names, "${"+t.useOf(found).name+"}")
	}
	text := t.fill(s.node.Value, unchanged)
	cure := "no way to quote it keeps it whole, so give it in a file, or have the script read it from os.environ"
	switch {
	case !strings.ContainsAny(text, "\"\\\r"):
		cure = `quote it, with double quotes around the field's whole value`
	case !strings.ContainsAny(text, "'\n\r"):
		cure = `quote it, with single quotes around the field's whole value`
	case !strings.ContainsAny(text, "\n\r"):
		cure = "quote it as a block: write |- and then the field's value on a line of its own"
	}
	return fmt.Errorf("line %d: YAML would change the value of %s: %s", s.node.Line, strings.Join(names, " or "), cure)
}
