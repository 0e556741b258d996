package keyspace

import (
	"cmp"
	"context"
	"math"

	"weir/internal/retention"
	"weir/rules"
)

// AllPages is more pages than any stream has.
const AllPages = math.MaxInt32

// A Count is a number of entries.
type Count struct {
	N         int64
	Estimated bool
}

func larger(a, b Count) Count  { return Count{max(a.N, b.N), a.Estimated || b.Estimated} }
func smaller(a, b Count) Count { return Count{min(a.N, b.N), a.Estimated || b.Estimated} }

// A Counter counts a stream's entries, which Redis can only do by sending them. Past
// a number of pages, or if XRANGE is denied, it estimates. It sends only commands that read.
type Counter struct {
	*Stream
	Pages int // for each question

	// The oldest entries as far as they have been read, so that rising IDs cost one reading in all.
	counted      int64
	countedBelow rules.ID
}

// A span is a run of entries.
type span struct {
	Count
	read        int64
	first, last rules.ID // of those that were read
}

// Below counts the entries below an ID, up to most.
func (c *Counter) Below(ctx context.Context, id rules.ID, most int64) (Count, error) {
	switch {
	case most <= 0 || c.Length == 0 || id.Compare(c.First) <= 0:
		return Count{}, nil
	case id.Compare(c.Last) > 0:
		return Count{N: min(c.Length, most)}, nil
	case c.counted == 0 || id.Compare(c.countedBelow) < 0:
		c.counted, c.countedBelow = 0, c.First
	}
	known := c.counted
	if known >= most || id == c.countedBelow {
		return Count{N: min(known, most)}, nil
	}
	s, err := c.between(ctx, c.countedBelow, id, most-known)
	if s.read > 0 {
		c.counted, c.countedBelow = known+s.read, retention.After(s.last)
	}
	return Count{known + s.N, s.Estimated}, err
}

// between reads up to most entries, from one ID to just below another.
func (c *Counter) between(ctx context.Context, from, to rules.ID, most int64) (span, error) {
	var s span
	size := c.pageSize()
	for page, next := 0, from; page < c.Pages; page++ {
		count := min(size, most-s.read)
		entries, err := c.entries(ctx, "XRANGE", next.String(), "("+to.String(), count)
		if err != nil && CauseOf(err) == Denied {
			break
		}
		if err != nil {
			return s, err
		}
		for _, e := range entries {
			s.read, s.first, s.last = s.read+1, cmp.Or(s.first, e.ID), e.ID
		}
		if int64(len(entries)) < count || s.read == most {
			s.N = s.read
			return s, nil
		}
		next = retention.After(s.last)
	}
	s.Count = Count{min(max(s.read, c.Between(from, to)), most), true}
	return s, nil
}

func (c *Counter) pageSize() int64 {
	if c.Bytes == 0 {
		return nodesPerPage * c.PerNode()
	}
	return min(max(1, retention.PageBytes*c.Length/c.Bytes), retention.PageEntries)
}

// entries sends an XRANGE or an XREVRANGE.
func (c *Counter) entries(ctx context.Context, name, from, to string, count int64) ([]retention.Entry, error) {
	reply, err := c.DB.do(ctx, name, c.Key, from, to, "COUNT", count)
	if err != nil {
		return nil, err
	}
	c.DB.Pacer.chargeWork(int64(len(reply.words)))
	entries := make([]retention.Entry, len(reply.words))
	for i := range entries {
		entries[i] = reply.entry(i, &err)
	}
	return entries, err
}

// A boundary is the ID that some entries lie below.
type boundary struct {
	id        rules.ID
	estimated bool
}

// endOf returns the boundary of the n oldest entries.
func (c *Counter) endOf(ctx context.Context, n int64) (boundary, error) {
	switch {
	case n == 0:
		return boundary{id: c.First}, nil
	case n >= c.Length:
		return boundary{id: retention.After(c.Last)}, nil
	}
	s, err := c.between(ctx, c.First, retention.After(c.Last), n)
	if !s.Estimated {
		return boundary{id: retention.After(s.last)}, err
	}
	ms := float64(c.Last.Ms-c.First.Ms) * float64(n) / float64(c.Length)
	return boundary{rules.ID{Ms: c.First.Ms + uint64(ms), Seq: math.MaxUint64}, true}, err
}
