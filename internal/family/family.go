// Package family finds the patterns behind a great many keys, such as tenant:*:events. It does no I/O.
//
// A key is split into parts. Numbers, UUIDs and hash tags are known to vary. Of the other parts, only
// frequency tells a kind from a name: a word that a good share of like keys have in one place
// starts a family of its own, and the rare words that are left make a wildcard.
package family

import (
	"cmp"
	"maps"
	"slices"

	"weir/rules"
)

const (
	maxShapes = 10_000 // held between two groupings

	// Keys beyond these are left to [Rest].
	maxFamilies = 200
	maxSingles  = 1000

	fewNames  = 3 // keys that make a wildcard of a word
	manyNames = 8 // the same, for a wildcard that would also match other families' keys
)

// Rest is the pattern of the keys that are in no family.
const Rest = "*"

// A Finder takes any number of keys in bounded memory. The zero value is ready for use.
type Finder struct{ shapes map[string]*shape }

// Add takes in one key.
func (f *Finder) Add(key string) {
	if len(f.shapes) >= maxShapes {
		families := f.families()
		clear(f.shapes)
		for _, s := range families[:min(len(families), maxShapes/2)] {
			f.insert(s)
		}
	}
	f.insert(shapeOf(key))
}

func (f *Finder) insert(s *shape) {
	if f.shapes == nil {
		f.shapes = make(map[string]*shape)
	}
	id := s.id()
	if same := f.shapes[id]; same != nil {
		same.widen(s)
	} else {
		f.shapes[id] = s
	}
}

// A Pattern is a glob for one family. It is valid UTF-8.
type Pattern struct {
	Glob   string
	Single bool // it has no star, and so names one key

	fixed int // bytes that are no wildcard
}

// Patterns returns the families in the order that rules for them need: a pattern comes before any
// that is wider. The last is [Rest]. Call it once, after the last key.
func (f *Finder) Patterns() []Pattern {
	var starred, singles []Pattern
	var wide []rules.Rule
	var keys []string                             // of singles
	seen := map[string]bool{Rest: true, "": true} // no pattern but Rest can name the empty key
	for _, s := range f.families() {
		p := s.pattern()
		switch {
		case seen[p.Glob]:
		case p.Single:
			singles, keys = append(singles, p), append(keys, s.text())
		case len(starred) < maxFamilies:
			starred, wide = append(starred, p), append(wide, rules.Rule{Match: []string{p.Glob}})
		}
		seen[p.Glob] = true
	}
	slices.SortStableFunc(starred, func(a, b Pattern) int { return cmp.Compare(b.fixed, a.fixed) })

	var patterns []Pattern
	set := rules.NewSet(wide)
	for i, p := range singles {
		if set.Match([]byte(keys[i]), 0) == nil {
			patterns = append(patterns, p)
		}
	}
	if len(patterns) > maxSingles {
		patterns = nil
	}
	return append(append(patterns, starred...), Pattern{Glob: Rest})
}

// families merges the shapes, and returns those that are left, the one with the most keys first.
func (f *Finder) families() []*shape {
	type layout struct {
		separator string
		parts     int
	}
	alike := make(map[layout][]*shape)
	for _, id := range slices.Sorted(maps.Keys(f.shapes)) {
		s := f.shapes[id]
		l := layout{s.separator, len(s.parts)}
		alike[l] = append(alike[l], s)
	}
	var all []*shape
	for _, shapes := range alike {
		families, strays := group(shapes)
		all = append(append(all, families...), strays...)
	}
	slices.SortFunc(all, func(a, b *shape) int {
		if a.keys != b.keys {
			return cmp.Compare(b.keys, a.keys)
		}
		return cmp.Compare(a.text(), b.text())
	})
	return all
}

// A place is a word, and its position in a key.
type place struct {
	index int
	word  string
}

// group merges shapes of one layout into families. The strays are too few to make one.
func group(shapes []*shape) (families, strays []*shape) {
	having := make(map[place][]*shape)
	for _, s := range shapes {
		for i, p := range s.parts {
			if p.word != "" {
				having[place{i, p.word}] = append(having[place{i, p.word}], s)
			}
		}
	}
	var related, sameStart bool // by a word that they all have
	weight := make(map[place]int64)
	for at, list := range having {
		if len(list) == len(shapes) {
			related, sameStart = true, sameStart || at.index == 0
		} else {
			weight[at] = countKeys(list)
		}
	}

	taken, left := make(map[*shape]bool), countKeys(shapes)
	isTaken := func(s *shape) bool { return taken[s] }
	for _, at := range slices.SortedFunc(maps.Keys(weight), func(a, b place) int {
		return cmp.Or(cmp.Compare(weight[b], weight[a]), cmp.Compare(a.index, b.index), cmp.Compare(a.word, b.word))
	}) {
		list := slices.DeleteFunc(having[at], isTaken)
		n := countKeys(list)
		if n < 2 || related && !isKind(n, left) {
			continue
		}
		for _, s := range list {
			taken[s] = true
		}
		found, few := group(list)
		families, strays, left = append(families, found...), append(strays, few...), left-n
	}
	strays = append(strays, slices.DeleteFunc(slices.Clone(shapes), isTaken)...)

	needed := int64(manyNames)
	switch {
	case len(shapes) == 1:
		needed = 2
	case sameStart && families == nil:
		needed = fewNames
	}
	if !related || countKeys(strays) < needed {
		return families, strays
	}
	for _, s := range strays[1:] {
		strays[0].widen(s)
	}
	return append(families, strays[0]), nil
}

// isKind reports whether a word that n of so many keys have tells what they are, and not whose.
// An application has up to some 20 kinds of stream, or up to 100 if each has many streams.
func isKind(n, of int64) bool { return of <= n*min(max(20, n), 100) }

func countKeys(shapes []*shape) (n int64) {
	for _, s := range shapes {
		n += s.keys
	}
	return n
}
