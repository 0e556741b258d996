package plan

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

const (
	sampleSize = 100
	rateWindow = 24 * time.Hour // over which the IDs give an average
)

// A writeRate estimates how fast a family is written: from a second look at some of its streams, and from its IDs.
// So that one busy stream among thousands is not missed, those that may be busy are sampled apart.
type writeRate struct {
	busy    sample     // the last ID is of just now
	longest []*watched // of those whose IDs do not tell
	quiet   sample

	recent         int64         // entries whose IDs lie within rateWindow
	oldest, newest time.Duration // the ages of the IDs that are times
}

// A sample is streams picked evenly from any number.
type sample struct {
	streams []*watched
	of      int
}

func (s *sample) add(w *watched) {
	s.of++
	if len(s.streams) < sampleSize {
		s.streams = append(s.streams, w)
	} else if i := rand.IntN(s.of); i < sampleSize {
		s.streams[i] = w
	}
}

type watched struct {
	stream  *keyspace.Stream
	asked   time.Time // of the first look
	seconds float64   // from then to the second
	trend   retention.Trend
}

func (w *writeRate) add(s *keyspace.Stream, now int64) {
	s.Groups = nil // there may be thousands
	one := &watched{stream: s, asked: s.Asked}
	switch {
	case s.SeemsBusy(false, now):
		w.busy.add(one)
	case s.Last.IsTime(now):
		w.quiet.add(one)
	default:
		w.longest = display.Rank(w.longest, sampleSize+1, one, func(a, b *watched) int {
			return cmp.Compare(max(a.stream.Added, a.stream.Length), max(b.stream.Added, b.stream.Length))
		})
		if len(w.longest) > sampleSize {
			w.quiet.add(w.longest[sampleSize])
			w.longest = w.longest[:sampleSize]
		}
	}
	if s.First.IsTime(now) && s.Last.IsTime(now) {
		if age := retention.Age(s.Last, now); w.oldest == 0 || age < w.newest {
			w.newest = age
		}
		w.oldest = max(w.oldest, retention.Age(s.First, now), time.Second)
		w.recent += s.Between(rules.ID{Ms: uint64(now - rateWindow.Milliseconds())}, retention.After(s.Last))
	}
}

// average is 0 for what looks like an import: the family was written for under a minute, or has been silent for longer than it was written.
func (w *writeRate) average() float64 {
	if w.oldest-w.newest < max(time.Minute, w.newest) {
		return 0
	}
	return float64(w.recent) / min(w.oldest, rateWindow).Seconds()
}

// estimate is the higher of the two rates, since a short watch can fall between a producer's batches.
func (w *writeRate) estimate() float64 {
	const few = 3 // entries, from which a sample would make too much
	var rate, seen float64
	for _, from := range []sample{w.busy, w.quiet, {w.longest, len(w.longest)}} {
		for _, s := range from.streams {
			rate += s.trend.Rate() * float64(from.of) / float64(len(from.streams))
			seen += s.trend.Rate() * s.seconds
		}
	}
	if seen < few && w.average() > 0 {
		return w.average()
	}
	return max(rate, w.average())
}

// watch takes the second look, and sets each family's rate.
func (v *surveyor) watch(ctx context.Context) error {
	var streams []*keyspace.Stream
	var latest time.Time
	first := make(map[*keyspace.Stream]*watched)
	for _, f := range v.Families {
		for _, w := range slices.Concat(f.writes.busy.streams, f.writes.longest, f.writes.quiet.streams) {
			streams, first[w.stream] = append(streams, w.stream), w
			w.trend.Left(&w.stream.Stream, w.asked)
			if w.asked.After(latest) {
				latest = w.asked
			}
		}
	}
	advance, finish := v.Progress("watching writes", max(1, len(streams)))
	defer finish()
	select {
	case <-time.After(time.Until(latest.Add(v.Watch))):
	case <-ctx.Done():
	}
	keyspace.InspectAll(ctx, streams, func(s *keyspace.Stream) {
		advance()
		w := first[s]
		w.trend.Found(&s.Stream, retention.Carried{}, s.Asked)
		w.seconds, s.Groups = s.Asked.Sub(w.asked).Seconds(), nil
	})
	for _, f := range v.Families {
		f.Rate = f.writes.estimate()
	}
	return ctx.Err()
}
