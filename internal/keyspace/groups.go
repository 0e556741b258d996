package keyspace

import (
	"context"
	"slices"
	"sync"

	"weir/internal/retention"
	"weir/rules"
)

// byPosition returns the indexes of the groups, from the one that has read least. In that order
// each count can go on from the one before, so no entry is read again for every group.
func (c *Counter) byPosition() []int {
	order := make([]int, len(c.Groups))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return c.Groups[a].Delivered.Compare(c.Groups[b].Delivered) })
	return order
}

// WithoutRecords returns the stream's state with Bytes as a cut for max_bytes would see them: without what no trim frees.
func (c *Counter) WithoutRecords(ctx context.Context) (_ *retention.Stream, err error) {
	state := c.Stream.Stream
	state.Bytes = max(0, c.EntryBytes())
	if c.Idempotent || c.Consumers() > retention.MostConsumers {
		state.Bytes = 0
	}
	if c.Rule.Sized() {
		state.Bytes, err = c.sampleEntryBytes(ctx, state.Bytes, "XREVRANGE", "+", "-")
	}
	return &state, err
}

// sampleEntryBytes raises the least that the entries take to what those at one end suggest, if records hide much of the size.
func (c *Counter) sampleEntryBytes(ctx context.Context, least int64, name, from, to string) (int64, error) {
	if least >= c.Bytes-c.Bytes/10 {
		return least, nil
	}
	s, err := c.sampleSizes(ctx, name, from, to, min(samplePage, c.pageSize()))
	return min(c.Bytes, max(least, s.bytes*c.Length/max(1, s.entries))), err
}

// Unfinished is how many of some entries a group has not read, and has read but not acknowledged.
type Unfinished struct {
	Unread, Unacked int64
	Estimated       bool
}

// Unfinished says, for each group, what it has not finished of so many oldest entries.
func (c *Counter) Unfinished(ctx context.Context, oldest Count) ([]Unfinished, error) {
	end := sync.OnceValues(func() (boundary, error) { return c.endOf(ctx, oldest.N) })
	groups := make([]Unfinished, len(c.Groups))
	for _, i := range c.byPosition() {
		g := c.Groups[i]
		read, err := c.Below(ctx, retention.After(g.Delivered), oldest.N)
		if err != nil {
			return nil, err
		}
		var unacked Count
		if g.Pending > 0 && read.N > 0 {
			to, err := end()
			if err != nil {
				return nil, err
			}
			if unacked, err = c.pendingBelow(ctx, g, to.id); err != nil {
				return nil, err
			}
			unacked = smaller(unacked, Count{read.N, to.estimated})
		}
		groups[i] = Unfinished{oldest.N - read.N, unacked.N, oldest.Estimated || read.Estimated || unacked.Estimated}
	}
	return groups, nil
}

// oldestPending returns the oldest entry that the group has pending, from one ID to just below
// another; or else the latter. Like a sweep, it passes over records that XDEL has left without an entry.
func (c *Counter) oldestPending(ctx context.Context, g retention.Group, from, to rules.ID) (rules.ID, error) {
	for g.Pending > 0 && from.Compare(to) < 0 {
		reply, err := c.DB.do(ctx, "XPENDING", c.Key, g.Name, from.String(), "("+to.String(), 1)
		if err != nil || len(reply.words) == 0 {
			return to, err
		}
		id := reply.entry(0, &err).ID
		if err != nil {
			return to, err
		}
		next, err := c.between(ctx, id, retention.After(c.Last), 1)
		if err != nil || next.Count == (Count{}) {
			return to, err
		}
		if next.Estimated || next.first == id {
			return id, nil
		}
		from = next.first
	}
	return to, nil
}

// notPendingBelow counts the entries below an ID that no group has pending, up to most.
func (c *Counter) notPendingBelow(ctx context.Context, id rules.ID, most int64) (Count, error) {
	var pending Count
	for _, g := range c.Groups {
		own, err := c.pendingBelow(ctx, g, id)
		if err != nil {
			return Count{}, err
		}
		mayOverlap := pending.N > 0 && own.N > 0
		pending = Count{pending.N + own.N, pending.Estimated || own.Estimated || mayOverlap}
	}
	all, err := c.Below(ctx, id, most+pending.N)
	return Count{max(0, all.N-pending.N), all.Estimated || pending.Estimated}, err
}

// pendingBelow counts the group's pending entries from the stream's first to just below an ID.
func (c *Counter) pendingBelow(ctx context.Context, g retention.Group, to rules.ID) (Count, error) {
	var n int64
	for page, from := 0, c.First.String(); page < c.Pages; page++ {
		reply, err := c.DB.do(ctx, "XPENDING", c.Key, g.Name, from, "("+to.String(), retention.PageEntries)
		if err != nil {
			return Count{}, err
		}
		records := int64(len(reply.words) / wordsPerPending)
		c.DB.Pacer.chargeWork(records)
		n += records
		if records < retention.PageEntries {
			return Count{n, n > 0 && c.MaxDeleted.Compare(c.First) > 0}, nil // XDEL leaves an entry's record
		}
		from = "(" + reply.words[len(reply.words)-wordsPerPending]
	}
	return Count{g.Pending, true}, nil
}
