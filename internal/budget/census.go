package budget

import (
	"cmp"
	"context"
	"slices"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

// CensusPages is how many pages a census should read for one count, before it estimates.
const CensusPages = 10

// A Forecast says what a stream will take once it has been swept, but for its budget. It only reads.
type Forecast func(context.Context, *keyspace.Stream) (retention.Use, error)

// Census notes every stream of each rule in scope that has a budget, whatever keys and databases the scope names.
// A stream that cannot be read is left out, which can only raise a level.
func (t *Table) Census(ctx context.Context, u *upstream.Upstream, pacer *keyspace.Pacer, scope keyspace.Scope, forecast Forecast) error {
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
			use, err := forecast(ctx, s)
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
