package keyspace

import "context"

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
	sample := max(fewEntries, c.Length/20) // enough that one odd entry does not speak for thousands
	oldest, err := c.meanEntryBytes(ctx, "XRANGE", "-", "+", min(sample, n))
	if err != nil {
		return 0, err
	}
	newest, err := c.meanEntryBytes(ctx, "XREVRANGE", "+", "-", min(sample, max(1, c.Length-n)))
	going, staying := oldest*float64(n), newest*float64(c.Length-n)
	if explained := going + staying; explained > all {
		return int64(all * going / explained), err
	}
	return int64(going + (all-going-staying)*share), err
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
