package metrics

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"weir/internal/display"
)

const (
	maxTracked  = 64   // places in each ranking, and so rows in those lists of the status page
	maxNameLen  = 256  // longer names are clipped
	maxLossName = 1024 // but for those of a loss, which must lead to the stream
)

// Activity remembers a bounded amount of what happened lately, by name. Names
// are users' bytes: they may hold anything, and need not be UTF-8.
type Activity struct {
	mu         sync.Mutex
	losses     []Loss                  // oldest first
	dropped    [Vanished + 1]time.Time // of the last loss of each kind that has had to make room
	uncovered  ranking[Stream]
	overridden ranking[Producer]
	refused    ranking[FullStream]
}

// A Stream is a key in a database; DB is -1 if that was not certain.
type Stream struct {
	DB  int
	Key string
}

// A FullStream is one to which a rule has refused writes.
type FullStream struct {
	Stream
	Rule string
}

// A Producer is a client whose own trim clause a rule replaces, or would if it
// did not only observe.
type Producer struct {
	Address  string // the host without the port, so that a pool counts as one
	Name     string // from CLIENT SETNAME
	Rule     string
	Loosened bool
}

// A Ranked is an item with an estimate, from samples, of its recent XADDs.
type Ranked[T comparable] struct {
	Item     T
	Count    int64
	LastSeen time.Time
}

// RecordUncovered notes n XADDs to a stream that no rule matches.
func (a *Activity) RecordUncovered(db int, key []byte, n int64, now time.Time) {
	stream := Stream{db, string(key[:min(len(key), maxNameLen)])}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.uncovered.add(stream, n, now)
}

// Uncovered returns the busiest streams that no rule matched, busiest first.
func (a *Activity) Uncovered() []Ranked[Stream] {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.uncovered.sorted(time.Now())
}

// RecordOverridden notes n XADDs whose own trim clause was replaced.
func (a *Activity) RecordOverridden(p Producer, n int64, now time.Time) {
	p.Name = display.Clip(p.Name, maxNameLen)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.overridden.add(p, n, now)
}

// Overridden returns the producers whose clauses are replaced, busiest first.
func (a *Activity) Overridden() []Ranked[Producer] {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.overridden.sorted(time.Now())
}

// RecordRefused notes n XADDs that a rule has refused.
func (a *Activity) RecordRefused(rule string, db int, key []byte, n int64, now time.Time) {
	stream := FullStream{Stream{db, string(key[:min(len(key), maxNameLen)])}, rule}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refused.add(stream, n, now)
}

// Refused returns the streams to which writes were refused, those with the most first.
func (a *Activity) Refused() []Ranked[FullStream] {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.refused.sorted(time.Now())
}

// A ranking finds the most frequent items in constant space, by the Space-Saving
// algorithm: a newcomer takes the last place and starts from its weight. Counts
// halve every halfLife, so that what has stopped drops out.
type ranking[T comparable] struct {
	places []place[T]
	halved time.Time
}

type place[T comparable] struct {
	Ranked[T]
	weight int64 // Count plus what was inherited
}

const halfLife = 10 * time.Minute

func (r *ranking[T]) add(item T, n int64, now time.Time) {
	r.age(now)
	i := slices.IndexFunc(r.places, func(p place[T]) bool { return p.Item == item })
	if i < 0 {
		i = r.vacate()
		r.places[i].Ranked = Ranked[T]{Item: item}
	}
	p := &r.places[i]
	p.Count, p.weight, p.LastSeen = p.Count+n, p.weight+n, now
}

func (r *ranking[T]) vacate() (last int) {
	if len(r.places) < maxTracked {
		r.places = append(r.places, place[T]{})
		return len(r.places) - 1
	}
	for i, p := range r.places {
		if p.weight < r.places[last].weight {
			last = i
		}
	}
	return last
}

func (r *ranking[T]) age(now time.Time) {
	halvings := now.Sub(r.halved) / halfLife
	if halvings <= 0 {
		return
	}
	r.halved = now
	for i := range r.places {
		r.places[i].Count >>= halvings
		r.places[i].weight >>= halvings
	}
	r.places = slices.DeleteFunc(r.places, func(p place[T]) bool { return p.Count == 0 })
}

func (r *ranking[T]) sorted(now time.Time) []Ranked[T] {
	r.age(now)
	list := make([]Ranked[T], len(r.places))
	for i, p := range r.places {
		list[i] = p.Ranked
	}
	slices.SortStableFunc(list, func(a, b Ranked[T]) int { return cmp.Compare(b.Count, a.Count) })
	return list
}
