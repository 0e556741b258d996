package rules

import (
	"math"
	"slices"
)

// A node is part of a trie of all the patterns' atoms, stars and classes included.
// Patterns share a path for as long as they are alike, so a key is compared with that part once.
// Different classes at one place are tried in turn, so a search slows where there are thousands of them,
// as it does for a key that matches the beginnings of thousands of patterns.
type node struct {
	atom           // what leads here from the parent
	first  int     // the lowest rule that has a pattern through this node
	owners *owners // of the pattern that ends here, or nil
	star   *star   // nil unless the atom is one
	wins   bool    // the star ends a pattern of the rule first, in every database: no search need go further

	texts    []*node // the children with a text
	initials []byte  // the first byte of each, no two alike
	wild     []*node // the other children, in order of first
}

// A star is what a search needs at such a node. A segment is the atoms between a star and the next, or the pattern's end.
type star struct {
	before      glob // the segment that leads here
	beforeWidth int

	starts byteSet // the bytes with which the segments that follow can start
	inner  int     // how many of those segments lead to another star
	tail   int     // the greatest width of the others
}

// wildEdges finds a node's wild children while a trie is built.
type wildEdges map[wildEdge]*node

type wildEdge struct {
	parent *node
	star   bool
	class  byteSet
}

// insert returns the node at which a pattern ends. Rules must come in order.
func (n *node) insert(g glob, rule int, edges wildEdges) *node {
	last, start, width := new(star), 0, 0 // the segment in hand follows last; the first follows none
	for i, a := range g {
		if a.isStar() {
			n = n.addWild(a, rule, edges)
			if n.star == nil {
				n.star = &star{before: g[start:i], beforeWidth: width}
				last.inner++
			}
			last, start, width = n.star, i+1, 0
			continue
		}
		if i == start {
			last.starts.addStarts(a)
		}
		width += a.width()
		if a.class != nil {
			n = n.addWild(a, rule, edges)
		} else {
			n = n.addText(a.text, rule)
		}
	}
	last.tail = max(last.tail, width)
	return n
}

func (n *node) addWild(a atom, rule int, edges wildEdges) *node {
	edge := wildEdge{parent: n, star: a.isStar()}
	if a.class != nil {
		edge.class = *a.class
	}
	child := edges[edge]
	if child == nil {
		child = &node{atom: a, first: rule}
		edges[edge], n.wild = child, append(n.wild, child)
	}
	return child
}

func (n *node) addText(text string, rule int) *node {
	for text != "" {
		i := slices.Index(n.initials, text[0])
		if i < 0 {
			child := &node{atom: atom{text: text}, first: rule}
			n.texts, n.initials = append(n.texts, child), append(n.initials, text[0])
			return child
		}
		child, shared := n.texts[i], 1
		for shared < min(len(text), len(child.text)) && text[shared] == child.text[shared] {
			shared++
		}
		if shared < len(child.text) {
			n.texts[i] = &node{atom: atom{text: text[:shared]}, first: child.first, texts: []*node{child}, initials: []byte{child.text[shared]}}
			child.text = child.text[shared:]
		}
		n, text = n.texts[i], text[shared:]
	}
	return n
}

// owners are the rules that have one pattern.
type owners struct {
	rules      []int // in order
	everywhere int   // the first that lists no databases, or math.MaxInt
}

// with adds the rule at index i. o may be nil.
func (o *owners) with(i int, rule *Rule) *owners {
	if o == nil {
		o = &owners{everywhere: math.MaxInt}
	}
	o.rules = append(o.rules, i)
	if len(rule.Databases) == 0 {
		o.everywhere = min(o.everywhere, i)
	}
	return o
}

// firstIn returns the first of the rules that covers a database, or math.MaxInt.
func (o *owners) firstIn(s *Set, db int) int {
	if first := o.rules[0]; first == o.everywhere || db == UnknownDB || s.rules[first].Covers(db) {
		return first
	}
	// The lowest rule in both lists: each skips in turn to the other's first.
	for a, b := o.rules, s.naming[db]; len(b) > 0 && b[0] < o.everywhere; {
		i, found := slices.BinarySearch(a, b[0])
		if found {
			return b[0]
		}
		a, b = b, a[i:]
	}
	return o.everywhere
}
