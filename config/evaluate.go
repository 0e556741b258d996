package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// An evaluator turns a file's expressions into values.
type evaluator struct {
	*source
	context      *hcl.EvalContext
	budget       budget
	fetches      int // calls of env and file so far
	fileReads    int // calls of file so far
	patternBytes int // in all rules so far
}

func newEvaluator(s *source) *evaluator {
	e := &evaluator{source: s}
	text := function.Parameter{Name: "argument", Type: cty.String}
	returnsText := function.StaticReturnType(cty.String)
	e.context = &hcl.EvalContext{Functions: map[string]function.Function{
		"env":  function.New(&function.Spec{Params: []function.Parameter{text}, VarParam: &text, Type: returnsText, Impl: e.env}),
		"file": function.New(&function.Spec{Params: []function.Parameter{text}, Type: returnsText, Impl: e.file}),
	}}
	return e
}

// An unsetVariable is the error of env. It holds the variable's name.
type unsetVariable string

func (unsetVariable) Error() string { return "the environment variable is not set" }

func (e *evaluator) env(args []cty.Value, _ cty.Type) (cty.Value, error) {
	e.fetches++
	name := bytesOf(args[0])
	text, set := os.LookupEnv(name)
	switch {
	case len(args) > 2:
		return cty.NilVal, refusal{"env takes a name and at most one default", `Write env("NAME") or env("NAME", "default").`}
	case set:
		return cty.StringVal(protect(text)), nil
	case len(args) == 2:
		return args[1], nil
	}
	return cty.NilVal, unsetVariable(name)
}

func (e *evaluator) file(args []cty.Value, _ cty.Type) (cty.Value, error) {
	e.fetches++
	e.fileReads++
	text, err := e.readNamed(bytesOf(args[0]))
	switch {
	case errors.Is(err, overBudget):
		return cty.UnknownVal(cty.String), nil // evaluate reports it
	case err != nil:
		return cty.NilVal, refusal{"cannot read the file: " + err.Error(), fixPath}
	}
	return cty.StringVal(protect(strings.TrimRight(text, "\r\n"))), nil
}

// evaluate returns nil for null. After an error it returns a value that counts as set and has failed.
// It changes the expression, and so must see each one only once.
func (e *evaluator) evaluate(name string, expr hclsyntax.Expression) *value {
	v := &value{evaluator: e, setting: name, expr: expr}
	e.protectLiterals(expr)
	computed := !isWrittenOut(expr)
	if computed && e.budget.exceeded != nil {
		v.failed = true // the limit has been reported
		return v
	}
	if computed {
		expr = e.budget.meter(expr, ordinary)
	}
	fetchesBefore := e.fetches
	result, problems := expr.Value(e.context)
	v.fetched = e.fetches > fetchesBefore
	for _, p := range problems {
		v.explain(p)
	}
	switch {
	case computed && e.budget.exceeded != nil:
		v.exceed()
	case problems.HasErrors():
		v.failed = true
	case result.IsNull():
		return nil
	default:
		v.content = result
		v.warnOfDottedLiterals()
	}
	return v
}

// exceed blames v for the limit that ended evaluation.
func (v *value) exceed() {
	v.failed = true
	v.fail(v.expr.Range(), v.budget.exceeded.summary, v.budget.exceeded.fix)
}

// isWrittenOut reports whether an expression is a literal or a list of them. Such a value is no larger than its source.
func isWrittenOut(expr hclsyntax.Expression) bool {
	switch e := expr.(type) {
	case *metered:
		return isWrittenOut(e.Expression)
	case *hclsyntax.LiteralValueExpr:
		return true
	case *hclsyntax.TemplateExpr:
		part := e.Parts[0]
		if m, ok := part.(*metered); ok {
			part = m.Expression
		}
		literal, ok := part.(*hclsyntax.LiteralValueExpr)
		return ok && len(e.Parts) == 1 && literal.Val.Type() == cty.String
	case *hclsyntax.TupleConsExpr:
		return !slices.ContainsFunc(e.Exprs, func(element hclsyntax.Expression) bool { return !isWrittenOut(element) })
	}
	return false
}

// explain reports an error from HCL, whose own advice may quote any value.
func (v *value) explain(p *hcl.Diagnostic) {
	if extra, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](p); ok {
		if call, ok := p.Expression.(*hclsyntax.FunctionCallExpr); ok && v.explainCall(call, extra.FunctionCallError()) {
			return
		}
	}
	if _, ok := p.Expression.(*hclsyntax.ScopeTraversalExpr); ok || p.Summary == "Variables not allowed" {
		v.fail(*p.Subject, "a bare word is not a value", `Put text in double quotes, and write $${ for ${ inside them. Read a variable with env("NAME").`)
		return
	}
	fix := `Write a plain value, env("NAME"), env("NAME", "default") or file("path"). The functions take strings, and never null.`
	if v.quotable() {
		fix = oneLine(p.Detail)
	}
	at := v.expr.Range()
	if p.Subject != nil {
		at = *p.Subject
	}
	v.fail(at, lowerFirst(p.Summary), fix)
}

// explainCall reports an error if env or file made it, and says whether it did.
func (v *value) explainCall(call *hclsyntax.FunctionCallExpr, err error) bool {
	r, refused := errors.AsType[refusal](err)
	name, unset := errors.AsType[unsetVariable](err)
	switch {
	case refused:
		v.fail(call.Range(), r.summary, r.fix)
	case unset && isWrittenOut(call.Args[0]): // a computed name may hold what another call returned
		v.fail(call.Range(), fmt.Sprintf("the environment variable %q is not set", string(name)),
			fmt.Sprintf(`Set it, or give a default: env(%q, "default").`, string(name)))
	case unset:
		v.fail(call.Range(), name.Error(), `Set it, or give a default: env("NAME", "default").`)
	}
	return refused || unset
}
