package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"weir/internal/display"
)

// maxShown bounds the errors that Load returns, and likewise the warnings.
const maxShown = 100

// A source is the text of a configuration file and the problems found in it so far.
type source struct {
	name       string
	text       string      // as condense leaves it
	hiddenFrom map[int]int // by line, the offset in text at which a snippet must stop
	problems   []problem
}

// A refusal says what is wrong and what to do about it.
type refusal struct{ summary, fix string }

func (r refusal) Error() string { return r.summary }

// A problem is a diagnostic that has no snippet yet. The zero range stands for the whole file.
type problem struct {
	refusal
	at      hcl.Range
	warning bool
}

func (s *source) fail(at hcl.Range, summary, fix string) {
	s.problems = append(s.problems, problem{refusal{summary, fix}, at, false})
}

func (s *source) warn(at hcl.Range, summary, fix string) {
	s.problems = append(s.problems, problem{refusal{summary, fix}, at, true})
}

// diagnostics describes the first errors and warnings, in the order of the file, and counts the rest.
func (s *source) diagnostics() Diagnostics {
	slices.SortStableFunc(s.problems, func(a, b problem) int { return cmp.Compare(a.at.Start.Byte, b.at.Start.Byte) })
	var found Diagnostics
	count := map[bool]int{}                        // by whether they are warnings
	for _, p := range slices.Compact(s.problems) { // a for expression repeats its problems
		count[p.warning]++
		if count[p.warning] <= maxShown {
			found = append(found, s.describe(p))
		}
	}
	for _, warning := range []bool{true, false} {
		if more := count[warning] - maxShown; more > 0 {
			d := Diagnostic{Warning: warning, File: display.Printable(s.name), Fix: "Mend those above to see the rest.", omitted: more}
			d.Summary = fmt.Sprintf("%d more, beyond the %d shown", more, maxShown)
			found = append(found, d)
		}
	}
	return found
}

func (s *source) describe(p problem) Diagnostic {
	d := Diagnostic{
		Warning: p.warning,
		File:    display.Printable(s.name),
		Line:    p.at.Start.Line,
		Column:  p.at.Start.Column,
		Summary: display.Printable(p.summary),
		Fix:     display.Printable(p.fix),
	}
	if d.Line > 0 {
		d.snippet, d.underline = s.snippet(p.at)
	}
	return d
}

func (s *source) textOf(r hcl.Range) string { return s.text[r.Start.Byte:r.End.Byte] }

func lowerFirst(text string) string { return strings.ToLower(text[:1]) + text[1:] }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
