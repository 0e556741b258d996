package config

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"weir/internal/display"
	"weir/rules"
)

const (
	maxAnchor     = 32          // bytes of a pattern's literal text by which it is indexed
	maxShadowWork = 200_000_000 // comparisons of bytes and databases, at worst
)

// warnOfShadows reports each rule that earlier ones leave no key to. It is never wrong. It can miss a case
// that involves "?" or a class, and it gives up on thousands of patterns that no literal text tells apart.
func warnOfShadows(blocks []*block, list []rules.Rule) {
	x := newPatternIndex(list)
	for i, r := range list {
		if shadows := x.shadowing(i); shadows != nil {
			blocks[i].warn(blocks[i].header,
				fmt.Sprintf("rule %q never applies: its keys all go to %s", r.Name, strings.Join(shadows, " and ")),
				"The first rule that matches wins. Move this one up, or remove it.")
		} else {
			x.add(i)
		}
	}
}

// A patternIndex finds, among the rules added so far, the patterns that match all that another does.
type patternIndex struct {
	list     []rules.Rule
	byText   map[string]*indexedPattern
	byAnchor map[string][]*indexedPattern // those with a special character
	lengths  [maxAnchor + 1]bool          // of the anchors
	work     int
}

type indexedPattern struct {
	text     string
	users    []int      // the rules that have it, in order
	compiled *rules.Set // nil until it is needed
}

func newPatternIndex(list []rules.Rule) *patternIndex {
	return &patternIndex{list: list, byText: map[string]*indexedPattern{}, byAnchor: map[string][]*indexedPattern{}}
}

func (x *patternIndex) add(rule int) {
	for _, text := range x.list[rule].Match {
		p := x.byText[text]
		if p == nil {
			p = &indexedPattern{text: text}
			x.byText[text] = p
			if strings.ContainsAny(text, `*?[\`) {
				a := x.anchorFor(text)
				x.byAnchor[a], x.lengths[len(a)] = append(x.byAnchor[a], p), true
			}
		}
		p.users = append(p.users, rule)
	}
}

// anchorFor returns text that every key of a pattern holds: that which the fewest patterns have for their anchor.
func (x *patternIndex) anchorFor(pattern string) (best string) {
	if i := strings.IndexAny(pattern, `[\`); i >= 0 {
		pattern = pattern[:i]
	}
	for run := range strings.FieldsFuncSeq(pattern, func(r rune) bool { return r == '*' || r == '?' }) {
		n := min(len(run), maxAnchor)
		for _, a := range []string{run[:n], run[len(run)-n:]} {
			if best == "" || cmp.Or(len(x.byAnchor[a])-len(x.byAnchor[best]), len(best)-len(a)) < 0 {
				best = a
			}
		}
	}
	return best
}

// anchorsIn yields the anchors that a key holds, each once.
func (x *patternIndex) anchorsIn(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := map[string]bool{}
		for n, used := range x.lengths {
			for i := 0; used && i+n <= len(key); i++ {
				if a := key[i : i+n]; x.byAnchor[a] != nil && !seen[a] {
					seen[a] = true
					if !yield(a) {
						return
					}
				}
			}
		}
	}
}

// afford reports whether the search may go on with more work.
func (x *patternIndex) afford(times, each int) bool {
	if each > 0 && times > (maxShadowWork-x.work)/each {
		x.work = maxShadowWork
		return false
	}
	x.work += times * each
	return true
}

// covering returns the patterns that match every key that this one does.
//
// It takes the pattern's own text for a key. That is sound against patterns whose only
// wildcard is "*", because nothing else in them can match the text's "*" or "?".
func (x *patternIndex) covering(pattern string) (found []*indexedPattern) {
	if same := x.byText[pattern]; same != nil {
		found = append(found, same)
	}
	key := pattern
	if i := strings.IndexAny(pattern, `[\`); i >= 0 {
		key = pattern[:i] + "*"
	}
	literal, bytes := !strings.ContainsAny(key, "*?"), []byte(key)
	for a := range x.anchorsIn(key) {
		for _, wider := range x.byAnchor[a] {
			if !x.afford(len(key)+1, len(wider.text)) {
				return found
			}
			if (literal || !strings.ContainsAny(wider.text, `?[\`)) && wider.matches(bytes) {
				found = append(found, wider)
			}
		}
	}
	return found
}

func (p *indexedPattern) matches(key []byte) bool {
	if p.compiled == nil {
		p.compiled = rules.NewSet([]rules.Rule{{Match: []string{p.text}}})
	}
	return p.compiled.Match(key, 0) != nil
}

// firstUser returns the first rule that has one of the patterns and covers a database, or -1.
func (x *patternIndex) firstUser(patterns []*indexedPattern, db int) int {
	first := -1
	for _, p := range patterns {
		for _, rule := range p.users {
			if !x.afford(1, 10+len(x.list[rule].Databases)) {
				return -1
			}
			if x.list[rule].Covers(db) {
				if first < 0 || rule < first {
					first = rule
				}
				break
			}
		}
	}
	return first
}

// shadowing returns the quoted names of the added rules that together take every key of another, or nil.
func (x *patternIndex) shadowing(rule int) (names []string) {
	databases := x.list[rule].Databases
	if databases == nil {
		databases = []int{rules.UnknownDB} // covered only by a rule for all databases
	}
	var takers []int
	for _, pattern := range x.list[rule].Match {
		covering := x.covering(pattern)
		for _, db := range databases {
			first := x.firstUser(covering, db)
			if first < 0 || !x.afford(1, len(takers)) {
				return nil
			}
			if !slices.Contains(takers, first) {
				takers = append(takers, first)
			}
		}
	}
	for _, taker := range takers {
		names = append(names, strconv.Quote(display.Clip(x.list[taker].Name, maxSnippet)))
	}
	return names
}
