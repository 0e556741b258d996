package sweep

import (
	"hash/maphash"
	"maps"
	"time"

	"weir/internal/keyspace"
	"weir/rules"
)

// settleTime is how long a stream must be seen to stand still before its last ID is believed.
const settleTime = time.Second

// An idleWatch keeps expire_idle from taking a stream that is being written with old
// IDs, as in a replay. It holds a small record for each stream under that limit.
type idleWatch struct {
	seed    maphash.Seed
	started time.Time
	streams map[uint64]sighting // by a hash of database and key
	sweep   uint32
}

type sighting struct {
	state uint64        // a hash of the last ID and entries-added
	since time.Duration // after started: when that state was first seen
	sweep uint32        // when the stream was last seen
	grew  bool          // it has been seen in another state
}

func newIdleWatch() *idleWatch {
	return &idleWatch{seed: maphash.MakeSeed(), started: time.Now(), streams: make(map[uint64]sighting)}
}

// active notes the stream's state, and reports whether it may be in use. That is so until it
// has stood still for settleTime or, once it has been seen to grow, for all of expire_idle.
func (w *idleWatch) active(s *keyspace.Stream, now time.Time) bool {
	type growth struct {
		last  rules.ID
		added int64
	}
	key, state := maphash.Comparable(w.seed, keyOf(s)), maphash.Comparable(w.seed, growth{s.Last, s.Added})
	elapsed := now.Sub(w.started)
	seen, known := w.streams[key]
	if !known || seen.state != state {
		seen = sighting{state: state, since: elapsed, grew: known}
	}
	seen.sweep = w.sweep
	w.streams[key] = seen

	wait := s.Rule.ExpireIdle
	if !seen.grew {
		wait = min(wait, settleTime)
	}
	return elapsed-seen.since < wait
}

// endSweep forgets the streams that have gone.
func (w *idleWatch) endSweep() {
	maps.DeleteFunc(w.streams, func(_ uint64, s sighting) bool { return w.sweep-s.sweep >= forgetAfter })
	w.sweep++
}
