package loss

import (
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// A groupSpan is one group from one look to the next.
type groupSpan struct {
	span
	was, now *Group // was is nil for a group that the look before did not have
	reads    Reads
	swept    int64 // unread entries that the sweeper's script removed
	memory

	findings []Finding
}

// memory is what a group's past means for its next span.
type memory struct {
	sharedUntil time.Time // see sharedFor
	losingAt    int64     // if it may have lost entries and has not caught up since: the stream's length then, plus one
	pendingTo   rules.ID  // if some of those were pending: how far it had read by then
	givenTo     rules.ID  // how far it had come before it was moved back
	unsureRead  bool      // entries-read may be short by more than the group has lost

	// Pending records that XDEL may have left without an entry: those that are to be listed again at recheckAt, and later ones.
	excused, excusedSince Entries
	recheckAt             time.Time

	// See settleWithoutCounters.
	unexplained int64   // entries, carried over from look to look
	exposed     Entries // the IDs that a trim may have taken meanwhile
}

// settle reports whether the group has just caught up after a loss.
func (g *groupSpan) settle() (recovered bool) {
	if g.was == nil {
		g.memory = memory{unsureRead: g.after.Promoted && g.after.Reads != SkipsGaps}
		g.settleNew()
	} else {
		g.unsureRead = g.unsureRead || !g.sameEpoch() && g.after.Reads != SkipsGaps
		g.settleUnread("")
	}
	g.settlePending()

	if g.swept > 0 {
		g.losingAt = g.after.Length + 1
	}
	worked := g.was != nil && (g.moved() || g.now.Pending < g.was.Pending) // a trim alone empties a backlog too
	stuck := !g.pendingTo.IsZero() && g.holdsOldRecords()
	recovered = g.losingAt > 0 && worked && !stuck && 2*(g.now.Unread.Most+g.now.Pending) <= max(g.after.Length, g.losingAt-1)
	if recovered {
		g.losingAt, g.pendingTo = 0, rules.ID{}
	}
	return recovered
}

// find records a finding, unless it is of no entries.
func (g *groupSpan) find(kind Kind, e Entries, why Why) {
	if e.Count > 0 || kind == Unbounded {
		live := g.was != nil && g.moved() || g.reads.Count > 0
		g.findings = append(g.findings, Finding{Kind: kind, Group: g.now.Name, Entries: e, Why: why, Earlier: g.before == nil, Live: live})
		if kind == Pending {
			g.pendingTo = g.now.Delivered
		}
		if kind <= Pending || kind == Unaccounted && g.after.Length >= retention.Spare { // a queue that keeps up is shorter
			g.losingAt = g.after.Length + 1
		}
	}
}

// holdsOldRecords reports whether an entry that was pending at the last such loss still is, or has just been trimmed.
func (g *groupSpan) holdsOldRecords() bool {
	oldest := g.now.OldestPending
	return len(g.now.Bodiless) > 0 || !oldest.IsZero() && oldest.Compare(g.pendingTo) <= 0
}

func (g *groupSpan) moved() bool { return g.now.Delivered != g.was.Delivered }

// settleNew makes up the state that the group would have had at the look before, if its creation shows that.
func (g *groupSpan) settleNew() {
	created, doubt := g.reads.Created, NewGroup
	allSeen := g.before != nil && g.sameEpoch() && g.SentKnown && g.Swept == 0
	bypassed := max(0, g.added-g.Sent)
	created.Sent += bypassed // they may all have come first
	unmoved := g.now.Delivered.IsZero()
	switch {
	case created.At == AtEnd && unmoved && g.after.counted() && g.after.MaxDeleted.IsZero(): // it is as old as the stream
		g.find(Unread, Entries{Count: g.after.gone() - g.swept, Below: g.after.Start()}, "")
		return
	case !allSeen:
	case created.At == AtStart:
		length := g.before.Length
		if created.Sent > 0 {
			length = min(length+created.Sent, g.after.Length) // as it may have been by then
		}
		g.was = &Group{Unread: Exactly(length - created.Sent)}
	case created.At == AtEnd:
		g.was = &Group{Group: retention.Group{Delivered: g.before.Last}, Unread: Exactly(-created.Sent)}
	case g.before.Last.IsZero() && bypassed == 0 && !g.deleted() && (unmoved || g.reads.Count > 0 && g.reads.First.Compare(g.after.Start()) <= 0):
		g.was = new(Group) // the stream is new, and the group began at its start: it may be as old
	}
	if g.was == nil {
		g.settleByCounter()
		return
	}
	if created.At != Nowhere && created.Sent == 0 {
		doubt = ""
	}
	g.was.Read, g.reads.Moved = retention.Unknown, false
	g.settleUnread(doubt)
}

// settleByCounter finds what entries-read shows at first sight. Of a stream that is new to weir, it takes only a loss that the group has not read past.
func (g *groupSpan) settleByCounter() {
	l, now := g.after, g.now
	if !l.counted() || now.Read == retention.Unknown || now.Consumers == 0 || g.unsureRead || g.before == nil && !l.behind(now) {
		return
	}
	e := Entries{Count: l.shortfall(now, now.Unread.Most) - g.swept, Below: l.Start()}
	switch {
	case l.Reads == SkipsGaps && l.MaxDeleted.Compare(now.Delivered) <= 0:
		e.From = retention.After(now.Delivered)
	case !l.MaxDeleted.IsZero():
		return
	}
	g.find(Unread, e, "")
}
