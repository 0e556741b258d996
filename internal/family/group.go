package family

import (
	"cmp"
	"maps"
	"slices"
)

const (
	fewNames  = 3 // keys that make a wildcard of a word
	manyNames = 8 // the same, for a wildcard that would also match other families' keys

	fewOwners = 5   // different words after one of owners
	mostApart = 100 // names among IDs

	// An application has up to so many kinds of stream under one prefix: more if each kind has many streams.
	usualKinds, mostKinds = 20, 100
)

// A place is a word, and its position in a key.
type place struct {
	index int
	word  string
}

// A vocabulary is the words of some shapes of one layout.
type vocabulary struct {
	having  map[place][]*shape // of the words that only some have
	shared  map[int]string     // by position, those that all have
	choices map[int]int        // by position, how many others there are
}

func vocabularyOf(shapes []*shape) vocabulary {
	v := vocabulary{make(map[place][]*shape), make(map[int]string), make(map[int]int)}
	for _, s := range shapes {
		for i, p := range s.parts {
			if at := (place{i, p.word}); isWord(p) {
				v.having[at] = append(v.having[at], s)
			}
		}
	}
	for at, list := range v.having {
		if len(list) == len(shapes) {
			v.shared[at.index] = at.word
			delete(v.having, at)
		} else {
			v.choices[at.index]++
		}
	}
	return v
}

// byFrequency returns the words that may be kinds, the one that most keys have first.
func (v vocabulary) byFrequency() []place {
	keys, words := make(map[place]int64), make(map[string]bool)
	for at, list := range v.having {
		keys[at], words[at.word] = countKeys(list), true
	}
	if len(v.shared) > 0 && len(words) >= manyNames && 3*len(words) < 2*len(keys) { // as in chat:alice:bob, most stand in two places
		return nil
	}
	return slices.SortedFunc(maps.Keys(keys), func(a, b place) int {
		return cmp.Or(cmp.Compare(keys[b], keys[a]), cmp.Compare(a.index, b.index), cmp.Compare(a.word, b.word))
	})
}

// isKind reports whether a word that n of so many keys have tells what they are, and not whose.
func (v vocabulary) isKind(at place, n, of int64) bool {
	if n < 2 {
		return false
	}
	labelled, followed := owners.MatchString(v.shared[at.index-1]), v.shared[at.index+1] != ""
	switch {
	case len(v.shared) == 0: // a family needs some word
		return true
	case labelled && followed && v.choices[at.index] >= fewOwners: // as in shop:acme:orders:7
		return false
	case labelled || followed:
		return of <= n*usualKinds
	}
	return of <= n*min(max(usualKinds, 3*n), mostKinds)
}

// group merges shapes of one layout into families. The strays are too few to make one.
func group(shapes []*shape) (families, strays []*shape) {
	v, taken, left := vocabularyOf(shapes), make(map[*shape]bool), countKeys(shapes)
	isTaken := func(s *shape) bool { return taken[s] }
	for _, at := range v.byFrequency() {
		list := slices.DeleteFunc(v.having[at], isTaken)
		n := countKeys(list)
		if !v.isKind(at, n, left) {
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
	case v.shared[0] != "" && families == nil:
		needed = fewNames
	}
	if len(v.shared) == 0 || countKeys(strays) < needed {
		return families, strays
	}
	merged, apart := merge(strays)
	return append(families, merged), apart
}

// merge makes one shape of several, but leaves apart a few names among IDs, such as orders:dlq among orders:1 and the like.
func merge(shapes []*shape) (merged *shape, apart []*shape) {
	slices.SortStableFunc(shapes, func(a, b *shape) int { return cmp.Compare(b.keys, a.keys) })
	merged, others := shapes[0], shapes[1:]
	n := countKeys(others)
	if few := n < manyNames && merged.keys > n || n <= mostApart && merged.keys > 4*n; few && n == int64(len(others)) {
		return merged, others
	}
	for _, s := range others {
		merged.widen(s)
	}
	return merged, nil
}

func countKeys(shapes []*shape) (n int64) {
	for _, s := range shapes {
		n += s.keys
	}
	return n
}
