package sweep

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"weir/internal/keyspace"
	"weir/rules"
)

// settleTime is how long a stream must be seen to stand still before its last ID is believed.
const settleTime = time.Second

// An idleWatch keeps expire_idle from taking a stream that is being written with old IDs, as in a replay.
// It has a record of each stream under that limit. There may be millions, and a map would take three times the memory.
type idleWatch struct {
	seed    maphash.Seed
	started time.Time
	streams []sighting
	sorted  int // how many of them are in order; the rest are new in this sweep
}

type sighting struct {
	key    uint64        // a hash of database and key
	since  time.Duration // after started: when the state was first seen
	state  uint32        // a hash of the last ID and entries-added
	missed uint8         // sweeps that have ended since the stream was last seen
	grew   bool          // it has been seen in another state
}

func (s sighting) compare(other sighting) int { return cmp.Compare(s.key, other.key) }

func newIdleWatch() *idleWatch { return &idleWatch{seed: maphash.MakeSeed(), started: time.Now()} }

// A writeMark is how far a stream has been written.
type writeMark struct {
	last  rules.ID
	added int64
}

func writeMarkOf(s *keyspace.Stream) writeMark { return writeMark{s.Last, s.Added} }

// active notes the stream's state, and reports whether it may be in use. That is so until it
// has stood still for settleTime or, once it has been seen to grow, for all of expire_idle.
func (w *idleWatch) active(s *keyspace.Stream, now time.Time) bool {
	found := sighting{
		key: maphash.Comparable(w.seed, keyOf(s)), since: now.Sub(w.started),
		state: uint32(maphash.Comparable(w.seed, writeMarkOf(s))),
	}
	seen := w.findOrAdd(found)
	if seen.state != found.state {
		seen.state, seen.since, seen.grew = found.state, found.since, true
	}
	seen.missed = 0

	wait := s.Rule.ExpireIdle
	if !seen.grew {
		wait = min(wait, settleTime)
	}
	return found.since-seen.since < wait
}

// findOrAdd returns the record of the stream, which is found itself if there was none.
func (w *idleWatch) findOrAdd(found sighting) *sighting {
	if i, known := slices.BinarySearchFunc(w.streams[:w.sorted], found, sighting.compare); known {
		return &w.streams[i]
	}
	// A sweep visits a stream once, so only the newest record can be this one's: a visit may ask twice.
	if fresh := w.streams[w.sorted:]; len(fresh) == 0 || fresh[len(fresh)-1].key != found.key {
		w.streams = append(w.streams, found)
	}
	return &w.streams[len(w.streams)-1]
}

// beginSweep takes in the streams that were new in the last.
func (w *idleWatch) beginSweep() {
	slices.SortFunc(w.streams, sighting.compare)
	w.sorted = len(w.streams)
}

// endSweep forgets the streams that have gone. beginSweep must follow.
func (w *idleWatch) endSweep() {
	for i := range w.streams {
		w.streams[i].missed++
	}
	w.streams = slices.DeleteFunc(w.streams, func(s sighting) bool { return s.missed > forgetAfter })
}
