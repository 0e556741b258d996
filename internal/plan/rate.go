package plan

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
)

const (
	sampleSize = 100
	abandoned  = 24 * time.Hour // a stream that has not been written for this long has no rate
)

// A writeRate estimates how fast a family is written, from a second look at some of its streams.
// Those that seem busy are sampled apart, so that one of them among thousands is not missed.
type writeRate struct {
	busy, quiet sample
	byIDs       float64 // the sum of averageRate
}

// A sample is streams picked evenly from any number.
type sample struct {
	streams []*watched
	of      int
}

type watched struct {
	stream *keyspace.Stream
	byIDs  float64

	asked   time.Time // of the first look
	seconds float64   // from then to the second
	trend   retention.Trend
}

// averageRate spreads a stream's entries over the time since the oldest was written. It is 0 if the IDs do not tell.
func averageRate(s *retention.Stream, now int64) float64 {
	age := retention.Age(s.First, now)
	if age == 0 || retention.Age(s.Last, now) > abandoned {
		return 0
	}
	return float64(s.Length) / max(age, time.Minute).Seconds()
}

func (w *writeRate) add(s *keyspace.Stream, now int64) {
	from, rate := &w.quiet, averageRate(&s.Stream, now)
	if s.SeemsBusy(false, now) {
		from = &w.busy
	}
	w.byIDs += rate
	from.of++
	s.Groups = nil // there may be thousands
	if len(from.streams) < sampleSize {
		from.streams = append(from.streams, &watched{stream: s, byIDs: rate})
	} else if i := rand.IntN(from.of); i < sampleSize {
		from.streams[i] = &watched{stream: s, byIDs: rate}
	}
}

// estimate goes by the IDs only for a family that is written too seldom to be seen while it is watched.
func (w *writeRate) estimate() float64 {
	const fewSeen, fewExpected = 3, 10
	var rate, seen, expected float64
	for _, from := range []sample{w.busy, w.quiet} {
		for _, s := range from.streams {
			rate += s.trend.Rate() * float64(from.of) / float64(len(from.streams))
			seen, expected = seen+s.trend.Rate()*s.seconds, expected+s.byIDs*s.seconds
		}
	}
	if seen < fewSeen && expected < fewExpected && w.byIDs > 0 {
		return w.byIDs
	}
	return rate
}

// watch takes the second look, and sets each family's rate.
func (v *surveyor) watch(ctx context.Context) error {
	var streams []*keyspace.Stream
	var latest time.Time
	first := make(map[*keyspace.Stream]*watched)
	for _, f := range v.Families {
		for _, w := range slices.Concat(f.writes.busy.streams, f.writes.quiet.streams) {
			streams, first[w.stream], w.asked = append(streams, w.stream), w, w.stream.Asked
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
