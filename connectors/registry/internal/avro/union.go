package avro

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// maxTrials bounds the nesting of unions that must each try several branches, as the work doubles at each level.
const maxTrials = 10

var errAmbiguous = errors.New("ambiguous")

// fit is how well a branch suits a value, judged without looking into the value's parts.
type fit uint8

const (
	fitNone      fit = iota
	fitTagged        // the value is {"branch": ...}
	fitConverted     // the branch may take it, as another type or with defaults added
	fitClose
	fitExact
)

type candidate struct {
	index int
	fit   fit
	value any
}

func (s *Schema) nullBranch() int {
	return slices.IndexFunc(s.branches, func(branch *Schema) bool { return branch.kind == kindNull })
}

// union writes the branch that suits the value best. If two suit it equally, and would not read back alike,
// it is an error: a guess would change the data.
func (e *encoder) union(s *Schema, value any) error {
	if e.inDefault {
		return e.firstBranch(s, value)
	}
	var room [4]candidate
	candidates := e.candidates(room[:0], s, value)
	switch {
	case len(candidates) == 1:
		return e.branch(s, candidates[0])
	case len(candidates) == 0 && e.TagUnions:
		return fmt.Errorf(`expected null or {"type": value} for %s, as avro_raw_json is false, got %s`, s, describe(value))
	case len(candidates) == 0:
		return s.noBranch(value)
	case e.trials >= maxTrials:
		return s.ambiguous(value, candidates[0], candidates[1])
	}

	e.trials++
	defer func() { e.trials-- }()
	var (
		chosen   *candidate
		firstErr error
	)
	for i, c := range candidates {
		if chosen != nil && c.fit < chosen.fit {
			break
		}
		branch := s.branches[c.index]
		if chosen != nil && branch.kind != kindRecord && branch.class() == s.branches[chosen.index].class() {
			continue
		}
		start := len(e.buf)
		switch err := e.branch(s, c); {
		case errors.Is(err, errAmbiguous):
			return err
		case err == nil && chosen != nil:
			return s.ambiguous(value, *chosen, c)
		case err == nil:
			chosen = &candidates[i]
		default:
			e.buf, firstErr = e.buf[:start], cmp.Or(firstErr, err)
		}
	}
	if chosen == nil {
		if c := classOf(value); c == classObject || c == classArray {
			return firstErr
		}
		return mismatch(s, value)
	}
	// Whether some text happens to be base64 is chance, so failing only then would be a trap.
	if e.FromJSON && classOf(value) == classText && s.branches[chosen.index].kind == kindString {
		if i := slices.IndexFunc(s.branches, func(b *Schema) bool { return b.kind == kindBytes && b.logical == nil }); i >= 0 {
			return s.ambiguous(value, *chosen, candidate{index: i})
		}
	}
	return nil
}

// firstBranch writes a default, which belongs to the first branch that takes it.
func (e *encoder) firstBranch(s *Schema, value any) error {
	start := len(e.buf)
	for i := range s.branches {
		if e.branch(s, candidate{index: i, value: value}) == nil {
			return nil
		}
		e.buf = e.buf[:start]
	}
	return mismatch(s, value)
}

func (e *encoder) branch(s *Schema, c candidate) error {
	e.long(int64(c.index))
	return e.value(s.branches[c.index], c.value)
}

// candidates returns the branches that may take a value, best first.
func (e *encoder) candidates(found []candidate, s *Schema, value any) []candidate {
	object, _ := value.(map[string]any)
	for i, branch := range s.branches {
		if !e.TagUnions || value == nil {
			if fit := e.fit(branch, value); fit != fitNone {
				found = append(found, candidate{i, fit, value})
			}
		}
		if len(object) == 1 {
			for key, inner := range object {
				if key == branch.tag || key == branch.name {
					found = append(found, candidate{i, fitTagged, inner})
				}
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Compare(b.fit, a.fit) })
	return found
}

func (e *encoder) fit(branch *Schema, value any) fit {
	have, want := classOf(value), branch.class()
	switch {
	case have == classObject && branch.kind == kindRecord:
		return branch.recordFit(value.(map[string]any))
	case have == classObject && branch.kind == kindMap:
		return fitClose
	case (have == classFloat || have == classInteger) && want == classFloat:
		return floatFit(branch, value, have)
	case have == want, have == classText && e.textStandsFor(want):
		return fitExact
	case isScalar(have) && isScalar(want):
		return fitConverted
	default:
		return fitNone
	}
}

// textStandsFor reports whether a value of a class would have become a string on its way here. A float does so
// only when it is not finite.
func (e *encoder) textStandsFor(c class) bool {
	if c == classBytes || c == classTimestamp {
		return e.FromJSON
	}
	return (e.FromJSON || e.Simplified) && (c > classText || c == classFloat)
}

// isScalar is true of the classes that can sometimes stand for one another.
func isScalar(c class) bool {
	return c == classInteger || c == classFloat || c >= classText
}

func floatFit(branch *Schema, value any, have class) fit {
	f, _ := floatOf(value)
	switch {
	case branch.kind == kindFloat && float64(float32(f)) != f && !math.IsNaN(f):
		return fitConverted
	case have == classInteger:
		return fitClose
	default:
		return fitExact
	}
}

func (s *Schema) recordFit(object map[string]any) fit {
	used := 0
	for i := range s.fields {
		if _, found := s.fields[i].lookUp(object); found {
			used++
		} else if !s.fields[i].optional() {
			return fitNone
		}
	}
	switch {
	case used < len(object):
		return fitNone
	case used < len(s.fields):
		return fitConverted
	default:
		return fitExact
	}
}

// noBranch says what is wrong with a value. Where only one record could be meant, it names the field at fault.
func (s *Schema) noBranch(value any) error {
	records := slices.DeleteFunc(slices.Clone(s.branches), func(branch *Schema) bool { return branch.kind != kindRecord })
	if len(records) == 1 && classOf(value) == classObject {
		if _, err := records[0].Append(nil, value, EncodeOptions{}); err != nil {
			return err
		}
	}
	return mismatch(s, value)
}

func (s *Schema) ambiguous(value any, a, b candidate) error {
	first, second := s.branches[a.index], s.branches[b.index]
	return fmt.Errorf("%s is %w, as it could be %s or %s: tag it, as in {%q: ...}", describe(value), errAmbiguous, first, second, first.tag)
}
