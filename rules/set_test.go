package rules

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// plainMatch matches a key that is not empty by trying every way.
func plainMatch(pattern, key string) bool {
	switch {
	case pattern == "":
		return key == ""
	case pattern[0] == '*':
		return plainMatch(pattern[1:], key) || key != "" && plainMatch(pattern, key[1:])
	case key == "":
		return false
	case pattern[0] == '[':
		class, rest := compileClass(pattern[1:])
		return class.has(key[0]) && plainMatch(rest, key[1:])
	}
	return (pattern[0] == '?' || pattern[0] == key[0]) && plainMatch(pattern[1:], key[1:])
}

func plainMatching(set *Set, key string, db int) (found []*Rule) {
	matches := func(pattern string) bool {
		if key == "" {
			return pattern == "" || pattern == "*"
		}
		return plainMatch(pattern, key)
	}
	for _, r := range set.Rules() {
		if (db == UnknownDB || r.Covers(db)) && slices.ContainsFunc(r.Match, matches) {
			found = append(found, r)
		}
	}
	return found
}

func TestSetAgreesWithTryingEachRule(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	text := func(most int, parts ...string) (text string) {
		for range rng.IntN(most + 1) {
			text += parts[rng.IntN(len(parts))]
		}
		return text
	}
	for range 1500 {
		list, longest := make([]Rule, 1+rng.IntN(30)), 1+rng.IntN(8)
		for i := range list {
			for range 1 + rng.IntN(2) {
				list[i].Match = append(list[i].Match, text(longest, "a", "a", "b", "ab", "c", "*", "*", "*", "?", "[ab]", "[^a]", "[]"))
			}
			for range rng.IntN(3) {
				list[i].Databases = append(list[i].Databases, rng.IntN(4))
			}
		}
		set := NewSet(list)
		for range 30 {
			key, db := text(10, "a", "a", "b", "c"), rng.IntN(6)-1
			want := plainMatching(set, key, db)
			if !slices.Equal(set.Matching([]byte(key), db), want) || set.Match([]byte(key), db) != append(want, nil)[0] {
				t.Fatalf("%q in database %d does not get the %d rules that match it, of %+v", key, db, len(want), list)
			}
		}
	}
}

func stepsFor(set *Set, key string, db int) int {
	q := search{set: set, key: []byte(key), db: db}
	q.run()
	return q.steps
}

// A shape gives the pattern of each of many rules, and a key for it.
type shape func(i int) (pattern, key string)

func numbered(pattern string) shape {
	return func(i int) (string, string) {
		p := strings.ReplaceAll(pattern, "#", fmt.Sprint(i))
		return p, strings.ReplaceAll(p, "*", "tenant:42")
	}
}

var shapes = map[string]shape{
	"prefix": numbered("e#:*"),
	"suffix": numbered("*:e#"),
	"infix":  numbered("*:e#:*"),
	"middle": numbered("t:*:e#:*:x"),
	"classes": func(i int) (pattern, key string) {
		key = fmt.Sprintf("%04d", i)
		return "[x" + strings.Join(strings.Split(key, ""), "][x") + "]", key
	},
	"marks": func(i int) (pattern, key string) {
		bits := fmt.Sprintf("%014b", i)
		return strings.NewReplacer("0", "a", "1", "?").Replace(bits), strings.NewReplacer("0", "a", "1", "b").Replace(bits)
	},
}

func (s shape) set(n int) *Set {
	list := make([]Rule, n)
	for i := range list {
		pattern, _ := s(i)
		list[i].Match = []string{pattern}
	}
	return NewSet(list)
}

func TestManyRulesTakeFewSteps(t *testing.T) {
	const n, most = 10_000, 60
	for name, shape := range shapes {
		set := shape.set(n)
		var all Rule
		for _, r := range set.Rules() {
			all.Match = append(all.Match, r.Match...)
		}
		oneRule := NewSet([]Rule{all})
		for i := 0; i < n; i += 101 {
			_, key := shape(i)
			if set.Match([]byte(key), 0) != set.Rules()[i] {
				t.Fatalf("%s: %q does not get rule %d", name, key, i)
			}
			if steps := max(stepsFor(set, key, 0), stepsFor(oneRule, key, 0)); steps > most {
				t.Fatalf("%s: %q takes %d steps", name, key, steps)
			}
		}
		_, text := shape(n - 1)
		key := []byte(text)
		if allocs := testing.AllocsPerRun(10, func() { set.Match(key, 0) }); allocs > 0 {
			t.Errorf("%s: a match allocates", name)
		}
	}
}

func TestLongKeysTakeStepsInProportion(t *testing.T) {
	key := strings.Repeat("a", 64<<10)
	for _, c := range []struct {
		patterns []string
		most     int
	}{
		{[]string{"*b", "*ab"}, 10},
		{[]string{strings.Repeat("*a", 1000) + "*b"}, 5000},
		{[]string{"*a*a*a*a*b*", "*a*a*a*b*", "*a*a*b*", "*a*b*", "*b*"}, 20 * len(key)},
		{[]string{"*a?a*b*", "*aa*b*", "*?a*b*", "*b*"}, 20 * len(key)},
	} {
		if steps := stepsFor(NewSet([]Rule{{Match: c.patterns}}), key, 0); steps > c.most {
			t.Errorf("%.20q takes %d steps", c.patterns, steps)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for name, shape := range shapes {
		for _, n := range []int{1, 10_000} {
			_, text := shape(n - 1)
			set, key := shape.set(n), []byte(text)
			b.Run(fmt.Sprintf("%s/rules=%d", name, n), func(b *testing.B) {
				for b.Loop() {
					set.Match(key, 0)
				}
			})
		}
	}
}
