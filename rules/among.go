package rules

import (
	"math"
	"slices"
)

// DependsOnDB reports whether key has different rules in the databases dbs.
// [UnknownDB] among them stands for all.
func (s *Set) DependsOnDB(key []byte, dbs []int) bool { return len(s.distinctDBs(key, dbs)) > 1 }

// DecideAmong is [Set.Decide] for an XADD that will run in one of the databases dbs, of
// which there is at least one. [UnknownDB] among them stands for all.
//
// If the key's rule is not the same in each, none is applied, and the action is [Skipped].
// The producer's clause then stands only if it removes nothing that one of those rules
// keeps. Otherwise a MAXLEN is raised to the highest of theirs, or the clause is left out.
func (s *Set) DecideAmong(d *Decision, args [][]byte, argc int, dbs []int, server Server) {
	if len(args) > 1 {
		dbs = s.distinctDBs(args[1], dbs)
	}
	var x xadd
	fault := x.parse(args, argc)
	if fault == BadSyntax || x.refusedBy(&server) || len(args) < 2 || len(dbs) == 1 {
		s.Decide(d, args, argc, dbs[0], server)
		return
	}

	var matched, guarding *Rule
	widest := clause{kind: byLength}
	for _, db := range dbs {
		s.Decide(d, args, argc, db, server)
		if matched == nil {
			matched = d.Rule
		}
		if x.trim.kind == noTrim || !d.Rewrite || d.Action != Loosened && d.Rule.References != Acked {
			continue
		}
		guarding = d.Rule
		var c clause
		guarding.setThreshold(&c, &x, &server)
		byLengthAlone := c.kind == byLength && x.trim.kind == byLength && guarding.References != Acked
		if byLengthAlone && widest.kind == byLength {
			widest.maxLen = max(widest.maxLen, c.maxLen)
		} else {
			widest = clause{}
		}
	}

	*d = Decision{
		Rule: matched, Action: Skipped, Reason: UncertainDB,
		Idempotent: d.Idempotent, Options: d.Options[:0], numbers: d.numbers,
	}
	if guarding == nil {
		return
	}
	if x.refs.NeedsExact() {
		widest = clause{} // the producer's ACKED or DELREF must not go with "~"
	}
	d.Rule = guarding
	d.rewrite(&x, x.refs, &widest)
}

// distinctDBs returns one of dbs for each rule that key has in them, counting none as a rule.
func (s *Set) distinctDBs(key []byte, dbs []int) []int {
	if slices.Contains(dbs, UnknownDB) {
		dbs = []int{math.MaxInt} // stands for those that no rule names
		for _, r := range s.Matching(key, UnknownDB) {
			dbs = append(dbs, r.Databases...)
		}
	}
	var distinct []int
	seen := make(map[*Rule]bool)
	for _, db := range dbs {
		if r := s.Match(key, db); !seen[r] {
			distinct, seen[r] = append(distinct, db), true
		}
	}
	return distinct
}
