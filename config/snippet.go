package config

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"weir/internal/display"
)

const maxSnippet = 160

// publicNames are the names that no secret ever follows. Logins, addresses and paths are not among them,
// because people write passwords into addresses and keys in place of paths. Nor are the settings
// that stand beside a password, which a stray quote could swallow.
var publicNames = slices.Concat(
	[]string{"rule", "drain_timeout", "allow", "max_clients", "ports", "interval", "commands_per_second", "enabled", "keep", "flush_after"},
	slices.DeleteFunc(slices.Clone(schemas["rule"].settings), func(name string) bool { return name == "archive" }), // it could be given a bucket's URL
)

// valueWords may start a line in the middle of a value.
var valueWords = []string{"null", "true", "false", "for", "if", "env", "file"}

// findHidden returns, by line, the offset at which a snippet must stop. A snippet shows the name of a setting
// or block, but what follows only if that name is public. Working on tokens, it needs no file that parses.
func findHidden(tokens hclsyntax.Tokens) map[int]int {
	hiddenFrom := map[int]int{}
	var (
		public    bool                     // whether the current name is
		brackets  int                      // open in it, which carry it past the end of a line
		previous  = hclsyntax.TokenNewline // the last token, comments and a line break after "=" aside
		afterName bool
	)
	for i, token := range tokens[:len(tokens)-1] { // the last is the end of the file
		shown, isName := public, false
		switch token.Type {
		case hclsyntax.TokenComment:
			continue
		case hclsyntax.TokenNewline:
			public, shown = public && brackets > 0, true
			if previous == hclsyntax.TokenEqual {
				continue
			}
		case hclsyntax.TokenIdent:
			word, next := string(token.Bytes), tokens[i+1].Type
			known := slices.Contains(allNames, word)
			startsItem := previous == hclsyntax.TokenNewline || previous == hclsyntax.TokenOBrace
			isName = startsItem && (next == hclsyntax.TokenEqual || !slices.Contains(valueWords, word))
			if isName {
				public, brackets = slices.Contains(publicNames, word), 0
				shown = known || next == hclsyntax.TokenEqual || next == hclsyntax.TokenOBrace
			} else if known {
				public = public && slices.Contains(publicNames, word)
			}
		case hclsyntax.TokenEqual:
			public, shown = public && afterName, public || afterName
		case hclsyntax.TokenOBrace, hclsyntax.TokenCBrace:
			shown = public || previous != hclsyntax.TokenEqual
		case hclsyntax.TokenOBrack, hclsyntax.TokenOParen:
			brackets++
		case hclsyntax.TokenCBrack, hclsyntax.TokenCParen:
			brackets--
		default:
		}
		if _, stopped := hiddenFrom[token.Range.Start.Line]; !shown && !stopped {
			hiddenFrom[token.Range.Start.Line] = token.Range.Start.Byte
		}
		previous, afterName = token.Type, isName
	}
	return hiddenFrom
}

// hides reports whether a range reaches into the hidden part of its first line.
func (s *source) hides(at hcl.Range) bool {
	from, hidden := s.hiddenFrom[at.Start.Line]
	return hidden && from < at.End.Byte
}

// snippet returns the line on which a range starts, and carets to set under the range.
func (s *source) snippet(at hcl.Range) (text, underline string) {
	start, line := s.lineAt(at.Start.Byte)
	shown, rest := len(strings.TrimRight(line, " \t")), ""
	if from, hidden := s.hiddenFrom[at.Start.Line]; hidden {
		shown, rest = min(max(0, from-start), shown), "(hidden)"
	}
	if shown > maxSnippet {
		shown, rest = maxSnippet, "..."
	}
	from := min(at.Start.Byte-start, shown)
	to := max(from, min(at.End.Byte-start, shown))
	width := func(s string) int { return utf8.RuneCountInString(display.Printable(s)) }
	return display.Printable(line[:shown]) + rest,
		strings.Repeat(" ", width(line[:from])) + strings.Repeat("^", max(1, width(line[from:to])))
}

// lineAt returns the line that holds a byte offset, without its ending, and where it starts.
func (s *source) lineAt(offset int) (start int, line string) {
	start = strings.LastIndexByte(s.text[:min(offset, len(s.text))], '\n') + 1
	line, _, _ = strings.Cut(s.text[start:], "\n")
	return start, line
}
