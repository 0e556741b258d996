package keyspace

import (
	"context"

	"weir/internal/retention"
)

// A sample's pages are short, since the stream's mean size says little about the entries at its ends.
const samplePage = 16

// BytesOfOldest estimates what the n oldest entries take of MEMORY USAGE. Payloads change over a stream's life,
// so it samples both ends. It spreads evenly what neither those nor a change to smaller payloads explain.
func (c *Counter) BytesOfOldest(ctx context.Context, n int64) (int64, error) {
	use, err := c.Use(ctx)
	if err != nil && CauseOf(err) != Denied {
		return 0, err
	}
	all, share := float64(max(use.Entries, c.EntryBytes())), float64(n)/float64(c.Length)
	if c.Nodes <= 1 {
		return int64(all * share), nil
	}
	sample := min(max(samplePage, c.Length/20), retention.PageEntries)
	oldest, err := c.sampleSizes(ctx, "XRANGE", "-", "+", min(sample, n))
	if err != nil {
		return 0, err
	}
	newest, err := c.sampleSizes(ctx, "XREVRANGE", "+", "-", min(sample, c.Length-n))
	going, staying := oldest.bytesOf(n), newest.bytesOf(c.Length-n)
	switch {
	case going+staying <= all:
		// Entries that stay, and were not sampled, may be as large as the oldest.
		unseen := max(0, oldest.usual()-newest.usual()) * float64(c.Length-n-newest.entries)
		going += max(0, all-going-staying-unseen) * share

	// If the samples claim too much, one is not typical: that which does so alone, or else that with the larger entries.
	case going > all && staying > all:
		going = all * share
	case going > all, staying <= all && oldest.usual() > newest.usual():
		going = all - staying
	}
	return int64(going), err
}

// A sizeSample is the least that some entries at one end of a stream take. It is empty if reading them is denied.
type sizeSample struct{ entries, bytes, largest int64 }

// usual is the mean without the largest entry, so that one odd entry does not speak for thousands.
func (s sizeSample) usual() float64 { return float64(s.bytes-s.largest) / float64(max(1, s.entries-1)) }

// bytesOf estimates the n entries at that end.
func (s sizeSample) bytesOf(n int64) float64 {
	return float64(s.bytes) + s.usual()*float64(n-s.entries)
}

// sampleSizes reads so many entries, or stops once two or more come to a page's bytes.
func (c *Counter) sampleSizes(ctx context.Context, name, from, to string, most int64) (s sizeSample, err error) {
	for s.entries < most && (s.bytes < retention.PageBytes || s.entries < 2) {
		count := min(samplePage, most-s.entries, c.pageSize())
		entries, err := c.entries(ctx, name, from, to, count)
		if err != nil && CauseOf(err) != Denied {
			return sizeSample{}, err
		}
		for _, e := range entries {
			s, from = sizeSample{s.entries + 1, s.bytes + e.Bytes, max(s.largest, e.Bytes)}, "("+e.ID.String()
		}
		if int64(len(entries)) < count {
			break
		}
	}
	return s, nil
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
