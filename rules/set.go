package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
)

// UnknownDB stands for a database that is not certain.
const UnknownDB = -1

// A Set is an ordered list of rules, of which the first that matches wins. It
// never changes, and is safe for concurrent use.
type Set struct {
	rules  []*Rule
	root   node
	empty  *owners       // of the patterns that match the empty key, or nil
	naming map[int][]int // by database, the rules that list it, in order

	hashOnce sync.Once
	hash     string
}

// NewSet returns the set of the given rules, which must not change afterwards.
func NewSet(list []Rule) *Set {
	s := &Set{naming: make(map[int][]int)}
	list = slices.Clone(list)
	edges := make(wildEdges)
	for i := range list {
		rule := &list[i]
		s.rules = append(s.rules, rule)
		for _, db := range rule.Databases {
			s.naming[db] = append(s.naming[db], i)
		}
		for _, text := range rule.Match {
			end := s.root.insert(compileGlob(text), i, edges)
			end.owners = end.owners.with(i, rule)
			end.wins = end.star != nil && end.owners.everywhere == end.first
			if text == "" || text == "*" { // in Redis, "**" does not match the empty key
				s.empty = s.empty.with(i, rule)
			}
		}
	}
	return s
}

// Rules returns the rules in order. The caller must not change them.
func (s *Set) Rules() []*Rule { return s.rules }

// Match returns the rule that wins for key in database db, or nil. In
// [UnknownDB] it returns the first rule that might.
func (s *Set) Match(key []byte, db int) *Rule {
	q := search{set: s, key: key, db: db}
	q.run()
	if q.best < len(s.rules) {
		return s.rules[q.best]
	}
	return nil
}

// Matching returns the rule that wins, followed by those that it shadows.
func (s *Set) Matching(key []byte, db int) []*Rule {
	var all []int
	q := search{set: s, key: key, db: db, all: &all}
	q.run()
	slices.Sort(all)
	var found []*Rule
	for _, i := range slices.Compact(all) {
		if db == UnknownDB || s.rules[i].Covers(db) {
			found = append(found, s.rules[i])
		}
	}
	return found
}

// Hash identifies the rules and their order, whatever the layout of the file
// that they came from.
func (s *Set) Hash() string {
	s.hashOnce.Do(func() { s.hash = hashOf(s.rules) })
	return s.hash
}

func hashOf(list []*Rule) string {
	h := sha256.New()
	for _, r := range list {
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
