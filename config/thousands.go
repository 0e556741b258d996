package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// dottedThousands finds a number such as 100.000, which much of the world reads as a hundred thousand.
var dottedThousands = regexp.MustCompile(`(?:^|[^\d.])([1-9]\d{0,2}\.\d{3})(?:$|[^\d.eE])`)

// warnOfDottedLiterals looks at each number that is written in v's expression.
func (v *value) warnOfDottedLiterals() {
	if v.is(cty.Number) && !v.content.AsBigFloat().IsInt() {
		return // no setting takes it, and one slip deserves one message
	}
	eachNode(v.expr, func(node hclsyntax.Node) {
		if m, ok := node.(*metered); ok {
			node = m.Expression
		}
		if literal, ok := node.(*hclsyntax.LiteralValueExpr); ok && literal.Val.Type() == cty.Number {
			v.warnOfDots(literal.SrcRange, v.textOf(literal.SrcRange), !v.hides(literal.SrcRange))
		}
	})
}

// warnOfDottedText looks at the numbers in a duration or a size.
func (v *value) warnOfDottedText() {
	if v.is(cty.String) {
		v.warnOfDots(v.expr.Range(), v.string(), v.quotable())
	}
}

func (v *value) warnOfDots(at hcl.Range, text string, quotable bool) {
	const fix = "A dot starts a fraction. Write thousands with no separator, and a fraction with other than three digits."
	found := dottedThousands.FindStringSubmatch(text)
	switch {
	case found == nil:
	case quotable:
		read := strings.TrimSuffix(strings.TrimRight(found[1], "0"), ".")
		v.warn(at, fmt.Sprintf("%s has %s, which is read as %s, not %s", v.setting, found[1], read, strings.Replace(found[1], ".", "", 1)), fix)
	default:
		v.warn(at, v.setting+" has a number like 1.000, which is read as 1, not 1000", fix)
	}
}
