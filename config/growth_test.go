// These large inputs take minutes under the race detector, and Load starts no goroutine.
//go:build !race

package config

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"weir/rules"
)

// allocated returns the bytes that loading a text allocates, whether or not it is valid.
func allocated(t *testing.T, text string) uint64 {
	t.Helper()
	path := write(t, t.TempDir(), "proxy.hcl", text)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _ = Load(path, Serving)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestPaddingIsCheap(t *testing.T) {
	for _, line := range []string{"\n", "\r\n", " \t\n", "#\n", "// a b c\n", "/**/\n", "/* a\n*/ # b\n"} {
		size := 1 << 20
		if line == "\n" {
			size = maxFileSize
		}
		copies := (size - 1000) / len(line)
		text := minimal + strings.Repeat(line, copies) + ruleWith(`match = "^a"`)
		if got := allocated(t, text); got > 20*uint64(size) {
			t.Errorf("padded with %q: allocated %d MiB", line, got>>20)
		}
		equal(t, loadText(t, text, Serving).Warnings[0].Line, 4+copies*strings.Count(line, "\n"))
	}
}

func TestMemoryGrowsInProportion(t *testing.T) {
	for name, c := range map[string]struct{ before, each, after string }{
		"warnings on one line": {"rule \"a\" {\nmaxlen = 1\nmatch = [", `"^a#", `, "]\n}"},
		"errors on one line":   {"rule \"a\" {\nmaxlen = 1\nmatch = [", `a#, `, "]\n}"},
		"unknown settings":     {"rule \"a\" {\n", "colour# = 1\n", "}"},
		"unknown blocks":       {"", "colour# {}\n", ""},
		"syntax errors":        {"", "a# = @\n", ""},
		"trailing comments":    {"", "rule \"#\" { // a\nmaxlen = 1 /* b */\nmatch = \"#:*\"\n}\n", ""},
		"equal rules":          {"", "rule \"a\" {\nmaxlen = 1\nmatch = \"*\"\n}\n", ""},
		"one pattern":          {"", "rule \"#\" {\nmaxlen = 1\nmatch = \"*\"\ndatabases = #\n}\n", ""},
	} {
		small, large := allocated(t, minimal+c.before+repeat(1000, c.each)+c.after), allocated(t, minimal+c.before+repeat(4000, c.each)+c.after)
		if large > 6*small {
			t.Errorf("%s: four times as many took %d bytes, against %d", name, large, small)
		}
	}
}

func TestOnlyTheFirstProblemsAreDescribed(t *testing.T) {
	warnings := loadText(t, ruleWith("match = ["+repeat(10000, `"^a#", `)+"]"), RulesOnly).Warnings
	equal(t, len(warnings), 101)
	equal(t, warnings[100].Summary, "9900 more, beyond the 100 shown")

	_, err := Load(write(t, t.TempDir(), "proxy.hcl", ruleWith("match = ["+repeat(500, `"^a#", `)+"]")+repeat(500, "a# = 1\n")), RulesOnly)
	found, _ := errors.AsType[Diagnostics](err)
	equal(t, len(found), 202)
	failures, _ := found.Count()
	equal(t, failures, 500)
	equal(t, found[199].Summary, `the top level has no setting "a99"`)
}

// searchShadows returns the work of checking n rules and then a copy of the first, and whether that was found.
func searchShadows(n int, pattern string) (work int, found bool) {
	list := make([]rules.Rule, n+1)
	for i := range list {
		list[i].Match = []string{strings.ReplaceAll(pattern, "#", strconv.Itoa(i%n))}
	}
	x := newPatternIndex(list)
	for i := range list {
		found = x.shadowing(i) != nil
		x.add(i)
	}
	return x.work, found
}

func TestSearchForShadowsIsBounded(t *testing.T) {
	for _, pattern := range []string{"tenant:#:*", "*:#:events", "app:*:#:events", "key:#", "a#:[0-9]", "*:#:*", "tenants:*:#:*:x"} {
		if work, found := searchShadows(10000, pattern); !found || work > 1000*10000 {
			t.Errorf("%s: found = %t after %d comparisons", pattern, found, work)
		}
	}
	_, found := searchShadows(1000, "[ab]:#:*")
	equal(t, found, true)
	work, _ := searchShadows(10000, "[ab]:#:*")
	equal(t, work, maxShadowWork)
}

func TestNumberOfRulesIsLimited(t *testing.T) {
	const rule = "rule \"r#\" {\n  match = \"*:rule#\"\n  maxlen = 1\n}\n\n"
	equal(t, len(loadText(t, minimal+repeat(maxRules, rule), Serving).Rules.Rules()), maxRules)

	text := minimal + repeat(maxRules+1, rule)
	_, err := Load(write(t, t.TempDir(), "proxy.hcl", text), Serving)
	if err == nil || !strings.Contains(err.Error(), "more than 25,000 rules") {
		t.Errorf("one rule too many: %v", err)
	}
	if got := allocated(t, text); got > 20*uint64(len(text)) {
		t.Errorf("the refusal allocated %d MiB, so it came after parsing", got>>20)
	}
}
