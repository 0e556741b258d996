package keyspace

import (
	"context"

	"weir/internal/retention"
)

// A sample's pages are short, since the stream's mean size says little about the entries at its ends.
const samplePage = 16

// BytesOfOldest estimates what the n oldest entries take of MEMORY USAGE. Payloads change over a stream's life,
// so it samples both ends, and spreads evenly only what those do not explain.
func (c *Counter) BytesOfOldest(ctx context.Context, n int64) (int64, error) {
	use, err := c.Use(ctx)
	if err != nil && CauseOf(err) != Denied {
		return 0, err
	}
	all, share := float64(max(use.Entries, c.EntryBytes())), float64(n)/float64(c.Length)
	if c.Nodes <= 1 {
		return int64(all * share), nil
	}
	sample := min(max(samplePage, c.Length/20), retention.PageEntries) // enough that one odd entry does not speak for thousands
	oldest, err := c.meanEntryBytes(ctx, "XRANGE", "-", "+", min(sample, n))
	if err != nil {
		return 0, err
	}
	newest, err := c.meanEntryBytes(ctx, "XREVRANGE", "+", "-", min(sample, max(1, c.Length-n)))
	going, staying := oldest*float64(n), newest*float64(c.Length-n)
	switch {
	case going+staying <= all:
		going += (all - going - staying) * share
	case oldest > newest: // The samples claim too much, so the one with the larger entries is not typical.
		going = max(all-staying, all*share)
	default:
		going = min(going, all*share)
	}
	return int64(going), err
}

// meanEntryBytes returns the least that the entries at one end take on average; 0 if reading them is denied.
// It reads so many, or stops once they come to a page's bytes.
func (c *Counter) meanEntryBytes(ctx context.Context, name, from, to string, most int64) (float64, error) {
	var n, bytes int64
	for n < most && bytes < retention.PageBytes {
		count := min(samplePage, most-n, c.pageSize())
		entries, err := c.entries(ctx, name, from, to, count)
		if err != nil && CauseOf(err) != Denied {
			return 0, err
		}
		for _, e := range entries {
			n, bytes, from = n+1, bytes+e.Bytes, "("+e.ID.String()
		}
		if int64(len(entries)) < count {
			break
		}
	}
	return float64(bytes) / float64(max(1, n)), nil
}

// Overcount returns about how much MEMORY USAGE gives for the stream's entries beyond what Redis has allocated.
// Older servers count a flat 244 bytes for each node of its index, which needs about a tenth of that.
// A version that is not known to measure them is taken to do so, since that promises less.
func (s *Stream) Overcount() int64 {
	if isRecent(s.DB.Node.Status()) {
		return 0
	}
	return min(s.Bytes, 220*s.indexNodes)
}
