package keyspace

import (
	"context"
	"errors"
	"slices"

	"weir/internal/loss"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

// The most pages that one look reads to find where groups stand.
const (
	routinePages = 5
	lossPages    = 1000 // when a trim may have passed one of them
)

// errOvertaken means that a trim or an XDEL has removed entries before they were counted.
var errOvertaken = errors.New("a trim overtook the count")

// readCounter goes by version, since no command tells.
func readCounter(server upstream.Status) loss.ReadCounter {
	switch {
	case isRecent(server):
		return loss.SkipsGaps
	case server.Server == "redis" && server.AtLeast(7, 0) && !server.AtLeast(7, 1):
		return loss.CountsReads
	}
	return loss.MayFallShort
}

// isDeleting reports whether XDEL may be at work on the stream's entries.
func (s *Stream) isDeleting(before *loss.Look) bool {
	return !s.MaxDeleted.IsZero() && (before == nil || s.MaxDeleted != before.MaxDeleted || s.MaxDeleted.Compare(s.First) >= 0)
}

// headToRead returns how many entries a look should come with. In a queue that XDELs, neither end holds still
// for a count. But the entries that have been read are few, and the look itself can show them.
func (s *Stream) headToRead(before *loss.Look) int64 {
	n := min(2*s.Pending()+2*retention.Spare, (&Counter{Stream: s}).pageSize())
	records := min(s.Pending(), n*(s.Consumers()+int64(len(s.Groups)))) // Redis sends as many for each group and consumer
	if !s.isDeleting(before) || records > routinePages*retention.PageEntries {
		return 1
	}
	s.DB.Pacer.chargeWork(2 * records)
	return n
}

// countInHead finds the unread entries of the groups that stand among the oldest entries.
func countInHead(look *loss.Look, head []rules.ID) {
	for i := range look.Groups {
		g := &look.Groups[i]
		if read, _ := slices.BinarySearchFunc(head, retention.After(g.Delivered), rules.ID.Compare); read < len(head) {
			g.Unread = loss.Exactly(look.Length - int64(read))
		}
	}
}

// countUnread counts the unread entries that the look does not show. If it fails, the look keeps its bounds.
func (s *Stream) countUnread(ctx context.Context, look, before *loss.Look) error {
	var groups []*loss.Group
	c := exactCounter{Counter: Counter{Stream: s, Pages: routinePages}}
	for i := range look.Groups {
		if g := &look.Groups[i]; !g.Unread.Exact() {
			groups = append(groups, g)
			if was := before.Group(g.Name); was != nil && look.Added != retention.Unknown && !look.Spares(before, was) {
				c.Pages = lossPages
			}
		}
	}
	slices.SortFunc(groups, func(a, b *loss.Group) int { return a.Delivered.Compare(b.Delivered) })
	if len(groups) == 0 {
		return nil
	}

	// Consumers delete what they have read, so while they do, only the other end holds still.
	pages := c.Pages
	counts, lowest, err := c.unread(ctx, groups, !s.isDeleting(before))
	var deleted int64
	if err == nil && look.Added != retention.Unknown {
		deleted, err = s.deletedSince(ctx, lowest)
	}
	if err == nil && deleted > 0 && pages-c.Pages <= 1 { // a longer count would be overtaken again
		err = errOvertaken
	}
	if err != nil {
		return err
	}
	for g, n := range counts {
		g.Unread = loss.Range{Least: n, Most: min(n+deleted, s.Length)}
		if lowest.IsZero() { // in a count from the start, a deletion adds to it
			g.Unread.Least = max(0, n-deleted)
		}
	}
	return nil
}

// deletedSince returns the most entries above an ID that XDEL has taken since the stream was read.
func (s *Stream) deletedSince(ctx context.Context, above rules.ID) (int64, error) {
	reply, err := s.DB.do(ctx, "XINFO", "STREAM", s.Key)
	if err != nil {
		return 0, err
	}
	f := splitFields(reply.words, &err)[0]
	if id := f.id("max-deleted-entry-id"); id == s.MaxDeleted || id.Compare(above) <= 0 {
		return 0, err
	}
	gone := f.counter("entries-added", 0, maxCounter) - f.number("length", 0)
	return max(1, gone-(s.Added-s.Length)), err
}

// An exactCounter is a Counter whose pages are for all questions together, and which never estimates.
type exactCounter struct{ Counter }

// unread counts for the groups, which are in order, from the nearer end of the stream until the pages run out. Each
// count goes on from the one before, so no entry is read again for every group. They all lie above the ID that it returns.
func (c *exactCounter) unread(ctx context.Context, groups []*loss.Group, eitherEnd bool) (map[*loss.Group]int64, rules.ID, error) {
	counts, lowest := make(map[*loss.Group]int64), groups[0].Delivered
	var read int64
	for from := c.First; len(groups) > 0 && eitherEnd && c.Length > c.pageSize(); groups = groups[1:] {
		g := groups[0]
		if 2*c.Between(c.First, g.Delivered) > c.Length || 2*g.Unread.Most < c.Length {
			break
		}
		n, last, err := c.after(ctx, from, g.Delivered)
		if errors.Is(err, errOvertaken) {
			break
		}
		if err != nil || n == retention.Unknown {
			return counts, lowest, err
		}
		read, from, lowest = read+n, last, rules.ID{}
		counts[g] = c.Length - 1 - read
	}

	var unread int64
	to := c.Last
	for _, g := range slices.Backward(groups) {
		n, _, err := c.after(ctx, g.Delivered, to)
		if err != nil || n == retention.Unknown {
			return counts, lowest, err
		}
		unread, to = unread+n, g.Delivered
		counts[g] = unread
	}
	return counts, lowest, nil
}

// after counts the entries above one ID and up to another, and returns the last one's ID, or else the first ID.
// The count is [retention.Unknown] if the pages run out, or XRANGE is denied.
func (c *exactCounter) after(ctx context.Context, from, to rules.ID) (n int64, last rules.ID, err error) {
	for size := c.pageSize() + 1; from.Compare(to) < 0; {
		if c.Pages == 0 {
			return retention.Unknown, from, nil
		}
		// Each page begins with the last entry of the one before, which shows that no trim has come between.
		entries, err := c.entries(ctx, "XRANGE", from.String(), to.String(), size)
		if err == nil && (len(entries) == 0 || entries[0].ID != from) {
			err = c.reaches(ctx, from)
		}
		if err != nil && !errors.Is(err, errOvertaken) && CauseOf(err) == Denied {
			return retention.Unknown, from, nil
		}
		if err != nil {
			return 0, from, err
		}
		for _, e := range entries {
			if e.ID != from {
				n, from = n+1, e.ID
			}
		}
		if int64(len(entries)) < size {
			break
		}
		c.Pages--
	}
	return n, from, nil
}

// reaches fails unless the stream still goes back to an ID.
func (c *exactCounter) reaches(ctx context.Context, id rules.ID) error {
	entries, err := c.entries(ctx, "XRANGE", "-", id.String(), 1)
	if err == nil && len(entries) == 0 {
		return errOvertaken
	}
	return err
}
