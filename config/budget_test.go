// These large inputs take minutes under the race detector, and Load starts no goroutine.
//go:build !race

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// repeat joins n copies of a text, in which each # stands for the copy's number.
func repeat(n int, text string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.ReplaceAll(text, "#", fmt.Sprint(i)))
	}
	return b.String()
}

func nest(n int, before, inner, after string) string {
	return strings.Repeat(before, n) + inner + strings.Repeat(after, n)
}

const ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"

func TestCostlyExpressionsAreRefused(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "big", strings.Repeat("x", maxFileSize))
	write(t, dir, "blank", strings.Repeat("\n", maxFileSize))
	write(t, dir, "huge", strings.Repeat("x", maxFileSize+1))
	write(t, dir, "digits", strings.Repeat("9", 1<<20))
	t.Setenv("WEIR_TEST_HUGE", "1e99999999")
	const steps, numbers = "more than 1,000,000 steps", "1e-30 to 1e30"
	tenfold := "[" + strings.Repeat("x, ", 10) + "]"
	for name, c := range map[string]struct{ expr, want string }{
		"nested for":           {nest(9, "[for x in "+ten+" : ", `"a"`, "]"), steps},
		"nested object for":    {nest(9, "{for x in "+ten+" : x => ", `"a"`, "}"), steps},
		"for that keeps none":  {nest(9, "[for x in "+ten+" : x if ", "[]", " == null]"), steps},
		"template for":         {`"` + nest(9, "%{for x in "+ten+"}", "", "%{endfor}") + `"`, steps},
		"branch not taken":     {`true ? "a" : ` + nest(9, "[for x in "+ten+" : ", `"a"`, "][0]"), steps},
		"errors in a loop":     {nest(9, "[for x in "+ten+" : ", "typo", "]"), steps},
		"splats":               {nest(9, ten+"[*][", "0", "][0]"), steps},
		"growing text":         {`[for x in ["a"] : ` + nest(12, `[for x in ["`+strings.Repeat("${x}", 10)+`"] : `, "x", "]") + "]", steps},
		"growing lists":        {`[for x in ["a"] : ` + nest(12, "[for x in ["+tenfold+"] : ", "x == x", "]") + "]", steps},
		"growing types":        {`[for x in ["a"] : ` + nest(12, "[for x in [true ? null : "+tenfold+"] : ", "1", "]") + "]", steps},
		"long branches":        {"true ? [] : [" + strings.Repeat(`"a", true, `, 10000) + "]", steps},
		"fractions":            {nest(9, "[for x in "+ten+" : ", `"a${1 / 3e29}"`, "]"), steps},
		"a large file, often":  {"[" + strings.Repeat(`file("big"), `, 1000) + "]", steps},
		"a blank file, often":  {"[" + strings.Repeat(`file("blank"), `, 1000) + "]", steps},
		"too large, often":     {"[" + strings.Repeat(`file("huge"), `, 1000) + "]", steps},
		"huge":                 {`"a${1e99999999}"`, numbers},
		"tiny":                 {`"a${1e-99999999}"`, numbers},
		"infinite":             {`"a${1 / 0}"`, numbers},
		"product":              {`"a${1e20 * 1e20}"`, numbers},
		"quotient":             {`"a${1e-20 / 1e20}"`, numbers},
		"squares":              {`[for x in [10] : ` + nest(25, "[for x in [x * x] : ", `"a${x}"`, "]") + "]", numbers},
		"remainder":            {`1e99999999 % 7`, numbers},
		"text in a sum":        {`"1e99999999" + 1`, numbers},
		"text in a remainder":  {`7 % "1e-99999999"`, numbers},
		"text negated":         {`-"1e99999999"`, numbers},
		"binary exponent":      {`"1p999999999" % 7`, numbers},
		"variable":             {`env("WEIR_TEST_HUGE") % 7`, numbers},
		"long digits":          {`file("digits") + 1`, numbers},
		"long digits and junk": {`"${file("digits")}x" > 1`, numbers},
		"comparison":           {`1e-99999999 == 2e-99999999`, numbers},
		"unified with text":    {`true ? 1e99999999 : "a"`, numbers},
		"unified in a list":    {`true ? [1e99999999] : ["a"]`, numbers},
		"constant key":         {`{ a = 1 }[1e99999999]`, numbers},
		"constant index":       {`[1]["1e99999999"]`, numbers},
		"index of a variable":  {`[for x in [{}] : x[1e99999999]]`, numbers},
		"index in a splat":     {`[{}][*][1e99999999]`, numbers},
		"dotted index":         {`{ a = 1 }.1e99999999`, numbers},
		"computed index":       {`[1][env("WEIR_TEST_HUGE")]`, numbers},
		"object key":           {`{ 1e99999999 = 1 }`, numbers},
		"computed object key":  {`{ (1e99999999) = 1 }`, numbers},
		"argument":             {`env(1e99999999)`, numbers},
		"expanded argument":    {`env([1e99999999]...)`, numbers},
		"alone in quotes":      {`"${1e99999999}"`, numbers},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load(write(t, dir, "proxy.hcl", ruleWith("match = "+c.expr)), RulesOnly)
			if message := fmt.Sprint(err); strings.Count(message, c.want) != 1 || len(message) > 2000 {
				t.Errorf("want a short error with %q, got:\n%.2000s", c.want, message)
			}
		})
	}
}

func TestSettingsShareOneBudget(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "big", strings.Repeat("x", maxFileSize))
	costly := "rule \"#\" {\nmatch = \"#\"\nmaxlen = " + nest(3, "[for x in "+ten+" : ", "1", "][0]") + "\n}\n"
	equal(t, len(loadText(t, repeat(5, costly), RulesOnly).Rules.Rules()), 5)
	for _, text := range []string{
		repeat(500, costly),
		repeat(500, "listen {\naddress = \"[::1]:0\"\ntls {\ncert_file = \"big\"\nkey_file = \"big\"\n}\n}\n"),
	} {
		_, err := Load(write(t, dir, "proxy.hcl", minimal+text), Serving)
		if message := fmt.Sprint(err); strings.Count(message, "error:") != 1 || !strings.Contains(message, "1,000,000 steps") {
			t.Errorf("want one error, which names the limit, got:\n%.2000s", message)
		}
	}
}

func TestOrdinaryLoopsFitTheBudget(t *testing.T) {
	names := func(n int) string { return "[" + repeat(n, `"customer-number-#", `) + "]" }
	for _, c := range []struct {
		expr     string
		patterns int
		last     string
	}{
		{"[for name in " + names(20000) + ` : "orders:${name}:*"]`, 20000, "orders:customer-number-19999:*"},
		{"[for i, name in " + names(5000) + ` : "${name}:${i}" if i % 2 == 0]`, 2500, "customer-number-4998:4998"},
		{"true ? [for name in " + names(4000) + ` : "${name}:*"] : ["none"]`, 4000, "customer-number-3999:*"},
		{"[for a in " + names(50) + ` : [for b in ` + names(50) + ` : "${a}:${b}"][49]]`, 50, "customer-number-49:customer-number-49"},
		{names(45000), 45000, "customer-number-44999"},
	} {
		got := loadText(t, ruleWith("match = "+c.expr), RulesOnly).Rules.Rules()[0].Match
		equal(t, len(got), c.patterns)
		equal(t, got[len(got)-1], c.last)
	}
}

func TestExpressionsMeanWhatTheyDoInHCL(t *testing.T) {
	for _, expr := range []string{
		`"a${10 * 1000}:${1e6}:${7 % 4}:${1 / 4}:${-(2 - 5)}:${"2" + 1}:${1e30}:${0}"`,
		`"%{for i, x in ["a", "b"]}${i}${x}%{if i < 1},%{else}.%{endif}%{endfor}"`,
		`"a  ${~ "b" ~}  c $${d} %%{e} $ % $$ \u00e9\t\"\\"`,
		`"é ${~ "" ~} é$ ${~ "" }"`,
		`{ a = { "b" = ["x", "y"] }, null = 1 }.a["b"].1`,
		`{ größe = "a" }["größe"]`,
		`{ "größe" = "a" }.größe`,
		`[for k, v in { größe = 1, ("a") = 2, "b${1}" = 3 } : "${k}${v}"][2]`,
		`[for größe in ["a"] : { (größe) = größe }][0].a`,
		`{ for x in ["a", "b", "a"] : x => x... }["a"][1]`,
		`([{ a = [{ b = "x" }] }][*].a[*].b)[0][0]`,
		`([{ a = "x" }].*.a)[0]`,
		`"12e4567" == "12e4567" && !(1 >= 2) || typo ? "a" : typo`,
		`true ? 1 : "a"`,
	} {
		parsed, problems := hclsyntax.ParseExpression([]byte(expr), "", hcl.InitialPos)
		want, more := parsed.Value(nil)
		if problems = problems.Extend(more); problems.HasErrors() {
			t.Fatalf("%s: %v", expr, problems)
		}
		equal(t, loadText(t, ruleWith("match = "+expr), RulesOnly).Rules.Rules()[0].Match, []string{want.AsString()})
	}
}

// Password managers hand secrets over in pipes.
func TestSettingsMayNamePipesAndDevices(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	passwordIn := func(path string) string {
		return write(t, dir, "proxy.hcl", fmt.Sprintf("upstream {\naddress = \"redis.internal:1\"\npassword = file(%q)\n}", path))
	}
	written := make(chan error, 1)
	go func() { written <- os.WriteFile(pipe, []byte("hunter2\n"), 0o600) }()
	equal(t, mustLoad(t, passwordIn(pipe), Sweeping).Upstream.Password, "hunter2")
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	if _, err := Load(passwordIn("/dev/zero"), Sweeping); !strings.Contains(fmt.Sprint(err), "larger than 10 MiB") {
		t.Errorf("an endless device: got %v", err)
	}
}
