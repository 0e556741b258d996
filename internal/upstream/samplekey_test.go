package upstream

import (
	"regexp"
	"testing"

	"weir/rules"
)

func TestSampleKey(t *testing.T) {
	random := regexp.MustCompile(`weir-probe-[A-Z2-7]{26}`)
	for pattern, want := range map[string]string{
		`orders`:      "orders",
		`orders:?:*`:  "orders:x:RANDOM",
		`\[eu\]:*`:    "[eu]:RANDOM",
		`a\*\?\\`:     `a*?\`,
		`a\\*`:        `a\RANDOM`,
		`a\`:          `a\`,
		`shard[1-9]*`: "shard1RANDOM",
		`a[*]`:        "a*",
		`a[^0-9]`:     "a:",
		`a[\]*]b`:     "a]b",
		`a[A-]*]b`:    "aAb",
		`a[b*`:        "ab",
	} {
		key, ok := SampleKey(pattern)
		if got := random.ReplaceAllString(key, "RANDOM"); !ok || got != want {
			t.Errorf("SampleKey(%q) = %q, %t; want %q", pattern, got, ok, want)
		}
		if absent, ok := AbsentKey(pattern); ok != random.MatchString(key) || ok != random.MatchString(absent) {
			t.Errorf("AbsentKey(%q) = %q, %t", pattern, absent, ok)
		}
	}
	if key, ok := SampleKey("*[]"); ok {
		t.Errorf("a pattern with an empty class gives %q", key)
	}
	if key, ok := AbsentKey("*[]"); ok {
		t.Errorf("a pattern with an empty class gives the absent key %q", key)
	}
}

func TestSampleKeyMatchesEveryShortPattern(t *testing.T) {
	var try func(pattern string)
	try = func(pattern string) {
		set := rules.NewSet([]rules.Rule{{Match: []string{pattern}}})
		if key, ok := SampleKey(pattern); ok && set.Match([]byte(key), 0) == nil {
			t.Fatalf("%q does not match its sample, %q", pattern, key)
		}
		if len(pattern) < 5 {
			for _, c := range `a*?[]^-\` {
				try(pattern + string(c))
			}
		}
	}
	try("")
}
