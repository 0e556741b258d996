package sweep

import (
	"cmp"
	"context"

	"weir/rules"
)

// excess counts the entries that lie over the rule's limits, whether or not a
// group protects them. hard_maxlen is not among those limits.
func (c counter) excess(ctx context.Context, now int64) (tally, error) {
	if c.expired(now) {
		return tally{n: c.length}, nil
	}
	byID, err := c.below(ctx, c.floor(now), c.length)
	if err != nil {
		return tally{}, err
	}
	bySize, err := c.overSize(ctx)
	return larger(c.overLength(c.rule.MaxLen), larger(byID, bySize)), err
}

// excessAtRest is excess once every limit has had its way, and no group stands in it.
func (c counter) excessAtRest(ctx context.Context, now int64) (tally, error) {
	excess, err := c.excess(ctx, now)
	if err != nil {
		return excess, err
	}
	timed, ageApplies, err := c.afterRemoving(ctx, larger(excess, c.overLength(c.rule.HardMaxLen)).n)
	if err != nil || !ageApplies {
		return excess, err
	}
	byAge, err := timed.excess(ctx, now)
	return larger(excess, byAge), err
}

// afterRemoving reports whether an age, which the oldest IDs rule out now, applies once
// the n oldest entries have gone. If so, it also returns a counter that applies it.
func (c counter) afterRemoving(ctx context.Context, n int64) (timed counter, ageApplies bool, err error) {
	if n == 0 || c.timed() || c.rule.MaxAge == 0 && c.rule.ExpireIdle == 0 {
		return c, false, nil
	}
	counters, err := c.below(ctx, firstTime, n+1)
	if err != nil || counters.n > n {
		return c, false, err
	}
	next, err := c.between(ctx, firstTime, afterLastTime, 1)
	if err != nil || next.n == 0 && !isTime(c.last) {
		return c, false, err
	}
	s := *c.stream
	s.losesOldIDs = true
	return counter{c.database, &s, c.pages}, true, nil
}

// overLength is an estimate under a rule that is not exact, which may leave part of a node.
func (s *stream) overLength(limit int64) tally {
	if limit == 0 || s.length <= limit {
		return tally{}
	}
	return tally{s.length - limit, !s.rule.Exact && !s.rule.References.NeedsExact()}
}

// fullness returns how near the stream is to its nearest limit, which is 1.
func (s *stream) fullness(now int64) float64 {
	if !s.limited() {
		return 0
	}
	byAge := 0.0
	if s.timed() {
		byAge = share(age(s.first, now), s.rule.MaxAge)
	}
	return max(byAge, share(s.length, s.rule.MaxLen), share(s.length, s.rule.HardMaxLen), share(s.bytes, s.rule.MaxBytes))
}

// backlog returns how many entries the group has yet to read, and how near the
// oldest of them is to being trimmed, which is 1.
func (c counter) backlog(ctx context.Context, g group, now int64, skipsGaps bool) (unread int64, ratio float64, err error) {
	rule := c.rule
	oldest := c.first
	switch {
	case c.length == 0 || g.delivered.Compare(c.last) >= 0:
		return 0, 0, nil
	case c.behind(g):
		unread = c.length
	default:
		most, trustLag := c.length, skipsGaps && g.lag != unknown
		if trustLag {
			most = 1
		}
		s, err := c.between(ctx, after(g.delivered), after(c.last), most)
		if err != nil || s.tally == (tally{}) {
			return 0, 0, err
		}
		unread, oldest = s.n, cmp.Or(s.first, g.delivered)
		if g.lag != unknown && (trustLag || s.estimated) {
			unread = min(g.lag, c.length)
		}
	}

	if rule.ProtectUnacked || rule.References == rules.Acked {
		return unread, share(unread, rule.HardMaxLen), nil
	}
	ratio = max(share(unread, rule.MaxLen), share(unread, c.length)*share(c.bytes, rule.MaxBytes))
	if c.timed() {
		ratio = max(ratio, share(age(oldest, now), rule.MaxAge))
	}
	return unread, ratio, nil
}

// share returns part/limit, or 0 if the limit is unset.
func share[T ~int64](part, limit T) float64 {
	if limit == 0 {
		return 0
	}
	return float64(part) / float64(limit)
}
