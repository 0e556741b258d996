package sweep

import (
	"context"

	"weir/rules"
)

// A removal is what one round of a visit would take from a stream.
type removal struct {
	tally
	oldest   int64 // so many of them are the stream's oldest; ACKED takes the rest from behind pending entries
	harmless bool  // every group has finished them
	obstacle Obstacle
	blocker  string
}

func (c counter) removal(ctx context.Context, now int64) (removal, error) {
	excess, err := c.excess(ctx, now)
	if err != nil {
		return removal{}, err
	}
	forced, r := c.overLength(c.rule.HardMaxLen), removal{tally: excess, oldest: excess.n}
	if excess.n > 0 && !c.expired(now) && (c.rule.ProtectUnacked || c.rule.References == rules.Acked) {
		r, err = c.finished(ctx, now, excess, c.first)
		r.harmless = r.n >= forced.n
	}
	switch {
	case err != nil || forced.n <= r.n:
		return r, err
	case forced.n >= excess.n:
		return removal{tally: forced, oldest: forced.n}, nil
	}

	// hard_maxlen takes pending entries, whose records then hold nothing back.
	end, err := c.endOf(ctx, forced.n)
	if err != nil {
		return r, err
	}
	r, err = c.finished(ctx, now, excess, end.id)
	r.tally, r.oldest = larger(r.tally, forced), max(r.oldest, forced.n)
	return r, err
}

// finished returns how much of the excess every group has finished, counting pending entries from an ID on.
func (c counter) finished(ctx context.Context, now int64, excess tally, from rules.ID) (removal, error) {
	if len(c.groups) == 0 && c.rule.ProtectUnacked {
		return removal{obstacle: NoGroups}, nil
	}
	floor, undelivered, blocker := after(c.last), after(c.last), ""
	for _, g := range c.groups {
		needed := after(g.delivered)
		undelivered = lower(undelivered, needed)
		id, found, err := c.oldestPending(ctx, g, from)
		if err != nil {
			return removal{}, err
		}
		if found {
			needed = lower(needed, id)
		}
		if needed.Compare(floor) < 0 {
			floor, blocker = needed, g.name
		}
	}
	free, err := c.below(ctx, floor, excess.n)
	r := removal{tally: smaller(free, excess), oldest: free.n}
	if err != nil || free.n == excess.n {
		return r, err
	}
	r.obstacle, r.blocker = Unacked, blocker
	if c.rule.References != rules.Acked || floor == undelivered {
		return r, nil
	}

	// ACKED passes over pending entries for every limit but max_bytes.
	byID, err := c.notPendingBelow(ctx, lower(c.floor(now), undelivered), excess.n)
	if err != nil {
		return r, err
	}
	byLength, err := c.notPendingBelow(ctx, undelivered, c.overLength(c.rule.MaxLen).n)
	if byLength.n == excess.n && floor.Compare(c.floor(now)) >= 0 { // newer entries go in their place
		r.obstacle, r.blocker = "", ""
	}
	r.tally = smaller(larger(free, larger(byID, byLength)), excess)
	return r, err
}
