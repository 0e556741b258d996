package config

import (
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// HCL brings every string to Unicode's composed form, but Redis compares keys and passwords byte by byte.
// So during evaluation each byte is held as the character with its number, which composition never changes.

// protect returns the form that text has during evaluation.
func protect(text string) string {
	var b strings.Builder
	for i := range len(text) {
		b.WriteRune(rune(text[i]))
	}
	return b.String()
}

// bytesOf undoes protect for a string value.
func bytesOf(v cty.Value) string {
	var b strings.Builder
	for _, r := range v.AsString() {
		b.WriteByte(byte(r))
	}
	return b.String()
}

// protectLiterals applies protect to all text that is written in an expression.
func (s *source) protectLiterals(expr hclsyntax.Expression) {
	eachNode(expr, func(node hclsyntax.Node) {
		switch e := node.(type) {
		case *hclsyntax.LiteralValueExpr:
			e.Val = asWritten(e.Val, s.textOf(e.SrcRange))
		case *hclsyntax.ScopeTraversalExpr:
			s.protectSteps(e.Traversal)
		case *hclsyntax.RelativeTraversalExpr:
			s.protectSteps(e.Traversal)
		case *hclsyntax.ObjectConsKeyExpr:
			if word, ok := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); ok && len(word.Traversal) == 1 {
				word.Traversal[0] = hcl.TraverseRoot{Name: protect(word.Traversal.RootName()), SrcRange: word.SrcRange}
			}
		}
	})
}

func (s *source) protectSteps(steps hcl.Traversal) {
	for i, step := range steps {
		switch step := step.(type) {
		case hcl.TraverseAttr:
			step.Name = protect(step.Name)
			steps[i] = step
		case hcl.TraverseIndex:
			_, written, _ := strings.Cut(s.textOf(step.SrcRange), `"`)
			step.Key = asWritten(step.Key, written[:max(0, strings.LastIndexByte(written, '"'))])
			steps[i] = step
		}
	}
}

// asWritten reads a string again from its source, because the parser has composed it already.
func asWritten(parsed cty.Value, written string) cty.Value {
	if parsed.Type() != cty.String {
		return parsed
	}
	text := parsed.AsString()
	if text != written {
		raw, _ := hclsyntax.ParseStringLiteralToken(hclsyntax.Token{Type: hclsyntax.TokenQuotedLit, Bytes: []byte(written)})
		// A "~" in the template may have trimmed either end.
		for _, candidate := range []string{raw, strings.TrimLeftFunc(raw, unicode.IsSpace), strings.TrimRightFunc(raw, unicode.IsSpace), strings.TrimSpace(raw)} {
			if cty.NormalizeString(candidate) == text {
				return cty.StringVal(protect(candidate))
			}
		}
	}
	return cty.StringVal(protect(text))
}

func eachNode(expr hclsyntax.Expression, visit func(hclsyntax.Node)) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		visit(node)
		return nil
	})
}
