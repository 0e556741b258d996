package rules

import (
	"math"
	"slices"
)

// A search takes one key through a set's trie.
//
// Only the first place at which a star is reached matters, since the star can take whatever
// lies before a later one. So a search enters each star once at most, and its steps are at
// worst in proportion to the key's length times the patterns'.
type search struct {
	set *Set
	key []byte
	db  int

	best int    // the lowest rule found; paths that have no lower one are left out
	all  *[]int // if set, it gets the owners of every pattern that matches, and best stays

	from    int // where in the key the latest star was entered
	unfound int // how many of its inner segments have yet to be found

	steps int // for tests, which cannot go by time
}

func (q *search) run() {
	q.best, q.unfound = len(q.set.rules), math.MaxInt
	if len(q.key) == 0 {
		q.accept(q.set.empty)
	} else {
		q.walk(&q.set.root, 0)
	}
}

func (q *search) accept(o *owners) {
	switch {
	case o == nil:
	case q.all != nil:
		*q.all = append(*q.all, o.rules...)
	default:
		q.best = min(q.best, o.firstIn(q.set, q.db))
	}
}

// walk goes on from a node that has matched the key up to k. It tries the children
// in the order of their first rules, so that a match rules out as many others as it can.
func (q *search) walk(n *node, k int) {
	for {
		q.steps++
		if k == len(q.key) {
			q.accept(n.owners)
		}
		var next *node
		if k < len(q.key) {
			i := slices.Index(n.initials, q.key[k])
			if i >= 0 && hasPrefix(q.key[k:], n.texts[i].text) {
				next = n.texts[i]
			}
		}
		for i, w := range n.wild {
			q.steps++
			if next != nil && next.first < min(w.first, q.best) {
				q.walk(next, k+next.width())
				next = nil
			}
			if w.first >= q.best {
				break
			}
			switch {
			case w.wins && q.all == nil:
				q.best = w.first
			case w.star != nil:
				q.enter(w, k)
			case k == len(q.key) || !w.class.has(q.key[k]):
			case next == nil && i == len(n.wild)-1:
				next = w // a run of classes takes no stack
			default:
				q.walk(w, k+1)
			}
		}
		if next == nil || next.first >= q.best {
			return
		}
		n, k = next, k+next.width()
	}
}

// enter tries the segments that follow a star at each place from k on, unless the star has been entered before.
func (q *search) enter(n *node, k int) {
	s := n.star
	if q.unfound == 0 || q.reachedEarlier(s, k) {
		return
	}
	q.unfound--
	q.accept(n.owners)

	from, unfound := q.from, q.unfound
	q.from, q.unfound = k, s.inner
	for key := q.key; n.first < q.best; k++ {
		if q.unfound == 0 { // what is left must end with the key
			k = max(k, len(key)-s.tail)
		}
		for k < len(key) && !s.starts.has(key[k]) {
			k++
		}
		if k >= len(key) {
			break
		}
		q.walk(n, k)
	}
	q.from, q.unfound = from, unfound
}

// reachedEarlier reports whether the segment before a star, which ends at k, also fits further left.
// It stops at the nearest such place, so that all calls for one star together pass over the key once.
func (q *search) reachedEarlier(s *star, k int) bool {
	for at := k - s.beforeWidth - 1; at >= q.from; at-- {
		if a := s.before[0]; a.class == nil && a.text[0] != q.key[at] {
			continue
		}
		q.steps++
		if s.before.starts(q.key[at:]) {
			return true
		}
	}
	return false
}
