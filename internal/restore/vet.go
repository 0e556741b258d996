package restore

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"weir/internal/archive"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

// Vet returns an error if the target's rule could remove any of the entries as soon as they are back.
// It reads them only if the target has a rule that is enforced.
func Vet(target *keyspace.Stream, entries iter.Seq2[archive.Entry, error]) error {
	rule, server := target.Rule, target.DB.Server()
	if !rule.Enforced() {
		return nil
	}
	if server.Now == 0 && rule.Lacks(server) != rules.NoReason {
		return fmt.Errorf("it is not known what rule %q would trim: %s", rule.Name, rule.Lacks(server))
	}

	s := retention.Stream{Nodes: 2, Groups: target.Groups, Level: 1} // a budget may leave it nothing
	for e, err := range entries {
		if err != nil {
			return err
		}
		if e.ID != s.Last {
			s.Length++
		}
		s.First, s.Last, s.Bytes = cmp.Or(s.First, e.ID), e.ID, s.Bytes+mostBytes(e)
	}
	unread := len(s.Groups) == 0 || slices.ContainsFunc(s.Groups, func(g retention.Group) bool { return g.Delivered.Compare(target.Last) <= 0 })
	for _, cut := range retention.Cuts(rule, &s, server.Now) {
		fits, held := cut.Limit == retention.Size && s.Bytes <= cut.Bytes, cut.Protect && unread
		if !fits && !held {
			return fmt.Errorf("rule %q would trim %s at once, for %s; restore into a key that no rule matches, or that one exempts",
				rule.Name, keyspace.Name(target.Key).Clipped(), cut.Setting(rule))
		}
	}
	return nil
}

// mostBytes allows for Redis's headers, and for allocations that are rounded up.
func mostBytes(e archive.Entry) int64 {
	bytes := 32
	for _, text := range e.Fields {
		bytes += len(text) + 10
	}
	return int64(bytes + bytes/2)
}
