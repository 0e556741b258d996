package keyspace

import (
	"cmp"
	"context"
	"slices"

	"weir/internal/loss"
	"weir/internal/retention"
	"weir/rules"
)

// Unread is what a group has yet to read.
type Unread struct {
	Count
	Oldest rules.ID // zero if there is none, or it was not looked up
}

// Backlog returns what [retention.Risk] needs. If the oldest entry was not looked up, it is taken to be at from.
func (u Unread) Backlog(from rules.ID) retention.Backlog {
	if u.N == 0 {
		return retention.Backlog{}
	}
	return retention.Backlog{Entries: u.N, Oldest: cmp.Or(u.Oldest, from)}
}

// Backlogs returns what each group has yet to read, for a sweep. Pages bounds the reading
// for each group, and lag stands in for it wherever it can. trustLag is [Abilities.SkipsGaps].
func (c *Counter) Backlogs(ctx context.Context, trustLag bool) ([]retention.Backlog, error) {
	all, err := c.unread(ctx, trustLag, func(lag int64, soFar Count) int64 {
		if lag != retention.Unknown && (trustLag || soFar.Estimated) {
			return 1
		}
		return c.Length
	})
	backlogs := make([]retention.Backlog, len(all))
	for i, u := range all {
		backlogs[i] = u.Backlog(c.Groups[i].Delivered)
	}
	return backlogs, err
}

// Unread returns what each group has yet to read, for an inspection. Pages bounds the reading for all groups together.
func (c *Counter) Unread(ctx context.Context) ([]Unread, error) {
	trustLag := isRecent(c.DB.Node.Status())
	return c.unread(ctx, trustLag, func(lag int64, soFar Count) int64 {
		budget := int64(c.Pages)*c.pageSize() - soFar.N
		if trustLag && lag > retention.PageEntries { // a short backlog is cheap to count, and ENTRIESREAD can falsify lag
			return min(budget, 1)
		}
		return budget
	})
}

// unread counts back from the stream's end, from one group to the next. allow says how many entries may be read for
// a group, given its lag, how many have been read so far, and whether they have only led to an estimate.
//
// Most servers' lag stays too high for good once a group has lost entries, so there it serves only as an estimate.
func (c *Counter) unread(ctx context.Context, trustLag bool, allow func(lag int64, soFar Count) int64) ([]Unread, error) {
	all := make([]Unread, len(c.Groups))
	var ahead Unread // of the group before, which begins at to
	var read int64
	to := retention.After(c.Last)
	known, knownFrom := int64(0), to // guesses all start here, so that their rounding does not add up
	for _, i := range slices.Backward(c.byPosition()) {
		g, from := c.Groups[i], retention.After(c.Groups[i].Delivered)
		if g.Lag > c.Length {
			g.Lag = retention.Unknown
		}
		switch {
		case c.Length == 0 || from.Compare(to) >= 0:
		case c.Behind(c.Groups[i]):
			ahead = Unread{Count{N: c.Length}, c.First}
		default:
			most := allow(g.Lag, Count{read, ahead.Estimated})
			var s span
			if most > 0 {
				var err error
				if s, err = c.between(ctx, from, to, most); err != nil {
					return nil, err
				}
			}
			read += s.read
			switch whole := s.read < most && !s.Estimated; {
			case whole:
				ahead = Unread{Count{ahead.N + s.N, ahead.Estimated}, cmp.Or(s.first, ahead.Oldest)}
			case g.Lag != retention.Unknown:
				ahead = Unread{Count{g.Lag, !trustLag}, s.first}
			default:
				ahead = Unread{Count{max(ahead.N+s.read, known+c.Between(from, knownFrom)), true}, s.first}
			}
			ahead.N, to = min(ahead.N, c.Length), from
			if !ahead.Estimated {
				known, knownFrom = ahead.N, from
			}
		}
		all[i] = ahead
	}
	return all, nil
}

// PendingBacklogs returns, for each group, the entries from its oldest pending one on. look, which may be nil, names that.
func (c *Counter) PendingBacklogs(ctx context.Context, look *loss.Look) ([]retention.Backlog, error) {
	oldest := make([]rules.ID, len(c.Groups))
	for i, g := range c.Groups {
		if g := look.Group(g.Name); g != nil {
			oldest[i] = g.OldestPending
		}
	}
	return c.Rewound(oldest).Backlogs(ctx, false)
}

// Rewound returns a Counter in which each group is to read next the entry with its ID, or has read all if that is zero.
func (c *Counter) Rewound(next []rules.ID) *Counter {
	rewound := *c.Stream
	rewound.Groups = make([]retention.Group, len(next))
	for i, id := range next {
		rewound.Groups[i] = retention.Group{Delivered: c.Last, Lag: retention.Unknown}
		if !id.IsZero() {
			rewound.Groups[i].Delivered = retention.Before(id)
		}
	}
	return &Counter{Stream: &rewound, Pages: c.Pages}
}
