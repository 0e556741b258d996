package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// An evaluator turns a file's expressions into values.
type evaluator struct {
	*source
	context *hcl.EvalContext

	// fetched holds what env and file have read, by the text that HCL makes of it. HCL brings every
	// string to Unicode's composed form, but Redis compares keys and passwords byte by byte.
	fetched map[string]string
}

func newEvaluator(s *source) *evaluator {
	e := &evaluator{source: s, fetched: map[string]string{}}
	text := function.Parameter{Name: "argument", Type: cty.String}
	returnsText := function.StaticReturnType(cty.String)
	e.context = &hcl.EvalContext{Functions: map[string]function.Function{
		"env":  function.New(&function.Spec{Params: []function.Parameter{text}, VarParam: &text, Type: returnsText, Impl: e.env}),
		"file": function.New(&function.Spec{Params: []function.Parameter{text}, Type: returnsText, Impl: e.file}),
	}}
	return e
}

// A callError is a failure of env or file.
type callError struct{ summary, fix string }

func (e callError) Error() string { return e.summary }

func (e *evaluator) env(args []cty.Value, _ cty.Type) (cty.Value, error) {
	name := args[0].AsString()
	text, set := os.LookupEnv(name)
	switch {
	case len(args) > 2:
		return cty.NilVal, callError{"env takes a name and at most one default", `Write env("NAME") or env("NAME", "default").`}
	case set:
		return e.remember(text), nil
	case len(args) == 2:
		return args[1], nil
	}
	return cty.NilVal, callError{
		fmt.Sprintf("the environment variable %q is not set", name),
		fmt.Sprintf(`Set it, or give a default: env(%q, "default").`, name),
	}
}

func (e *evaluator) file(args []cty.Value, _ cty.Type) (cty.Value, error) {
	text, err := readFile(e.resolve(args[0].AsString()))
	switch {
	case err != nil:
		return cty.NilVal, callError{"cannot read the file: " + err.Error(), fixPath}
	case isUTF16(text):
		return cty.NilVal, callError{"the file that this names is encoded as UTF-16", "Save it as UTF-8."}
	}
	return e.remember(strings.TrimRight(text, "\r\n")), nil
}

func (e *evaluator) remember(text string) cty.Value {
	e.fetched[cty.NormalizeString(text)] = text
	return cty.StringVal(text)
}

const fixPath = "Check the path and its permissions. A relative path starts at the configuration file's folder."

// resolve makes a path relative to the configuration file's folder.
func (e *evaluator) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(e.name), path)
}

// evaluate returns nil for null. After an error it returns a value that counts as set and has failed.
func (e *evaluator) evaluate(name string, expr hclsyntax.Expression) *value {
	v := &value{evaluator: e, setting: name, expr: expr}
	result, problems := expr.Value(e.context)
	for _, p := range problems {
		e.explain(p)
	}
	switch {
	case problems.HasErrors():
		v.failed = true
	case result.IsNull():
		return nil
	default:
		v.content = result
	}
	return v
}

func (e *evaluator) explain(p *hcl.Diagnostic) {
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](p); ok {
		if err, ok := errors.AsType[callError](call.FunctionCallError()); ok {
			e.fail(p.Expression.Range(), err.summary, err.fix)
			return
		}
	}
	if _, ok := p.Expression.(*hclsyntax.ScopeTraversalExpr); ok || p.Summary == "Variables not allowed" {
		e.fail(*p.Subject, "a bare word is not a value", `Put text in double quotes, and write $${ for ${ inside them. Read a variable with env("NAME").`)
		return
	}
	e.adopt(p, `Write a plain value, env("NAME"), env("NAME", "default") or file("path"). The functions take strings, and never null.`)
}

// original undoes HCL's Unicode normalization of an expression's text.
func (e *evaluator) original(expr hclsyntax.Expression, text string) string {
	raw, err := strconv.Unquote(e.text[expr.Range().Start.Byte:expr.Range().End.Byte])
	if err != nil {
		raw = e.fetched[text]
	}
	if cty.NormalizeString(raw) == text {
		return raw
	}
	return text
}
