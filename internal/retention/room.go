package retention

import (
	"math"
	"time"

	"weir/rules"
)

// A stream is well over a limit once it passes it by a tenth, or by this much if that is less.
// Over a length that is not exact it must also be by a node, since no less can be trimmed.
const (
	mostSlackEntries = 2500
	mostSlackBytes   = 256 << 10
)

// A Room is how much can happen to a stream before it is well over a limit, or a group may have
// been overtaken. Whichever part is used up first counts. A part that sets no bound is infinite.
type Room struct {
	Entries, Bytes float64 // added by XADDs through weir
	Seconds        float64
}

// Boundless is the room of a stream that needs no attention.
var Boundless = Room{math.Inf(1), math.Inf(1), math.Inf(1)}

// Used returns the share of the room that has been used up.
func (r Room) Used(entries, bytes int64, elapsed time.Duration) float64 {
	return max(float64(entries)/r.Entries, float64(bytes)/r.Bytes, elapsed.Seconds()/r.Seconds)
}

// RoomIfFull returns the room of a stream of which nothing is known but its rule.
func RoomIfFull(rule *rules.Rule) Room {
	return Room{
		Entries: min(headroom(rule, dropsAt(rule)), max(spare(rule, Spare), slack(min(bound(rule.MaxLen), bound(rule.HardMaxLen)), mostSlackEntries))),
		Bytes:   slack(bound(rule.MaxBytes), mostSlackBytes),
		Seconds: min(bound(rule.MaxAge), bound(rule.HardMaxAge)) / 10 / float64(time.Second),
	}
}

// RoomOf returns the room of a stream as a visit has left it.
func RoomOf(rule *rules.Rule, s *Stream, trend Trend, server rules.Server) Room {
	bySize := bound(rule.MaxBytes) / s.entrySize()
	byLength, ceiling := bound(rule.MaxLen), bound(rule.HardMaxLen)

	// An XADD's own clause holds one length, though not against other writers.
	entriesTo := func(limit, least float64) float64 {
		return max(0, limit-float64(s.Length)) + max(least, slack(limit, mostSlackEntries))
	}
	toLimit, toUncarried, carried := entriesTo(bySize, 0), entriesTo(bySize, 0), float64(rule.Clause(server).MaxLen)
	for _, limit := range []float64{byLength, ceiling} {
		entries := entriesTo(limit, spare(rule, s.PerNode()))
		toLimit = min(toLimit, entries)
		if limit != carried {
			toUncarried = min(toUncarried, entries)
		}
	}
	toLimit, toUncarried = min(toLimit, headroom(rule, s.Length)), min(toUncarried, headroom(rule, s.Length))
	kept := bound(dropsAt(rule))
	if !holds(rule) {
		kept = min(kept, byLength, bound(s.reachable(rule))/s.entrySize())
	}
	if trend.trimmedTo > 0 {
		kept = min(kept, float64(trend.trimmedTo))
	}
	toLoss := s.entriesToLook(kept)

	room := Room{
		Entries: min(toUncarried, toLoss),
		Bytes:   max(0, bound(rule.MaxBytes)-float64(s.Bytes)) + slack(bound(rule.MaxBytes), mostSlackBytes),
		Seconds: min(toLimit/trend.growth, toLoss/trend.writes),
	}
	for _, age := range []time.Duration{rule.MaxAge, rule.HardMaxAge} {
		if age > 0 && trend.writes > 0 && s.timed() {
			room.Seconds = min(room.Seconds, max(0, age-Age(s.First, server.Now)).Seconds()+age.Seconds()/10)
		}
	}
	if MayRefuse(rule, s) {
		room.Seconds = min(room.Seconds, whileFull.Seconds())
	}
	return room
}

// whileFull is how soon a stream that may be refusing writes needs another visit.
const whileFull = 200 * time.Millisecond

// MayRefuse reports whether the stream is full enough for some weir to be refusing its XADDs. Then
// no write shows that it needs a visit, and yet only a visit makes room once its groups catch up.
func MayRefuse(rule *rules.Rule, s *Stream) bool {
	return rule.OnFull == rules.Refuse && s.Length-rule.MaxLen > (rule.HardMaxLen-rule.MaxLen)/2
}

// nodeBytes is the size of a full node, by default.
const nodeBytes = 4096

// entrySize returns the mean size of an entry, or a fair guess if there is none.
func (s *Stream) entrySize() float64 {
	if s.Length == 0 || s.Bytes == 0 {
		return nodeBytes
	}
	return float64(s.Bytes) / float64(s.Length)
}

// entriesToLook returns half of the entries that can come before a trim to kept reaches one that a group has yet
// to finish. Two looks within that prove that it has lost none. For a group that is being overtaken, it is half of kept.
func (s *Stream) entriesToLook(kept float64) float64 {
	entries := math.Inf(1)
	for _, g := range s.Groups {
		unread := g.Lag
		if unread == Unknown || s.Behind(g) {
			unread = s.Between(After(g.Delivered), After(s.Last))
		}
		left := kept - float64(unread)
		if left <= 0 {
			left = kept
		}
		if unacknowledged := left - float64(g.Pending); unacknowledged > 0 {
			left = unacknowledged
		}
		entries = min(entries, max(left/2, slack(kept, mostSlackEntries)))
	}
	return entries
}

// spare returns how far over a length a stream must be for a visit to remove anything.
func spare(rule *rules.Rule, perNode int64) float64 {
	if isExact(rule) && (!rule.Archive || rule.Refuses()) { // a few entries would wait for flush_after
		return 1
	}
	return float64(perNode)
}

// bound makes an unset limit infinite.
func bound[T ~int64](limit T) float64 {
	if limit == 0 {
		return math.Inf(1)
	}
	return float64(limit)
}

func slack(limit, most float64) float64 {
	if math.IsInf(limit, 1) {
		return limit
	}
	return min(max(1, limit/10), most)
}
