package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"weir/rules"
)

var (
	// A bare ".*" is no sign: "orders.*" is a good glob for keys with dots.
	regexpSigns = regexp.MustCompile(`^\^|\$$|(^|[:_/-])\.\*|\.\+|\]\+|\\[dws]|\(.*\|.*\)`)
	shellSigns  = regexp.MustCompile(`\{.*,.*\}|\[!|\[\[:`)
)

func (v *value) pattern() string {
	const fix = "Patterns are Redis globs, with only *, ?, [abc], [^abc] and \\. For alternatives, list several patterns."
	pattern := v.nonEmpty()
	if regexpSigns.MatchString(pattern) {
		v.caution("looks like a regular expression", fix)
	} else if shellSigns.MatchString(pattern) {
		v.caution("looks like a shell pattern", fix)
	}
	return pattern
}

// warnOfShadows reports each rule that earlier ones leave no key to.
// It can miss a case that involves "?" or a class, but it is never wrong.
func warnOfShadows(blocks []*block, list []rules.Rule) {
	index := indexPatterns(list)
	for i, r := range list {
		if shadows := index.shadowing(list, i); shadows != nil {
			blocks[i].warn(blocks[i].header,
				fmt.Sprintf("rule %q never applies: its keys all go to %s", r.Name, strings.Join(shadows, " and ")),
				"The first rule that matches wins. Move this one up, or remove it.")
		}
	}
}

// A patternIndex finds the patterns that match all that another does.
type patternIndex struct {
	patterns *rules.Set       // one rule for each distinct pattern
	users    map[string][]int // the rules that have each pattern, in order
}

func indexPatterns(list []rules.Rule) patternIndex {
	var distinct []rules.Rule
	users := map[string][]int{}
	for i, r := range list {
		for _, pattern := range r.Match {
			if users[pattern] == nil {
				distinct = append(distinct, rules.Rule{Match: []string{pattern}})
			}
			users[pattern] = append(users[pattern], i)
		}
	}
	return patternIndex{rules.NewSet(distinct), users}
}

// covering returns, in order, the rules with a pattern that matches every key that this one does.
//
// It takes the pattern's own text for a key. That is sound against patterns whose only
// wildcard is "*", because nothing else in them can match the text's "*" or "?".
func (x patternIndex) covering(pattern string) []int {
	key := pattern
	if i := strings.IndexAny(pattern, `[\`); i >= 0 {
		key = pattern[:i] + "*"
	}
	found := slices.Clone(x.users[pattern])
	for _, r := range x.patterns.Matching([]byte(key), 0) {
		if wider := r.Match[0]; !strings.ContainsAny(key, "*?") || !strings.ContainsAny(wider, `?[\`) {
			found = append(found, x.users[wider]...)
		}
	}
	slices.Sort(found)
	return found
}

// shadowing returns the quoted names of the rules that together take every key of list[i], or nil.
func (x patternIndex) shadowing(list []rules.Rule, i int) (names []string) {
	databases := list[i].Databases
	if databases == nil {
		databases = []int{rules.UnknownDB} // covered only by a rule for all databases
	}
	for _, pattern := range list[i].Match {
		covering := x.covering(pattern)
		for _, db := range databases {
			first := slices.IndexFunc(covering, func(j int) bool { return j < i && list[j].Covers(db) })
			if first < 0 {
				return nil
			}
			if name := strconv.Quote(list[covering[first]].Name); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}
