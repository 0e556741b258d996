package traffic

import (
	"sync/atomic"
	"time"
)

// quietFor is how long a connection must stay silent for its unanswered reads to count as blocked in Redis.
// It outlasts one TCP retransmission.
const quietFor = 400 * time.Millisecond

// A Reader is how far the replies on one client's connection have come. Its requests are numbered from 1.
// It is safe for concurrent use, and the zero value is ready.
type Reader struct {
	answered atomic.Uint64
	turns    atomic.Uint64 // odd while it waits for Redis, between two replies
	blind    atomic.Bool

	last lastUse // under the table's lock
}

// A lastUse spares the table its lookups. No group is dropped before the sweep ends.
type lastUse struct {
	Consumer
	stream *stream
	group  *group
	at     time.Time
	sweep  int
}

// Wake says that replies have come.
func (r *Reader) Wake() { r.turns.Store((r.turns.Load() | 1) + 1) }

// Rest says that the reader waits for the start of a reply.
func (r *Reader) Rest() { r.turns.Store(r.turns.Load() | 1) }

// Answered says that the [Table] has been told all that the replies to so many requests show.
func (r *Reader) Answered(requests uint64) {
	if !r.blind.Load() {
		r.answered.Store(requests)
	}
}

// Blind says that further replies may not be seen. That is for good.
func (r *Reader) Blind() { r.blind.Store(true) }

// An awaited is a read that Redis may have served before a look.
type awaited struct {
	*Reader
	group   *group
	request uint64

	turn  uint64
	since time.Time // when turn was first seen
}

// over reports whether there is no more to wait for. If the reply has been missed, it marks the group.
func (a *awaited) over(now time.Time, giveUp bool) bool {
	if a.answered.Load() >= a.request {
		return true
	}
	if turn := a.turns.Load(); turn != a.turn || a.since.IsZero() {
		a.turn, a.since = turn, now
	}
	if a.blind.Load() || giveUp {
		a.group.blindAt = now
		return true
	}
	return a.turn%2 == 1 && now.Sub(a.since) >= quietFor
}
