package retention

import (
	"math"
	"time"

	"weir/rules"
)

const (
	// halfLife is the time in which a rate that is not seen again halves: a writer that has paused is likely to go on.
	halfLife = 10 * time.Second

	shortestSample = 50 * time.Millisecond // between two looks, for a rate to be taken from them
	recently       = 2 * time.Second       // a stream whose last ID is younger seems busy
)

// A Trend is how fast a stream is written, by anyone, as visits have found it. The zero value has seen nothing.
//
// The rate comes from two looks at the stream, so it covers scripts and other weirs' clients. It does not come from the
// IDs, which say nothing of a writer that has just begun or that makes its own. They only suggest a second look, in
// [Stream.SeemsBusy], and stand in for entries-added on Redis 6.2.
//
// While XADDs through the proxy hold a stream at its length, a script's writes look like those of another weir's
// clients, which that weir trims. If the XADDs stop and the script goes on, its entries wait for the next sweep.
type Trend struct {
	writes float64 // entries added each second
	growth float64 // the rise in length each second, which is less if XADD trims or consumers delete
	others bool    // it has grown by writes that did not come through the proxy, and may have had no clause

	trimmedTo int64 // the length at which anything but a visit last left it after a trim; 0 if none has

	// The stream as the last visit left it.
	at                      time.Time
	length, added           int64
	first, last, maxDeleted rules.ID
}

// Known reports whether a visit has left the stream.
func (t *Trend) Known() bool { return !t.at.IsZero() }

// HasRate reports whether the stream has been seen to be written.
func (t *Trend) HasRate() bool { return t.writes > 0 }

// Rate returns how many entries are added each second.
func (t *Trend) Rate() float64 { return t.writes }

// BytesPerSecond returns how fast the stream grows.
func (t *Trend) BytesPerSecond(s *Stream) float64 { return t.growth * s.entrySize() }

// Outdates reports whether the trend has seen the stream after that time.
func (t *Trend) Outdates(at time.Time) bool { return at.Before(t.at) }

// Carried is what XADDs through the proxy have done to a stream since its last visit.
type Carried struct {
	MaxLen int64 // in their clause, or 0
	Sent   int64 // how many there were
}

// Found takes in the state that a visit began with, and reports whether the stream has been written since the last.
func (t *Trend) Found(s *Stream, carried Carried, at time.Time) (written bool) {
	if !t.Known() || t.Outdates(at) {
		return false
	}
	if s.First != t.first && t.length > 0 && s.Added != Unknown && s.MaxDeleted == t.maxDeleted {
		t.trimmedTo = max(1, s.Length)
	}
	if elapsed := at.Sub(t.at); elapsed >= shortestSample {
		faded, grown := math.Exp2(-float64(elapsed)/float64(halfLife)), float64(s.Length-t.length)
		added := max(grown, t.addedSince(s))
		t.writes = max(t.writes*faded, added/elapsed.Seconds())
		capped := carried.MaxLen > 0 && s.First != t.first && s.Length < carried.MaxLen+Spare
		proxied := 2*float64(carried.Sent) >= added
		switch {
		case capped && proxied && !t.others: // the clause will go on holding it
			t.growth = 0
		case capped && t.length >= carried.MaxLen: // under anyone's clause, the length rises and falls by a node
			t.growth *= faded
		default:
			t.growth = max(t.growth*faded, grown/elapsed.Seconds())
			t.others = t.others || grown > 0 && !proxied
		}
	}
	return s.Last != t.last
}

// addedSince goes by the IDs where the server has no counter: the entries are taken to have come as densely as those that are left.
func (t *Trend) addedSince(s *Stream) float64 {
	switch {
	case s.Added != Unknown && t.added != Unknown:
		return float64(s.Added - t.added)
	case s.Last.Ms > t.last.Ms && t.last.Ms >= s.First.Ms:
		return float64(s.Between(After(t.last), After(s.Last)))
	case s.Last.Ms > t.last.Ms:
		return float64(s.Length) * float64(s.Last.Ms-t.last.Ms) / float64(max(1, s.Last.Ms-s.First.Ms))
	}
	return 0
}

// Assume sets the rate of a stream that has had only one visit, in entries a second.
func (t *Trend) Assume(rate float64) { t.writes, t.growth = rate, rate }

// Left takes in the state that a visit ended with.
func (t *Trend) Left(s *Stream, at time.Time) {
	t.at, t.length, t.added, t.first, t.last, t.maxDeleted = at, s.Length, s.Added, s.First, s.Last, s.MaxDeleted
}

// SeemsBusy reports whether one look suggests that the stream is being written just now.
// Where the IDs are not times, the only sign is that it had to be trimmed.
func (s *Stream) SeemsBusy(trimmed bool, now int64) bool {
	if now == 0 || !s.Last.IsTime(now) {
		return trimmed
	}
	return s.Last.Ms <= uint64(now+clockSkew.Milliseconds()) && Age(s.Last, now) < recently
}
