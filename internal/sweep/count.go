package sweep

import (
	"context"
	"math"

	"weir/rules"
)

const (
	pageBytes   = 1 << 20
	pageEntries = 1000
)

// A tally is a number of entries.
type tally struct {
	n         int64
	estimated bool
}

func larger(a, b tally) tally  { return tally{max(a.n, b.n), a.estimated || b.estimated} }
func smaller(a, b tally) tally { return tally{min(a.n, b.n), a.estimated || b.estimated} }

// A counter counts a stream's entries, which Redis can only do by sending them.
// Past a number of pages, or if XRANGE is denied, it estimates.
type counter struct {
	*database
	*stream
	pages int // for each question
}

// A span is a run of entries.
type span struct {
	tally
	first, last rules.ID // of those that were read
	bytes       int64    // the least that they take in Redis
}

// below counts the entries below an ID, up to most.
func (c counter) below(ctx context.Context, id rules.ID, most int64) (tally, error) {
	switch {
	case most <= 0 || c.length == 0 || id.Compare(c.first) <= 0:
		return tally{}, nil
	case id.Compare(c.last) > 0:
		return tally{n: min(c.length, most)}, nil
	}
	s, err := c.between(ctx, c.first, id, most)
	return s.tally, err
}

// between reads up to most entries, from one ID to just below another.
func (c counter) between(ctx context.Context, from, to rules.ID, most int64) (span, error) {
	var s span
	size := min(max(1, pageBytes*c.length/max(1, c.bytes)), pageEntries)
	if c.bytes == 0 {
		size = nodesPerPage * c.perNode()
	}
	for page, next := 0, from; page < c.pages; page++ {
		count := min(size, most-s.n)
		reply, err := c.do(ctx, "XRANGE", c.key, next.String(), "("+to.String(), "COUNT", count)
		if err != nil && causeOf(err) == Denied {
			break
		}
		if err == nil {
			err = s.extend(reply)
		}
		if err != nil {
			return s, err
		}
		c.pacer.charge(int64(len(reply.words)))
		if int64(len(reply.words)) < count || s.n == most {
			return s, nil
		}
		next = after(s.last)
	}
	guess := int64(float64(c.length) * (c.position(to) - c.position(from)))
	s.tally = tally{min(max(s.n, guess), most), true}
	return s, nil
}

func (s *span) extend(page *outline) (err error) {
	if len(page.words) == 0 {
		return nil
	}
	if s.n == 0 {
		if s.first, err = rules.ParseID(page.words[0]); err != nil {
			return err
		}
	}
	s.n += int64(len(page.words))
	s.bytes += page.values + int64(len(page.words))*entryBytes
	s.last, err = rules.ParseID(page.words[len(page.words)-1])
	return err
}

// position returns the share of the entries that would lie below an ID if they were evenly spread.
func (s *stream) position(id rules.ID) float64 {
	switch {
	case id.Compare(s.first) <= 0:
		return 0
	case id.Compare(s.last) > 0:
		return 1
	case s.first.Ms == s.last.Ms:
		return float64(id.Seq-s.first.Seq) / (float64(s.last.Seq-s.first.Seq) + 1)
	}
	return float64(id.Ms-s.first.Ms) / (float64(s.last.Ms-s.first.Ms) + 1)
}

// A boundary is the ID that some entries lie below.
type boundary struct {
	id        rules.ID
	estimated bool
}

// endOf returns the boundary of the n oldest entries.
func (c counter) endOf(ctx context.Context, n int64) (boundary, error) {
	if n >= c.length {
		return boundary{id: after(c.last)}, nil
	}
	s, err := c.between(ctx, c.first, after(c.last), n)
	if !s.estimated {
		return boundary{id: after(s.last)}, err
	}
	ms := float64(c.last.Ms-c.first.Ms) * share(n, c.length)
	return boundary{rules.ID{Ms: c.first.Ms + uint64(ms), Seq: math.MaxUint64}, true}, err
}

// oldestPending returns the oldest entry that the group has pending, from an ID on. Like a sweep,
// it passes over the records that XDEL has left without an entry.
func (c counter) oldestPending(ctx context.Context, g group, from rules.ID) (id rules.ID, found bool, err error) {
	if g.pending == 0 {
		return id, false, nil
	}
	for {
		reply, err := c.do(ctx, "XPENDING", c.key, g.name, from.String(), "+", 1)
		if err != nil || len(reply.words) == 0 {
			return id, false, err
		}
		if id, err = rules.ParseID(reply.words[0]); err != nil {
			return id, false, err
		}
		next, err := c.between(ctx, id, after(c.last), 1)
		if err != nil || next.tally == (tally{}) {
			return id, false, err
		}
		if next.estimated || next.first == id {
			return id, true, nil
		}
		from = next.first
	}
}

// notPendingBelow counts the entries below an ID that no group has pending, up to most.
func (c counter) notPendingBelow(ctx context.Context, id rules.ID, most int64) (tally, error) {
	if most <= 0 || id.Compare(c.first) <= 0 {
		return tally{}, nil
	}
	var pending tally
	for _, g := range c.groups {
		own, err := c.pendingBelow(ctx, g, id)
		if err != nil {
			return tally{}, err
		}
		mayOverlap := pending.n > 0 && own.n > 0
		pending = tally{pending.n + own.n, pending.estimated || own.estimated || mayOverlap}
	}
	all, err := c.below(ctx, id, most+pending.n)
	return tally{max(0, all.n-pending.n), all.estimated || pending.estimated}, err
}

// pendingBelow counts the group's pending entries from the stream's first to just below an ID.
func (c counter) pendingBelow(ctx context.Context, g group, to rules.ID) (tally, error) {
	const wordsPerRecord = 4 // ID, consumer, idle time, deliveries
	var n int64
	for page, from := 0, c.first.String(); page < c.pages; page++ {
		reply, err := c.do(ctx, "XPENDING", c.key, g.name, from, "("+to.String(), pageEntries)
		if err != nil {
			return tally{}, err
		}
		records := int64(len(reply.words) / wordsPerRecord)
		c.pacer.charge(records)
		if n += records; records < pageEntries {
			return tally{n, n > 0 && c.maxDeleted.Compare(c.first) > 0}, nil // XDEL leaves an entry's record
		}
		from = "(" + reply.words[len(reply.words)-wordsPerRecord]
	}
	return tally{g.pending, true}, nil
}

// unlimited is more pages than any stream has.
const unlimited = math.MaxInt32
