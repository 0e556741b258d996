package sweep

import (
	"cmp"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"weir/internal/keyspace"
	"weir/rules"
)

// A flushWatch knows the streams that have entries waiting to be archived. A nil one knows none.
type flushWatch struct {
	seed    maphash.Seed
	started time.Time

	mu      sync.Mutex
	streams map[uint64]waiting // by a hash of database and key: there may be millions
}

// waiting is the record of a stream that has entries due to be archived.
type waiting struct {
	first  rules.ID      // once that has gone, be it by another weir, the wait starts again
	since  time.Duration // after started
	handed time.Duration // likewise, when a sweep first left it to a prompt visit; 0 if none has
	behind bool          // the last visit that tried could not archive all that was due
	missed uint8         // sweeps that have ended since it was last seen
}

func newFlushWatch() *flushWatch {
	return &flushWatch{seed: maphash.MakeSeed(), started: time.Now(), streams: make(map[uint64]waiting)}
}

// update changes the stream's record, which it makes if there is none, and returns the result.
func (f *flushWatch) update(s *keyspace.Stream, change func(*waiting)) waiting {
	if f == nil {
		return waiting{}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	key := maphash.Comparable(f.seed, keyOf(s))
	w := f.streams[key]
	if w.first != s.First {
		w.first, w.since, w.handed = s.First, time.Since(f.started), 0
	}
	change(&w)
	w.missed = 0
	f.streams[key] = w
	return w
}

// waitingSince returns when the stream's oldest entry was first found to be due.
func (f *flushWatch) waitingSince(s *keyspace.Stream) time.Time {
	return f.started.Add(f.update(s, func(*waiting) {}).since)
}

// handOver returns how long ago the stream's oldest entry was first left to a prompt visit.
func (f *flushWatch) handOver(s *keyspace.Stream) time.Duration {
	now := time.Since(f.started)
	return now - f.update(s, func(w *waiting) { w.handed = cmp.Or(w.handed, now) }).handed
}

func (f *flushWatch) isBehind(s *keyspace.Stream) bool { return f.update(s, func(*waiting) {}).behind }

func (f *flushWatch) setBehind(s *keyspace.Stream, behind bool) {
	f.update(s, func(w *waiting) { w.behind = behind })
}

// forget is for a stream that has caught up.
func (f *flushWatch) forget(s *keyspace.Stream) {
	if f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.streams, maphash.Comparable(f.seed, keyOf(s)))
	}
}

// endSweep forgets the streams that have gone.
func (f *flushWatch) endSweep() {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.streams, func(_ uint64, w waiting) bool { return w.missed >= forgetAfter })
	for key, w := range f.streams {
		w.missed++
		f.streams[key] = w
	}
}
