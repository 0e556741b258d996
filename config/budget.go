package config

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Each value that an expression uses or makes costs a step or more, and so does every bytesPerStep
// of text and of the files that settings name. A literal, or a list of them, is free: see isWrittenOut.
const (
	maxSteps     = 1_000_000
	bytesPerStep = 16
	numberSteps  = 10  // HCL's numbers have 512 bits, and are slow to print and compare
	errorSteps   = 100 // HCL searches for a name to suggest
	pairsPerStep = 25  // a conditional compares each element of its results with every other
	maxExponent  = 30
)

var (
	overBudget = refusal{
		fmt.Sprintf("evaluating the file takes more than %s steps", humanize.Comma(maxSteps)),
		"All expressions and the files that they read share that limit. Nest fewer for expressions, or write the values out.",
	}
	outOfRange = refusal{
		fmt.Sprintf("a number is outside the limits of 1e-%d to 1e%[1]d and %d digits", maxExponent, maxWordLength),
		"Write an ordinary number.",
	}
)

// A budget bounds the evaluation of a whole file. HCL's work on an expression is in proportion to the values that go
// in and come out, provided that numbers are of ordinary size. So every value is paid for by its size, each time.
type budget struct {
	spent    int
	exceeded *refusal // the limit that ended evaluation
}

// spend reports whether evaluation may go on.
func (b *budget) spend(steps int) bool {
	b.spent += min(steps, maxSteps+1)
	if b.spent > maxSteps {
		b.stop(overBudget)
	}
	return b.exceeded == nil
}

func (b *budget) stop(limit refusal) {
	if b.exceeded == nil {
		b.exceeded = &limit
	}
}

// A role is what an expression's value is for, where that adds to its cost.
type role int

const (
	ordinary role = iota
	numeric       // HCL may convert it from text to a number
	branch        // one of a conditional's results
)

// A metered is an expression that pays for its value before HCL can use it.
// Once a limit is exceeded it yields an unknown value, on which HCL does no work.
type metered struct {
	hclsyntax.Expression
	budget *budget
	role   role
	path   hcl.Traversal // the attributes and constant indexes that it follows
}

// meter returns the expression with every part of it metered. It changes the parts in place.
func (b *budget) meter(expr hclsyntax.Expression, r role) hclsyntax.Expression {
	m := &metered{Expression: expr, budget: b, role: r}
	each := func(r role, parts ...*hclsyntax.Expression) {
		for _, part := range parts {
			if *part != nil {
				*part = b.meter(*part, r)
			}
		}
	}
	all := func(parts []hclsyntax.Expression) {
		for i := range parts {
			each(ordinary, &parts[i])
		}
	}
	switch e := expr.(type) {
	case *hclsyntax.LiteralValueExpr, *hclsyntax.AnonSymbolExpr:
	case *hclsyntax.ScopeTraversalExpr:
		m.path = e.Traversal
	case *hclsyntax.RelativeTraversalExpr:
		m.path = e.Traversal
		each(ordinary, &e.Source)
	case *hclsyntax.ParenthesesExpr:
		each(ordinary, &e.Expression)
	case *hclsyntax.TemplateExpr:
		all(e.Parts)
	case *hclsyntax.TemplateWrapExpr:
		each(ordinary, &e.Wrapped)
	case *hclsyntax.TemplateJoinExpr:
		each(ordinary, &e.Tuple)
	case *hclsyntax.FunctionCallExpr:
		all(e.Args)
	case *hclsyntax.TupleConsExpr:
		all(e.Exprs)
	case *hclsyntax.ObjectConsExpr:
		for i := range e.Items {
			each(ordinary, &e.Items[i].KeyExpr, &e.Items[i].ValueExpr)
		}
	case *hclsyntax.ObjectConsKeyExpr:
		if hcl.ExprAsKeyword(e.Wrapped) == "" { // a bare word stands for itself only if HCL can see it
			each(ordinary, &e.Wrapped)
		}
	case *hclsyntax.ForExpr:
		each(ordinary, &e.CollExpr, &e.KeyExpr, &e.ValExpr, &e.CondExpr)
	case *hclsyntax.SplatExpr:
		each(ordinary, &e.Source, &e.Each)
	case *hclsyntax.IndexExpr:
		each(ordinary, &e.Collection)
		each(numeric, &e.Key)
	case *hclsyntax.ConditionalExpr:
		each(ordinary, &e.Condition)
		each(branch, &e.TrueResult, &e.FalseResult)
	case *hclsyntax.UnaryOpExpr:
		each(numeric, &e.Val)
	case *hclsyntax.BinaryOpExpr:
		if e.Op == hclsyntax.OpEqual || e.Op == hclsyntax.OpNotEqual {
			each(ordinary, &e.LHS, &e.RHS)
		} else {
			each(numeric, &e.LHS, &e.RHS)
		}
	default: // from a later version of HCL
		b.stop(refusal{"weir cannot evaluate this kind of expression", "Write the value out."})
	}
	return m
}

// Value implements [hcl.Expression].
func (m *metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	b := m.budget
	for _, step := range m.path {
		if index, ok := step.(hcl.TraverseIndex); ok {
			b.pay(index.Key, numeric)
		}
	}
	if !b.spend(len(m.path)) {
		return cty.DynamicVal, nil
	}
	v, problems := m.Expression.Value(ctx)
	b.spend(len(problems) * errorSteps)
	b.pay(v, m.role)
	if b.exceeded != nil {
		return cty.DynamicVal, problems
	}
	return v, problems
}

func (b *budget) pay(v cty.Value, r role) {
	parts := b.payForValue(v)
	switch {
	case r == branch:
		b.spend(parts / pairsPerStep * min(parts, maxSteps/100))
	case r == numeric && v.Type() == cty.String && v.IsKnown() && !v.IsNull():
		b.checkDigits(v.AsString())
	}
}

// payForValue returns the number of values in v, itself included.
func (b *budget) payForValue(v cty.Value) (parts int) {
	switch {
	case !v.IsKnown(), v.IsNull(), v.CanIterateElements() && v.LengthInt() == 0:
		return b.payForType(v.Type()) // which may be far larger than the value
	case v.Type() == cty.String:
		b.spend(len(v.AsString()) / bytesPerStep)
	case v.Type() == cty.Number:
		b.spend(numberSteps)
		b.checkRange(v)
	case v.CanIterateElements():
		for key, element := range v.Elements() {
			if b.exceeded != nil {
				break
			}
			if key.Type() == cty.String {
				b.payForValue(key)
			}
			parts += b.payForValue(element)
		}
	}
	b.spend(1)
	return parts + 1
}

func (b *budget) payForType(t cty.Type) (parts int) {
	switch {
	case !b.spend(1):
	case t.IsCollectionType():
		parts = b.payForType(t.ElementType())
	case t.IsTupleType():
		for _, element := range t.TupleElementTypes() {
			parts += b.payForType(element)
		}
	case t.IsObjectType():
		for name, attribute := range t.AttributeTypes() {
			b.spend(len(name) / bytesPerStep)
			parts += b.payForType(attribute)
		}
	}
	return parts + 1
}

func (b *budget) checkRange(number cty.Value) {
	exact := number.AsBigFloat()
	rounded, _ := exact.Float64()
	if size := math.Abs(rounded); exact.Sign() != 0 && (size < math.Pow10(-maxExponent) || size > math.Pow10(maxExponent)) {
		b.stop(outOfRange)
	}
}

// checkDigits is checkRange for text, which passes if it is no number.
func (b *budget) checkDigits(text string) {
	if digits := len(text) - len(strings.TrimLeft(text, "+-.0123456789")); digits > maxWordLength {
		b.stop(outOfRange)
	} else if number, err := cty.ParseNumberVal(text); err == nil {
		b.payForValue(number)
	}
}
