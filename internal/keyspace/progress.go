package keyspace

import (
	"context"
	"slices"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

const wordsPerPending = 4 // ID, consumer, idle time, deliveries

// A Delivery is an entry that a consumer has been given and has not acknowledged.
type Delivery struct {
	ID       rules.ID
	Consumer string
	Idle     time.Duration // since it was last delivered
	Times    int64
}

func deliveryOf(reply *summary) (_ *Delivery, err error) {
	if reply.err != nil || len(reply.words) < wordsPerPending {
		return nil, reply.err
	}
	f, w := fields{err: &err}, reply.words
	d := &Delivery{f.parseID(w[0]), w[1], time.Duration(f.parseNumber(w[2])) * time.Millisecond, f.parseNumber(w[3])}
	return d, err
}

// Unacked is what a group has read and not acknowledged.
type Unacked struct {
	Oldest  *Delivery // from the stream's first entry on; nil if there is none
	Trimmed Count     // records below the first entry; at least so many, if it is an estimate
}

// Unacked returns what each group has pending. Pages bounds the reading for all groups together.
func (c *Counter) Unacked(ctx context.Context) ([]Unacked, error) {
	var asked []int
	for i, g := range c.Groups {
		if g.Pending > 0 {
			asked = append(asked, i)
		}
	}
	first := c.Start()
	most := min(max(1, c.Pages*retention.PageEntries/max(1, len(asked))), retention.PageEntries)
	all := make([]Unacked, len(c.Groups))
	for batch := range slices.Chunk(asked, min(c.DB.Pacer.batch(), retention.PageEntries/most)) {
		var commands []command
		for _, i := range batch {
			name := c.Groups[i].Name
			commands = append(commands,
				command{"XPENDING", c.Key, name, first.String(), "+", 1}, command{"XPENDING", c.Key, name, "-", "(" + first.String(), most})
		}
		replies, err := c.DB.ask(ctx, commands...)
		if err != nil {
			return nil, err
		}
		for n, i := range batch {
			oldest, err := deliveryOf(&replies[2*n])
			if err != nil && CauseOf(err) != Deleted { // a group that has just been destroyed has nothing pending
				return nil, err
			}
			trimmed := len(replies[2*n+1].words) / wordsPerPending
			c.DB.Pacer.chargeWork(int64(trimmed))
			all[i] = Unacked{oldest, Count{int64(trimmed), trimmed == most}}
			switch pending := c.Groups[i].Pending; {
			case trimmed < most:
			case oldest == nil:
				all[i].Trimmed = Count{N: pending}
			case c.MaxDeleted.Compare(c.First) < 0: // XDEL has left no record among the entries, so each has one at most
				// Redis 6.2 does not tell of XDEL, so there the figure can include deleted entries.
				all[i].Trimmed.N = max(int64(trimmed), pending-c.Length)
			}
		}
	}
	return all, nil
}

// Needed returns the oldest entry that a group has not finished, leaving out so many of the stream's oldest.
// The Delivery is nil if the group has not read it. The ID is zero if there is no such entry, or XRANGE is denied.
func (c *Counter) Needed(ctx context.Context, g retention.Group, without Count) (rules.ID, *Delivery, error) {
	start, err := c.endOf(ctx, without.N)
	if err != nil {
		return rules.ID{}, nil, err
	}
	unread := retention.After(g.Delivered)
	id, err := c.oldestPending(ctx, g, start.id, unread)
	if err != nil {
		return rules.ID{}, nil, err
	}
	if id != unread {
		reply, err := c.DB.do(ctx, "XPENDING", c.Key, g.Name, id.String(), id.String(), 1)
		if err != nil {
			return rules.ID{}, nil, err
		}
		delivery, err := deliveryOf(reply)
		if delivery == nil { // it has just been acknowledged
			return rules.ID{}, nil, err
		}
		return id, delivery, err
	}
	switch {
	case start.id.Compare(unread) > 0:
		unread = start.id
	case unread.Compare(c.Last) > 0:
		return rules.ID{}, nil, nil
	}
	if unread == c.First {
		return c.First, nil, nil
	}
	s, err := c.between(ctx, unread, retention.After(c.Last), 1)
	return s.first, nil, err
}
