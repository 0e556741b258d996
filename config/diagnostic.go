package config

import (
	"fmt"
	"strings"
)

// A Diagnostic is one problem with a configuration file. It holds no secret
// and no control character, so it is safe to log or print.
type Diagnostic struct {
	Warning bool // the file is usable all the same
	File    string
	Line    int // from 1; 0 if the problem concerns the whole file
	Column  int
	Summary string // what is wrong
	Fix     string // what to do about it

	snippet, underline string
	omitted            int // how many problems it stands for, if it sums up those not shown
}

// Position returns "file:line:column", or the file alone.
func (d Diagnostic) Position() string {
	if d.Line == 0 {
		return d.File
	}
	return fmt.Sprintf("%s:%d:%d", d.File, d.Line, d.Column)
}

// String returns the position and summary, the source line and the fix, as several lines.
func (d Diagnostic) String() string {
	severity := "error"
	if d.Warning {
		severity = "warning"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s: %s\n", d.Position(), severity, d.Summary)
	if d.snippet != "" {
		fmt.Fprintf(&b, "%5d | %s\n%5s | %s\n", d.Line, d.snippet, "", d.underline)
	}
	fmt.Fprintf(&b, "  %s", d.Fix)
	return b.String()
}

// Diagnostics is the problems with a file, in the order of its lines. Beyond a hundred errors or
// warnings, one last entry counts the rest. It is the type of the error that Load returns.
type Diagnostics []Diagnostic

// Error returns all the diagnostics in full.
func (ds Diagnostics) Error() string {
	texts := make([]string, len(ds))
	for i, d := range ds {
		texts[i] = d.String()
	}
	return strings.Join(texts, "\n\n")
}

// Count returns the number of errors and of warnings, including those that are not shown.
func (ds Diagnostics) Count() (errors, warnings int) {
	for _, d := range ds {
		if d.Warning {
			warnings += max(1, d.omitted)
		} else {
			errors += max(1, d.omitted)
		}
	}
	return errors, warnings
}
