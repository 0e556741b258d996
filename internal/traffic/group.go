package traffic

import (
	"maps"
	"time"

	"weir/internal/loss"
	"weir/internal/retention"
	"weir/rules"
)

// maxItems is the most streams, groups, consumers, connections, deliveries and IDs that the table holds. Past that, counts turn into bounds.
const maxItems = 300_000

const maxConsumerLen = 256

// weight is how many items a stream or a group of that name counts as.
func weight(name string) int { return 1 + len(name)/128 }

// A group is what has passed for one consumer group.
type group struct {
	readers   map[*Reader]read     // the latest of each
	consumers map[string]time.Time // when each last asked or was answered
	claimed   map[rules.ID]sighting

	sum    loss.Reads // the deliveries that came before any look that is open
	log    []Delivery // the others
	latest rules.ID   // the last ID of the latest delivery
	from   *Reader    // the reader that got the latest
	late   rules.ID   // a look has given up waiting for the deliveries up to this

	acked, ackedSinceLook int64

	blindAt, movedAt, createdAt time.Time
	movedTo                     rules.ID
	created                     loss.Creation
	usedIn                      int // the last sweep during which it was used or looked at
}

// A read is a request that may deliver entries.
type read struct {
	request  uint64
	consumer string
}

// A Delivery is the new entries of one stream in one reply to XREADGROUP.
type Delivery struct {
	Count       int64
	First, Last rules.ID
	NoAck       bool
}

// A Fate is what a reply shows of a pending entry. A higher one overrules a lower.
type Fate uint8

// The fates.
const (
	Withheld Fate = iota // XCLAIM did not return it: it is gone, or acknowledged, or another consumer has just claimed it
	Claimed              // XCLAIM returned it
	Bodiless             // it is gone
)

type sighting struct {
	fate Fate
	at   time.Time
}

func (g *group) items() int { return len(g.readers) + len(g.consumers) + len(g.claimed) + len(g.log) }

func (g *group) add(d Delivery) {
	if g.sum.Count == 0 {
		g.sum.First = d.First
	}
	g.sum.Count += d.Count
	if d.NoAck {
		g.sum.NoAck += d.Count
	}
	g.sum.First, g.sum.Last = retention.Lower(g.sum.First, d.First), retention.Higher(g.sum.Last, d.Last)
}

func (g *group) move(to rules.ID, now time.Time) {
	if g.movedAt.IsZero() || to.Compare(g.movedTo) < 0 {
		g.movedTo = to
	}
	g.movedAt, g.late = now, rules.ID{}
}

// fold sums up the logged deliveries up to an ID.
func (g *group) fold(upTo rules.ID) {
	later := g.log[:0]
	for _, d := range g.log {
		if d.Last.Compare(upTo) <= 0 {
			g.add(d)
		} else {
			later = append(later, d)
		}
	}
	g.log = later
	if len(later) == 0 {
		g.log = nil
	}
}

// dropAnswered forgets the readers that have nothing to come. Redis may run a blocked read
// again, which makes its consumer seem active, so the consumers of all of them count as seen.
func (g *group) dropAnswered(now time.Time) {
	maps.DeleteFunc(g.readers, func(r *Reader, last read) bool {
		if len(last.consumer) <= maxConsumerLen {
			g.consumers[last.consumer] = now
		}
		blind, answered := r.blind.Load(), r.answered.Load() >= last.request
		if blind && !answered {
			g.blindAt = now
		}
		return blind || answered
	})
}

// take returns what has passed since a time, with the deliveries up to an ID. It forgets those, and what is older.
func (g *group) take(since time.Time, upTo rules.ID) loss.Reads {
	g.fold(upTo)
	reads := g.sum
	g.sum = loss.Reads{}
	if !g.movedAt.After(since) {
		g.movedAt, g.movedTo = time.Time{}, rules.ID{}
	}
	reads.Blind, reads.Moved, reads.MovedTo = g.blindAt.After(since), !g.movedAt.IsZero(), g.movedTo
	if g.createdAt.After(since) {
		reads.Created = g.created
	}
	reads.Acked, g.acked, g.ackedSinceLook = g.acked, g.ackedSinceLook, 0
	g.late = rules.ID{}
	if reads.Blind && upTo != End {
		g.late = upTo
	}
	g.forget(since)
	reads.Consumers = make(map[string]bool, len(g.consumers))
	for name := range g.consumers {
		reads.Consumers[name] = true
	}
	for id, s := range g.claimed {
		if s.fate != Claimed {
			reads.Bodiless = append(reads.Bodiless, id)
		}
	}
	return reads
}

func (g *group) forget(before time.Time) {
	maps.DeleteFunc(g.consumers, func(_ string, at time.Time) bool { return at.Before(before) })
	maps.DeleteFunc(g.claimed, func(_ rules.ID, s sighting) bool { return s.at.Before(before) })
}
