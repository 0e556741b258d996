package budget

import (
	"cmp"
	"context"
	"slices"

	"weir/internal/keyspace"
	"weir/internal/upstream"
	"weir/rules"
)

// censusPages is how many pages a census reads for one count, before it estimates.
const censusPages = 10

// Census notes every stream of each rule in scope that has a budget, whatever keys and databases the scope names.
// It only reads, and forecasts what is left of a stream under its rule as applied gives it.
// A stream that cannot be read is left out, which can only raise a level.
func (t *Table) Census(ctx context.Context, u *upstream.Upstream, pacer *keyspace.Pacer, scope keyspace.Scope, applied func(*rules.Rule) *rules.Rule) error {
	set := t.rules()
	var names []string
	for _, rule := range set.Rules() {
		if !rule.TotalBytes.IsZero() && scope.HasRule(rule) && winsAny(set, rule, scope.Keys) {
			names = append(names, rule.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	walk := keyspace.Walk{
		Rules: t.rules, Scope: keyspace.Scope{Rules: names}, Pacer: pacer, Fail: func(keyspace.Failure) {},
		Each: func(ctx context.Context, s *keyspace.Stream, err error) error {
			if err = cmp.Or(err, keyspace.LacksToCount(s)); err != nil {
				return err
			}
			c := keyspace.Counter{Stream: s, Pages: censusPages}
			use, err := c.ForecastUse(ctx, applied(s.Rule), s.DB.Server().Now)
			if err == nil {
				t.Note(s, use)
			}
			return err
		},
	}
	_, err := walk.Run(ctx, u)
	t.Review()
	return err
}

// winsAny reports whether the rule may be that of one of the keys, or there are none.
func winsAny(set *rules.Set, rule *rules.Rule, keys []string) bool {
	return len(keys) == 0 || slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(set.Matching([]byte(key), rules.UnknownDB), rule) })
}
