package plan

import (
	"cmp"
	"context"
	"slices"

	"weir/internal/keyspace"
)

// Totals sum up the forecasts for one rule's streams.
type Totals struct {
	Rule     string `json:"rule"` // empty for the streams that have none
	Observed bool   `json:"observed,omitempty"`
	Exempt   bool   `json:"exempt,omitempty"`

	Streams  int64 `json:"streams"`
	Unopened int64 `json:"streams_unread,omitempty"` // Entries leaves these out
	Entries  int64 `json:"entries"`
	Bytes    int64 `json:"bytes"`

	Remove     int64 `json:"remove"`
	Estimated  bool  `json:"estimated"`
	BytesAfter int64 `json:"bytes_after"` // always an estimate

	Unfinished          int64 `json:"unfinished"` // see [Forecast.Unfinished]
	UnfinishedEstimated bool  `json:"unfinished_estimated"`
}

// Add adds other totals to t.
func (t *Totals) Add(other Totals) {
	t.Streams += other.Streams
	t.Unopened += other.Unopened
	t.Entries += other.Entries
	t.Bytes += other.Bytes
	t.Remove += other.Remove
	t.BytesAfter += other.BytesAfter
	t.Unfinished += other.Unfinished
	t.Estimated, t.UnfinishedEstimated = t.Estimated || other.Estimated, t.UnfinishedEstimated || other.UnfinishedEstimated
}

func (f *Forecast) totals() Totals {
	unfinished := f.Unfinished()
	t := Totals{
		Streams: 1, Entries: f.Length, Bytes: f.Bytes, Remove: f.Remove, Estimated: f.Estimated, BytesAfter: f.BytesAfter,
		Unfinished: unfinished.N, UnfinishedEstimated: unfinished.Estimated,
	}
	if f.Unopened {
		t.Unopened = 1
	}
	return t
}

// Unfinished returns how many entries some group would lose, by a trim or with the group itself. It goes by the
// group that loses most. That is all of them, unless another has pending what that one has acknowledged.
func (f *Forecast) Unfinished() (most keyspace.Count) {
	groups := slices.Clip(f.Groups)
	for _, g := range f.DeadGroups {
		groups = append(groups, g.GroupForecast)
	}
	var losers, unacked int64
	for _, g := range groups {
		if g.Loses() {
			most = keyspace.Count{N: max(most.N, g.Unread+g.Unacked), Estimated: most.Estimated || g.Estimated}
			losers, unacked = losers+1, unacked+g.Unacked
		}
	}
	most.Estimated = most.Estimated || losers > 1 && unacked > 0
	return most
}

// Loses reports whether the group would lose anything.
func (g GroupForecast) Loses() bool { return g.Unread+g.Unacked > 0 }

// bytesAfter estimates the stream's size once the forecast has come true. It takes the groups' records to stay.
func (f *Forecast) bytesAfter(ctx context.Context, s *keyspace.Stream) (int64, error) {
	switch {
	case f.Expires:
		return 0, nil
	case f.Remove == 0 || f.Bytes == 0:
		return f.Bytes, nil
	}
	going, err := (&keyspace.Counter{Stream: s, Pages: planPages}).BytesOfOldest(ctx, f.Remove)
	return f.Bytes - going, err
}

// freed returns what the forecast takes off the server's used_memory.
func (f *Forecast) freed(s *keyspace.Stream) int64 {
	if f.Expires {
		return f.Bytes - s.Overcount()
	}
	entries := max(1, s.EntryBytes(), f.Bytes-f.BytesAfter)
	return int64(float64(f.Bytes-f.BytesAfter) * max(0, 1-float64(s.Overcount())/float64(entries)))
}

// A ServerForecast is what would become of a primary's memory.
type ServerForecast struct {
	Server
	UsedAfter int64 `json:"used_memory_after,omitempty"`
	Fits      *bool `json:"fits,omitempty"` // under maxmemory; nil if there is none, or it is not known
}

func (s Server) forecast(freed int64) ServerForecast {
	f := ServerForecast{Server: s, UsedAfter: s.Used - min(freed, cmp.Or(s.dataset, s.Used))}
	if s.Max > 0 {
		f.Fits = new(f.UsedAfter <= s.Max)
	}
	return f
}
