package config

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
)

// A source is the text of a configuration file and the problems found in it so far.
type source struct {
	name  string
	text  string
	found Diagnostics
}

func (s *source) fail(at hcl.Range, summary, fix string) {
	s.found = append(s.found, s.describe(at, summary, fix))
}

func (s *source) warn(at hcl.Range, summary, fix string) {
	d := s.describe(at, summary, fix)
	d.Warning = true
	s.found = append(s.found, d)
}

// adopt records an error from the HCL library. Those quote the source freely,
// so where the source may be a secret, discreetFix takes the place of the detail.
func (s *source) adopt(d *hcl.Diagnostic, discreetFix string) {
	var at hcl.Range
	if d.Subject != nil {
		at = *d.Subject
	}
	fix := d.Detail
	if d.Summary == "Missing newline after argument" {
		fix = `Write one setting to a line, and put durations, sizes and addresses in quotes: "7d".`
	}
	if start, line := s.lineAt(at.Start.Byte); s.publicLength(start, line) < len(line) {
		fix = discreetFix
	}
	s.fail(at, strings.ToLower(d.Summary[:1])+d.Summary[1:], strings.Join(strings.Fields(fix), " "))
}

// describe makes a diagnostic. The zero range stands for the whole file.
func (s *source) describe(at hcl.Range, summary, fix string) Diagnostic {
	d := Diagnostic{
		File:    printable(s.name),
		Line:    at.Start.Line,
		Column:  at.Start.Column,
		Summary: printable(summary),
		Fix:     printable(fix),
	}
	if d.Line > 0 {
		d.snippet, d.underline = s.snippet(at)
	}
	return d
}

const maxSnippet = 160

// snippet returns the line on which a range starts, and carets to set under the range.
func (s *source) snippet(at hcl.Range) (text, underline string) {
	start, line := s.lineAt(at.Start.Byte)
	shown, rest := s.publicLength(start, line), "(hidden)"
	if shown == len(line) {
		rest = ""
	}
	if comment := trailingComment.FindStringSubmatch(line[:shown]); comment != nil && len(comment[1]) > at.Start.Byte-start {
		shown, rest = len(strings.TrimRight(comment[1], " \t")), ""
	}
	if shown > maxSnippet {
		shown, rest = maxSnippet, "..."
	}
	from := min(at.Start.Byte-start, shown)
	to := max(from, min(at.End.Byte-start, shown))
	width := func(s string) int { return utf8.RuneCountInString(printable(s)) }
	return printable(line[:shown]) + rest,
		strings.Repeat(" ", width(line[:from])) + strings.Repeat("^", max(1, width(line[from:to])))
}

// lineAt returns the line that holds a byte offset, without its ending, and where it starts.
func (s *source) lineAt(offset int) (start int, line string) {
	start = strings.LastIndexByte(s.text[:min(offset, len(s.text))], '\n') + 1
	line, _, _ = strings.Cut(s.text[start:], "\n")
	return start, strings.TrimSuffix(line, "\r")
}

// These work on text rather than on tokens, because a line must be safe to show even if it does not parse.
var (
	trailingComment = regexp.MustCompile(`^((?:[^"#/]|"(?:[^"\\]|\\.)*")*)(?:#|//|/\*)`)
	assignment      = regexp.MustCompile(`([\w-]+)"?\s*=\s*`)
	leadingWord     = regexp.MustCompile(`^\s*([A-Za-z_][\w-]*)\s*=?\s*`)
	secretByName    = regexp.MustCompile(`^\s*password\s*=\s*(env|file)\("[^"]*"\)\s*$`)
	inlineSecret    = regexp.MustCompile(`://|-----BEGIN|env\([^,)]*,\s*|\bpassword\b\s*=?\s*`)
)

// publicLength returns how much of a line is known to hold no secret. Only the values of
// known settings qualify: an unknown name may be someone's guess at "password".
func (s *source) publicLength(start int, line string) int {
	if secretByName.MatchString(line) {
		return len(line)
	}
	length := len(line)
	word := leadingWord.FindStringSubmatch(line)
	startsSetting := word != nil && (isPublic(word[1]) || strings.Contains(word[0], "="))
	if !startsSetting && s.followsSecret(start) {
		return len(line) - len(strings.TrimLeft(line, " \t}"))
	}
	if word != nil && !isPublic(word[1]) {
		length = len(word[0])
	}
	for _, m := range assignment.FindAllStringSubmatchIndex(line, -1) {
		if !isPublic(line[m[2]:m[3]]) {
			length = min(length, m[1])
		}
	}
	if m := inlineSecret.FindStringIndex(line); m != nil {
		length = min(length, m[1])
	}
	if at := strings.IndexByte(line, '@'); at >= 0 { // user:password@host
		length = min(length, strings.IndexAny(line[:at], `"'=`)+1)
	}
	return length
}

// followsSecret reports whether the last setting before an offset may be a secret.
func (s *source) followsSecret(offset int) bool {
	for offset > 0 {
		var line string
		offset, line = s.lineAt(offset - 1)
		if m := assignment.FindAllStringSubmatch(line, -1); m != nil {
			return !isPublic(m[len(m)-1][1])
		}
		if word := leadingWord.FindStringSubmatch(line); word != nil && isPublic(word[1]) {
			return false
		}
	}
	return false
}

// isPublic reports whether a name is, or is a slip for, a block or setting that holds no secret.
func isPublic(name string) bool {
	if !slices.Contains(allNames, name) {
		name = nearest(name, allNames)
	}
	return name != "" && name != "password"
}
