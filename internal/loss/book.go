package loss

import (
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// inFlightFor is how long an XADD that has been sent is expected to take effect. After that it is taken to have failed.
const inFlightFor = time.Minute

// A Book is one stream's account. The zero value has seen nothing of the stream.
type Book struct {
	last   *Look
	memory map[string]memory // by group; most need none

	inFlight      int64 // XADDs that have been sent, and that no look has shown yet
	inFlightSince time.Time

	late      int64 // see [span.dropped]
	lateSince time.Time
}

// NewBook returns the Book of a stream that is known not to have existed at that time.
func NewBook(at time.Time) Book { return Book{last: &Look{Asked: at}} }

// Unfinished reports whether some group has entries to finish, once so many more have been added.
func (b *Book) Unfinished(added int64) bool {
	if b.last == nil {
		return false
	}
	for _, g := range b.last.Groups {
		if g.Unread.Most+b.last.livePending(&g)+added > 0 {
			return true
		}
	}
	return false
}

// Settle takes the next look, and returns what has happened since the last. The Book keeps the look,
// less its groups' Active and Bodiless.
func (b *Book) Settle(look *Look, iv Interval) Result {
	var r Result
	before := b.last
	if before != nil {
		follows := look.Follows(before)
		r.Findings = vanished(before, look, follows, iv)
		if !follows {
			iv.SentKnown = iv.SentKnown && (!before.Exists() || iv.Sent == 0) // else some went to the old stream
			before, b.memory = &Look{Asked: before.Asked, Now: before.Now, Server: look.Server}, nil
		}
	}
	s := newSpan(before, look, iv)
	if s.comparable() {
		r.Removed = s.removed()
	}
	r.ByClause, r.Bypassed = before != nil && s.byClause(), b.bypassed(s)
	r.Dropped = b.dropped(s)
	s.onlyClause = s.Overrides && s.SentKnown && r.Bypassed == 0

	memories := make(map[string]memory)
	for i := range look.Groups {
		g := &look.Groups[i]
		group := groupSpan{span: s, now: g, was: before.Group(g.Name), reads: iv.Reads[g.Name], swept: iv.Unread[g.Name], memory: b.memory[g.Name]}
		if iv.Expired[g.Name] { // this is another of that name
			group.was = nil
		}
		if group.was == nil {
			r.Watched = append(r.Watched, g.Name)
		}
		recovered := group.settle()
		if recovered {
			r.Recovered = append(r.Recovered, g.Name)
		}
		r.Findings = append(r.Findings, group.findings...)
		if group.memory != (memory{}) {
			memories[g.Name] = group.memory
		}
		g.Active, g.Bodiless = nil, nil
	}
	b.last, b.memory = look, nil
	if len(memories) > 0 {
		b.memory = memories
	}
	return r
}

// WantsLook reports whether another look is wanted although the stream may not have changed.
func (b *Book) WantsLook() bool {
	for _, m := range b.memory {
		if !m.exposed.Below.IsZero() || m.excused.Count > 0 {
			return true
		}
	}
	return false
}

// Rechecks returns, by group, the ID from which a look at that time should list pending records again.
func (b *Book) Rechecks(now time.Time) (from map[string]rules.ID) {
	for name, m := range b.memory {
		if m.excused.Count > 0 && !now.Before(m.recheckAt) {
			if from == nil {
				from = make(map[string]rules.ID)
			}
			from[name] = m.excused.From
		}
	}
	return from
}

// dropped is [span.dropped]. It gives up on late XADDs after inFlightFor. A span that sends at least as many restarts that time.
func (b *Book) dropped(s span) (dropped int64) {
	if s.before != nil && s.before.Asked.Sub(b.lateSince) > inFlightFor {
		b.late = 0
	}
	if s.Sent >= b.late {
		b.lateSince = s.after.Asked
	}
	dropped, b.late = s.dropped(b.late)
	return dropped
}

// bypassed returns the entries that were added around the proxy.
// It never says too much: an XADD counts as sent from before Redis can have run it.
func (b *Book) bypassed(s span) int64 {
	if !s.SentKnown || !s.comparable() {
		b.inFlight, b.inFlightSince = s.Sent, s.after.Asked
		return 0
	}
	if b.inFlight == 0 {
		b.inFlightSince = s.after.Asked
	}
	surplus := s.added - s.Sent - b.inFlight
	b.inFlight = max(0, -surplus)
	if s.after.Asked.Sub(b.inFlightSince) > inFlightFor {
		b.inFlight, b.inFlightSince = min(b.inFlight, s.Sent), s.after.Asked
	}
	return max(0, surplus)
}

// vanished finds the groups that have gone, by themselves or with their stream, and had not finished.
func vanished(before, look *Look, follows bool, iv Interval) (findings []Finding) {
	for i := range before.Groups {
		g := &before.Groups[i]
		reads, now := iv.Reads[g.Name], look.Group(g.Name)
		if iv.Expired[g.Name] || follows && now != nil && (!reads.Destroyed || now.Group == g.Group) {
			continue
		}
		f, added := Finding{Kind: Vanished, Group: g.Name, Why: GroupGone}, int64(0)
		if !follows {
			f.Why = StreamGone
		}
		if !follows && now == nil { // of the XADDs since, those that the key's new stream holds came too late
			added = max(0, iv.Sent-max(look.Added, look.Length))
		}
		pending := before.livePending(g) + reads.Count - reads.NoAck - reads.Acked
		if now != nil { // some of the reads were the new group's
			pending -= now.Pending
		}
		f.Count = max(0, pending) + max(0, g.Unread.Most+added-reads.Count-iv.Unread[g.Name])
		if added == 0 && reads.Count == 0 { // else weir does not know their IDs
			f.From, f.Below = before.nextFor(g), retention.After(before.Last)
			if !g.OldestPending.IsZero() {
				f.From = g.OldestPending
			}
		}
		if f.Count > 0 {
			findings = append(findings, f)
		}
	}
	return findings
}
