package admin

import (
	"cmp"
	"fmt"
	"slices"
)

// maxFindings bounds a verdict. The last place then says how many more there are.
const maxFindings = 20

type verdicts struct {
	Retention verdict `json:"retention"`
	Loss      verdict `json:"loss"`
	Redis     verdict `json:"redis"`
}

// A level is how worried someone on call should be, the least first.
type level uint8

const (
	fine level = iota
	unknown
	warning
	critical
)

func (l level) MarshalText() ([]byte, error) {
	return []byte([...]string{"ok", "unknown", "warning", "critical"}[l]), nil
}

// A verdict answers one question. It has the level of its worst finding.
type verdict struct {
	Level    level     `json:"level"`
	Summary  string    `json:"summary"`
	Findings []finding `json:"findings"` // worst first
}

type finding struct {
	Level level  `json:"level"`
	Text  string `json:"text"`

	summary string // the verdict's, if this finding comes first
}

type findings []finding

func (f *findings) add(l level, summary, format string, args ...any) {
	*f = append(*f, finding{l, fmt.Sprintf(format, args...), summary})
}

// verdict is fine, with the given summary and evidence, only if nothing was found.
func (f findings) verdict(summary, evidence string) verdict {
	if len(f) == 0 {
		f.add(fine, summary, "%s", evidence)
	}
	seen := make(map[finding]bool)
	f = slices.DeleteFunc(f, func(one finding) bool {
		repeated := seen[one]
		seen[one] = true
		return repeated
	})
	slices.SortStableFunc(f, func(a, b finding) int { return cmp.Compare(b.Level, a.Level) })
	if last := maxFindings - 1; len(f) > maxFindings {
		f[last].Text = "There are " + count(int64(len(f)-last), "more finding") + "."
		f = f[:maxFindings]
	}
	return verdict{Level: f[0].Level, Summary: f[0].summary, Findings: f}
}
