package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// UnknownDB stands for a database that is not certain.
const UnknownDB = -1

// A Set is an ordered list of rules, of which the first that matches wins. It
// never changes, and is safe for concurrent use.
type Set struct {
	rules []*Rule
	root  node
}

// A node is part of a trie of the patterns' literal prefixes, so that a lookup
// tries only the patterns that start as the key does.
type node struct {
	patterns []pattern // those whose prefix ends here, in rule order
	edges    []byte
	children []*node // one for each edge
}

type pattern struct {
	glob
	rule int
}

// NewSet returns the set of the given rules, which must not change afterwards.
func NewSet(list []Rule) *Set {
	s := new(Set)
	for i, rule := range list {
		s.rules = append(s.rules, &rule)
		for _, text := range rule.Match {
			s.root.insert(pattern{compileGlob(text), i})
		}
	}
	return s
}

func (n *node) insert(p pattern) {
	for _, c := range []byte(p.prefix) {
		next := n.child(c)
		if next == nil {
			next = new(node)
			n.edges, n.children = append(n.edges, c), append(n.children, next)
		}
		n = next
	}
	n.patterns = append(n.patterns, p)
}

func (n *node) child(c byte) *node {
	if i := slices.Index(n.edges, c); i >= 0 {
		return n.children[i]
	}
	return nil
}

// Rules returns the rules in order. The caller must not change them.
func (s *Set) Rules() []*Rule { return s.rules }

// Match returns the rule that wins for key in database db, or nil. In
// [UnknownDB] it returns the first rule that might.
func (s *Set) Match(key []byte, db int) *Rule {
	if i := s.find(key, db, 0); i < len(s.rules) {
		return s.rules[i]
	}
	return nil
}

// Matching returns the rule that wins, followed by those that it shadows.
func (s *Set) Matching(key []byte, db int) []*Rule {
	var found []*Rule
	for i := s.find(key, db, 0); i < len(s.rules); i = s.find(key, db, i+1) {
		found = append(found, s.rules[i])
	}
	return found
}

// find returns the lowest index, at or after from, of a rule that matches, or len(s.rules).
func (s *Set) find(key []byte, db, from int) int {
	best := len(s.rules)
	for n, depth := &s.root, 0; n != nil; n, depth = n.child(key[depth]), depth+1 {
		for i := range n.patterns {
			p := &n.patterns[i]
			if p.rule >= best {
				break
			}
			if p.rule >= from && (db == UnknownDB || s.rules[p.rule].Covers(db)) && p.matches(key) {
				best = p.rule
			}
		}
		if depth == len(key) {
			break
		}
	}
	return best
}

// Hash identifies the rules and their order, whatever the layout of the file
// that they came from.
func (s *Set) Hash() string {
	h := sha256.New()
	for _, r := range s.rules {
		limit := int64(-1)
		if r.Limit != nil {
			limit = *r.Limit
		}
		_, _ = fmt.Fprintf(h, "%q %q %d %d %d %s %d %d %t %d %t %d %s %q %s %t %t\n",
			r.Name, r.Match, r.Databases, r.MaxLen, r.MaxAge, r.MinID, r.MaxBytes, r.ExpireIdle,
			r.ProtectUnacked, r.HardMaxLen, r.Exact, limit, r.ProducerTrim, r.References, r.Mode,
			r.Exempt, r.Annotate)
		// Only rules that use these settings hash them, so that a fleet in mid-upgrade agrees on the others.
		if !r.TotalBytes.IsZero() || r.ExpireConsumers > 0 || r.ExpireGroups > 0 || r.HardMaxAge > 0 || r.OnFull != Drop {
			_, _ = fmt.Fprintf(h, "%v %d %d %d %s\n", r.TotalBytes, r.ExpireConsumers, r.ExpireGroups, r.HardMaxAge, r.OnFull)
		}
		if r.Archive {
			_, _ = fmt.Fprintln(h, "archive")
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
