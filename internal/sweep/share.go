package sweep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/retention"
)

// Under total_bytes, a visit makes one more cut by size, down to the level of the stream's budget. That level falls
// as a sweep finds more of the budget's streams, so the sweep ends by visiting again those that stand above it.

const (
	// heldFor is how long a stream that could not give is spared the next try, while others give in its place.
	heldFor = 3 * time.Second

	// maxRounds bounds the visits to a stream at the end of a sweep. Another is due only if some stream has turned out to be held.
	maxRounds = 8
)

// share follows the cuts for a stream's own limits. It notes what is left, and calls cut if that is more than its budget leaves it.
func (v *visit) share(ctx context.Context, cut func() error) error {
	s := v.stream
	if v.outcome.Expired {
		v.budgets.Forget(s)
		return nil
	}
	use, err := v.measure(ctx)
	if err != nil {
		return err
	}
	v.noteBudgetUse(use)
	if use.At(s.Level) == use.Entries || !s.Rule.Enforced() {
		return nil
	}
	if err := v.budgets.Confirm(ctx, s); err != nil {
		return err
	}
	s.Level = v.budgets.Level(s)
	if use.Entries <= s.Level {
		return nil
	}

	trimmed := v.trimmed
	if err := cut(); err != nil {
		return err
	}
	if use, err = v.measure(ctx); err != nil { // even if nothing went: another sweeper may have made the cut
		return err
	}
	switch {
	case use.Entries <= s.Level:
	case v.outcome.Obstacle == retention.Unarchived || v.handedOver: // it will give, so others must not give in its place
	case v.outcome.Obstacle != "" && v.cutShort: // others give for what is held, so that is counted in full
		c := &keyspace.Counter{Stream: s, Pages: keyspace.AllPages}
		if use.Fixed, err = c.BytesLeft(ctx, s.Rule, v.now, use.Entries, keyspace.LowestLevel); err != nil {
			return err
		}
	case v.outcome.Obstacle != "":
		use.Fixed = use.Entries
	case v.trimmed == trimmed: // the cut could not prove what was estimated
		entries := use.At(s.Level)
		use.Entries, use.Records = entries, use.Records+use.Entries-entries
	}
	v.budgets.Note(s, use)
	v.use = use
	return nil
}

// noteBudgetUse gives the budget the stream's figure, and the stream the level that follows.
func (v *visit) noteBudgetUse(use retention.Use) {
	v.budgets.Note(v.stream, use)
	v.use, v.stream.Level = use, v.budgets.Level(v.stream)
}

// measure stands in for the cuts to the stream's own limits that have not been made: since the
// rule only observes, or since the archive is behind. What those will remove counts against no budget.
func (v *visit) measure(ctx context.Context) (retention.Use, error) {
	s := v.stream
	c := &keyspace.Counter{Stream: s, Pages: 1}
	if !s.Rule.Enforced() {
		return c.ForecastUse(ctx, retention.WithoutHolds(s.Rule), v.now)
	}
	use, err := c.Use(ctx)
	if err == nil && s.Level == 0 && v.backlogged { // others give for what is held, so that is never forecast
		use.Entries, err = c.BytesLeft(ctx, s.Rule, v.now, use.Entries, 0)
		use.Fixed = min(use.Fixed, use.Entries)
	}
	return use, err
}

// A sharer is a stream that a sweep has visited, and that may have to give more once the sweep has seen the rest of its budget's.
type sharer struct {
	db     *keyspace.Database
	level  int64 // at that visit
	use    retention.Use
	result result
}

// putOff keeps back the result of a visit to a stream that may have to give more, and
// reports whether it has. It adds to the result what the sweep's earlier visits have removed.
func (w *sweep) putOff(v *visit, r *result, err error) bool {
	s := v.stream
	if earlier, ok := w.sharers[keyOf(s)]; ok {
		r.Trimmed, r.Archived, r.Unarchived = r.Trimmed+earlier.result.Trimmed, r.Archived+earlier.result.Archived, r.Unarchived+earlier.result.Unarchived
		r.Lost = addLosses(r.Lost, earlier.result.Lost)
		delete(w.sharers, keyOf(s))
	}
	if err != nil || !s.Budgeted() || s.Nodes <= 1 || r.Expired {
		return false
	}
	w.sharers[keyOf(s)] = sharer{s.DB, s.Level, v.use, *r}
	return true
}

// addLosses sums up two lists, and keeps them in order of group.
func addLosses(a, b []Loss) (sum []Loss) {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b Loss) int { return cmp.Compare(a.Group, b.Group) })
	for _, l := range all {
		if last := len(sum) - 1; last >= 0 && sum[last].Group == l.Group {
			sum[last].Entries += l.Entries
		} else {
			sum = append(sum, l)
		}
	}
	return sum
}

// revisit visits the streams whose level has fallen below them, and reports whether that may have lowered it further.
func (w *sweep) revisit(ctx context.Context) (again bool) {
	w.budgets.Review()
	for key, was := range maps.Clone(w.sharers) {
		s := &keyspace.Stream{DB: was.db, Key: key.Name, Rule: w.rules(ctx).Match([]byte(key.Name), key.DB)}
		level := w.budgets.Level(s)
		if level == 0 || level >= was.level || was.use.At(level) == was.use.Entries {
			continue
		}
		err := w.visit(ctx, s, s.Inspect(ctx))
		if ctx.Err() != nil {
			return false
		}
		if err != nil {
			w.budgets.Forget(s)
			w.failed(s.DB.Failure(s.Ref(), err))
			if keyspace.CauseOf(err) == keyspace.Unreachable {
				return false
			}
		}
		now, kept := w.sharers[key]
		again = again || !kept || now.use.Fixed > 0
	}
	return again
}

// shareOut has the streams meet their budgets, now that the sweep has seen them all, and adds them to the report.
func (w *sweep) shareOut(ctx context.Context) {
	for range maxRounds {
		again := w.revisit(ctx)
		if !again {
			break
		}
	}
	for _, s := range w.sharers {
		w.add(s.result)
	}
	w.report.OverBudget = w.budgets.Overruns()
	for _, o := range w.report.OverBudget {
		if o.Enforced {
			w.totalsOf(o.Rule).addOverLimit(retention.OverBudget, o.Streams)
		}
	}
}

// census has a sweep of some keys or databases know the streams that share a budget with them.
// It fails only with ctx, as the walk then does.
func (w *sweep) census(ctx context.Context) {
	if scope := w.walk.Scope; len(scope.Keys)+len(scope.Databases) > 0 {
		_ = w.budgets.Census(ctx, w.Upstream, w.walk.Pacer, scope, func(ctx context.Context, s *keyspace.Stream) (retention.Use, error) {
			return (&keyspace.Counter{Stream: s, Pages: budget.CensusPages}).ForecastUse(ctx, retention.WithoutHolds(s.Rule), s.DB.Server().Now)
		})
	}
}
