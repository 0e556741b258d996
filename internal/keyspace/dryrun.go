package keyspace

import (
	"context"
	"math"

	"weir/internal/retention"
	"weir/rules"
)

// A Removal is what a rule would take from a stream.
type Removal struct {
	Count
	Regardless Count // so many of the oldest would go whether or not the groups have finished them
	retention.Outcome
	Left retention.Stream // its Length is right, and its First as far as [retention.AgeObstacle] asks
}

// A dryRun is the executor that counts. Since Redis still has every entry, each
// cut is counted from the stream's start, and the one that reaches furthest prevails.
type dryRun struct {
	*Counter
	Removal
	rule   *rules.Rule
	oldest int64 // so many of those removed are the stream's oldest; ACKED takes the rest from behind pending entries
}

// DryRun returns what a [Trimmer] would remove under a rule.
func (c *Counter) DryRun(ctx context.Context, rule *rules.Rule, now int64) (_ Removal, err error) {
	d := dryRun{Counter: c, rule: rule, Removal: Removal{Left: c.Stream.Stream}}
	d.Outcome, err = retention.Enforce(rule, &d.Left, now, func(cut retention.Cut) (retention.Outcome, error) {
		outcome, err := d.apply(ctx, cut)
		if err != nil {
			return outcome, err
		}
		return outcome, d.updateLeft(ctx)
	})
	return d.Removal, err
}

func (d *dryRun) apply(ctx context.Context, cut retention.Cut) (retention.Outcome, error) {
	excess, err := d.excess(ctx, cut)
	switch {
	case err != nil:
	case excess.N <= d.oldest || !cut.Thins() && excess.N <= d.N:
		d.Count = larger(d.Count, excess)
	case cut.Protect && len(d.Groups) == 0 && !d.Released:
		return retention.Outcome{Obstacle: retention.NoGroups}, nil
	case cut.Held():
		return d.applyHeld(ctx, cut, excess)
	default:
		d.Count, d.Regardless, d.oldest = larger(d.Count, excess), larger(d.Regardless, excess), excess.N
	}
	return retention.Outcome{Expired: cut.Limit == retention.Idle}, err
}

// excess counts the entries that a cut would take if nothing held it back.
func (d *dryRun) excess(ctx context.Context, cut retention.Cut) (Count, error) {
	most := Count{d.Length - cut.Keep, !cut.Exact}
	if cut.Limit == retention.Size {
		over, err := d.overSize(ctx, cut.Bytes)
		return smaller(over, most), err
	}
	below, err := d.Below(ctx, cut.Below, most.N)
	return smaller(below, most), err
}

// applyHeld takes as much of the excess as every group has finished.
func (d *dryRun) applyHeld(ctx context.Context, cut retention.Cut, excess Count) (retention.Outcome, error) {
	start, err := d.endOf(ctx, d.Regardless.N) // the pending records of entries that went before hold nothing back
	if err != nil {
		return retention.Outcome{}, err
	}
	floor, undelivered, blocker := cut.Below, cut.Below, ""
	for _, g := range d.Groups {
		undelivered = retention.Lower(undelivered, retention.After(g.Delivered))
		needed, err := d.oldestPending(ctx, g, start.id, retention.Lower(floor, undelivered))
		if err != nil {
			return retention.Outcome{}, err
		}
		if needed != floor {
			floor, blocker = needed, g.Name
		}
	}
	free, err := d.Below(ctx, floor, excess.N)
	d.oldest = max(d.oldest, free.N)
	if err == nil && free.N < excess.N && cut.Thins() && floor != undelivered {
		var thinned Count
		thinned, err = d.notPendingBelow(ctx, undelivered, excess.N)
		free = larger(free, thinned)
	}
	d.Count = larger(d.Count, smaller(free, excess))
	if free.N >= excess.N {
		return retention.Outcome{}, err
	}
	return retention.Outcome{Obstacle: retention.Unacked, Blocker: blocker}, err
}

// updateLeft brings the state up to date for the next cut. To find the new first ID would take
// reading all that went. So it is moved only where it passes into the IDs that are times, or out of them.
func (d *dryRun) updateLeft(ctx context.Context) error {
	d.Left.Length = d.Length - d.N
	if d.Left.Length == 0 {
		d.Left.First, d.Left.Nodes = rules.ID{}, 0
		return nil
	}
	for _, border := range []rules.ID{retention.FirstTime, retention.AfterLastTime} {
		if !retention.GoesByAge(d.rule, &d.Left) || d.Left.First.Compare(border) >= 0 || d.Last.Compare(border) < 0 {
			continue
		}
		below, err := d.Below(ctx, border, d.oldest+1)
		if err != nil || below.N > d.oldest {
			return err
		}
		d.Left.First = border
	}
	return nil
}

// overSize estimates what max_bytes removes. It takes the entries to
// be all alike, unless the newest show that more must go.
func (c *Counter) overSize(ctx context.Context, limit int64) (Count, error) {
	if err := c.Measure(ctx); err != nil || c.Bytes <= limit {
		return Count{}, err
	}
	bytes, err := c.leastEntryBytes(ctx)
	if err != nil {
		return Count{}, err
	}
	var over int64
	if bytes > limit {
		over = int64(math.Ceil(float64(c.Length) * float64(bytes-limit) / float64(bytes)))
	}
	keep, _, err := c.NewestToFill(limit, c.Pages, func(from rules.ID, count int64) ([]retention.Entry, error) {
		entries, err := c.entries(ctx, "XREVRANGE", from.String(), "-", count)
		if err != nil && CauseOf(err) == Denied {
			return nil, nil
		}
		return entries, err
	})
	return Count{max(over, c.Length-keep), true}, err
}

// leastEntryBytes estimates what measure in trim.lua finds: 0 if the records have no bound.
func (c *Counter) leastEntryBytes(ctx context.Context) (int64, error) {
	bytes := c.EntryBytes()
	if c.Idempotent || c.Consumers() > retention.MostConsumers || bytes <= 0 {
		return 0, nil
	}
	names, err := c.nameBytes(ctx)
	return max(0, bytes-names*retention.NameBytes), err
}
