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
	Single bool   // it has no star, and so names one key
	Within string // if it is Single, the wider pattern that would get its key, unless that is Rest

	fixed int // bytes that are no wildcard
}

// Patterns returns the families in the order that rules for them need: a pattern comes before any
// that is wider. The last is [Rest]. Call it once, after the last key.
func (f *Finder) Patterns() []Pattern {
	var starred, singles []Pattern
	var keys []string                             // of singles
	seen := map[string]bool{Rest: true, "": true} // no pattern but Rest can name the empty key
	for _, s := range f.families() {
		p := s.pattern()
		switch {
		case seen[p.Glob]:
		case p.Single:
			singles, keys = append(singles, p), append(keys, s.text())
		case len(starred) < maxFamilies:
			starred = append(starred, p)
		}
		seen[p.Glob] = true
	}
	slices.SortStableFunc(starred, func(a, b Pattern) int { return cmp.Compare(b.fixed, a.fixed) })

	wide := make([]rules.Rule, len(starred))
	for i, p := range starred {
		wide[i].Match = []string{p.Glob}
	}
	set := rules.NewSet(wide)
	for i, key := range keys {
		if rule := set.Match([]byte(key), 0); rule != nil {
			singles[i].Within = rule.Match[0]
		}
	}
	if len(singles) > maxSingles {
		singles = slices.DeleteFunc(singles, func(p Pattern) bool { return p.Within != "" })
	}
	if len(singles) > maxSingles {
		singles = nil
	}
	return slices.Concat(singles, starred, []Pattern{{Glob: Rest}})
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
