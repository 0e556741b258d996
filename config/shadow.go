package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"weir/internal/display"
	"weir/rules"
)

const (
	maxAnchor     = 32          // bytes of a pattern's start or end by which it is indexed
	maxShadowWork = 200_000_000 // comparisons of bytes and databases, at worst
)

// warnOfShadows reports each rule that earlier ones leave no key to. It is never wrong. It can miss a case
// that involves "?" or a class, and it gives up on thousands of patterns that only their middles tell apart.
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
	byAnchor map[anchor][]*indexedPattern // those with a special character
	work     int
}

type indexedPattern struct {
	text     string
	users    []int      // the rules that have it, in order
	compiled *rules.Set // nil until it is needed
}

// An anchor is text with which every key of a pattern starts, or ends.
type anchor struct {
	text  string
	atEnd bool
}

func newPatternIndex(list []rules.Rule) *patternIndex {
	return &patternIndex{list: list, byText: map[string]*indexedPattern{}, byAnchor: map[anchor][]*indexedPattern{}}
}

func (x *patternIndex) add(rule int) {
	for _, text := range x.list[rule].Match {
		p := x.byText[text]
		if p == nil {
			p = &indexedPattern{text: text}
			x.byText[text] = p
			if a, special := anchorOf(text); special {
				x.byAnchor[a] = append(x.byAnchor[a], p)
			}
		}
		p.users = append(p.users, rule)
	}
}

// anchorOf returns the longer of a pattern's literal ends, if it has a special character.
func anchorOf(pattern string) (a anchor, special bool) {
	first := strings.IndexAny(pattern, `*?[\`)
	if first < 0 {
		return anchor{}, false
	}
	end := pattern[strings.LastIndexAny(pattern, `*?`)+1:]
	if len(end) > first && !strings.ContainsAny(pattern, `[\`) {
		return anchor{end[max(0, len(end)-maxAnchor):], true}, true
	}
	return anchor{pattern[:min(first, maxAnchor)], false}, true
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
	for n := range min(len(key), maxAnchor) + 1 {
		for _, a := range []anchor{{key[:n], false}, {key[len(key)-n:], true}} {
			for _, wider := range x.byAnchor[a] {
				if !x.afford(len(key)+1, len(wider.text)) {
					return found
				}
				if (literal || !strings.ContainsAny(wider.text, `?[\`)) && wider.matches(bytes) {
					found = append(found, wider)
				}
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
