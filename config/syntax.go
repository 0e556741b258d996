package config

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const (
	maxTokens       = 500_000 // names, numbers, strings, signs and lines; a reload needs memory for each, beside what weir is using
	maxRules        = 25_000  // as many short ones as maxTokens has room for
	maxNesting      = 32
	maxValueTokens  = 1000
	maxWordLength   = 100 // of a name or a number
	maxSyntaxErrors = 20
)

// parse reads the file. It returns nil if the syntax is too broken to go on.
func (s *source) parse() *hclsyntax.Body {
	text, err := readFile(s.name)
	if err != nil {
		s.fail(hcl.Range{}, "cannot read the file: "+err.Error(), "Name weir's configuration file with --config. If you have none yet, weir survey --draft prints one.")
		return nil
	}
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	if !s.lex(text) {
		return nil
	}
	file, problems := hclsyntax.ParseConfig([]byte(s.text), s.name, hcl.InitialPos)
	usable := true
	reported := map[int]bool{} // by line: later errors there follow from the first
	for _, p := range problems {
		usable = usable && p.Summary == "Attribute redefined"
		if line := p.Subject.Start.Line; !reported[line] && len(reported) < maxSyntaxErrors {
			reported[line] = true
			s.fail(*p.Subject, lowerFirst(p.Summary), s.syntaxFix(p))
		}
	}
	if !usable {
		return nil
	}
	return file.Body.(*hclsyntax.Body)
}

// syntaxFix returns HCL's own advice, unless that could quote a secret.
func (s *source) syntaxFix(p *hcl.Diagnostic) string {
	switch {
	case p.Summary == "Missing newline after argument":
		return `Write one setting to a line, and put durations, sizes and addresses in quotes: "7d".`
	case p.Summary == "Attribute redefined", !s.hides(*p.Subject): // the first quotes only a name
		return oneLine(p.Detail)
	}
	return `Write name = "value", in UTF-8. Inside the quotes, write \\ for \, \" for ", $${ for ${ and %%{ for %{.`
}

// lex sets the source's text, and reports whether that is fit for the parser.
func (s *source) lex(text string) bool {
	c := condense(text)
	if c.rules > maxRules {
		s.fail(hcl.Range{}, fmt.Sprintf("the file has more than %s rules", humanize.Comma(maxRules)),
			"Merge the rules that have the same settings: one rule can list thousands of patterns.")
		return false
	}
	if c.tokens > maxTokens {
		s.fail(hcl.Range{}, fmt.Sprintf("the file has more than %s tokens", humanize.Comma(maxTokens)),
			"Each name, number, string, sign and line counts. Cover the keys with fewer, wider patterns.")
		return false
	}
	s.text = c.out.String()
	tokens, _ := hclsyntax.LexConfig([]byte(s.text), s.name, hcl.InitialPos) // the parser repeats the errors
	s.hiddenFrom = findHidden(tokens)
	if c.broken != nil {
		s.fail(s.end(), c.broken.summary, c.broken.fix)
		return false
	}
	return s.checkTokens(tokens)
}

// end returns the empty range at the end of the text.
func (s *source) end() hcl.Range {
	_, line := s.lineAt(len(s.text))
	end := hcl.Pos{Line: 1 + strings.Count(s.text, "\n"), Column: 1 + utf8.RuneCountInString(line), Byte: len(s.text)}
	return hcl.Range{Start: end, End: end}
}

// checkTokens refuses what must not reach the parser. Parsing and evaluating recurse without a limit,
// on brackets and on chains of operators alike, and take quadratic time over a long number or name.
func (s *source) checkTokens(tokens hclsyntax.Tokens) bool {
	type level struct {
		tokens    int  // in the current value
		multiline bool // a newline does not end the value
	}
	open := []level{{}}
	for _, token := range tokens {
		top := &open[len(open)-1]
		top.tokens++
		switch token.Type {
		case hclsyntax.TokenOBrace:
			open = append(open, level{})
		case hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenOQuote,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			open = append(open, level{multiline: true})
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCQuote,
			hclsyntax.TokenTemplateSeqEnd:
			open = open[:max(1, len(open)-1)]
		case hclsyntax.TokenComma:
			top.tokens = 0
		case hclsyntax.TokenComment:
			top.tokens--
		case hclsyntax.TokenNewline:
			top.tokens--
			if !top.multiline {
				top.tokens = 0
			}
		case hclsyntax.TokenIdent, hclsyntax.TokenNumberLit:
			if len(token.Bytes) > maxWordLength {
				s.fail(token.Range, fmt.Sprintf("a name or number is longer than %d bytes", maxWordLength), "Shorten it. Text goes in double quotes.")
				return false
			}
			top.multiline = top.multiline || top.tokens == 1 && string(token.Bytes) == "for"
		default:
		}
		if len(open) > maxNesting || top.tokens > maxValueTokens {
			s.fail(token.Range, "the file is nested too deeply here",
				fmt.Sprintf("Close the brackets above, or write a simpler value. The limits are %d levels, and %d tokens in a row.", maxNesting, maxValueTokens))
			return false
		}
	}
	return true
}
