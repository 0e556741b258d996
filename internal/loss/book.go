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
	r.Dropped = s.dropped()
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
		if recovered := group.settle(); recovered {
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

// Doubts reports whether another look is wanted although the stream may not have changed.
func (b *Book) Doubts() bool {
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

// bypassed never says too much: an XADD counts as sent from before Redis can have run it.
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

// A span is a stream from one look to the next.
type span struct {
	Interval
	before, after *Look // before is nil at first sight

	added  int64 // where there are no counters, as the XADDs through weir suggest
	others int64 // entries that went, but not by the sweeper's script

	onlyClause bool // no XADD has had any clause but the rule's
}

func newSpan(before, after *Look, iv Interval) span {
	s := span{Interval: iv, before: before, after: after}
	if before == nil {
		return s
	}
	grown := after.Length - before.Length + iv.Swept
	s.added = max(iv.Sent, grown)
	if s.counted() {
		s.added = after.Added - before.Added
	}
	s.others = s.added - grown
	return s
}

func (s span) counted() bool    { return s.before.counted() && s.after.counted() }
func (s span) sameEpoch() bool  { return s.before.Epoch == s.after.Epoch }
func (s span) comparable() bool { return s.before != nil && s.counted() && s.sameEpoch() }

func (s span) removed() Entries {
	if s.others <= s.Plain {
		return Entries{}
	}
	e := Entries{s.others - s.Plain, s.before.Start(), s.after.Start()}
	if s.deleted() || s.Acked {
		e.Below = retention.After(s.after.Last)
	}
	return e
}

// deleted reports whether XDEL has been seen at work. One below the highest ID that it has ever taken leaves no sign.
func (s span) deleted() bool { return s.after.MaxDeleted != s.before.MaxDeleted }

// full reports whether the clause's MAXLEN can have removed anything: it leaves the stream at that length.
func (s span) full() bool {
	return s.Clause.MaxLen > 0 && (s.Full || s.after.Length >= s.Clause.MaxLen)
}

// dropped blames a full stream's clause for all that others have removed, so it errs on the high side.
func (s span) dropped() int64 {
	switch {
	case !s.full():
		return 0
	case s.before != nil:
		return max(0, s.others-s.Copied)
	case s.after.counted(): // at first sight, only the XADDs through weir bound it
		return min(s.Sent, s.after.gone())
	}
	return max(0, s.Sent-s.after.Length)
}

func (s span) byClause() bool {
	return (s.Sent > 0 || !s.SentKnown) && !s.deleted() && (s.full() || s.Clause.MinID.Compare(s.before.Start()) > 0)
}

// ruleReaches reports whether the rule can have trimmed an entry of that ID.
func (s span) ruleReaches(id rules.ID) bool {
	length := s.before.Length + s.added
	return s.NearLimit || !s.Acked && (s.Clause.MaxLen > 0 && length >= s.Clause.MaxLen || id.Compare(s.Clause.MinID) < 0)
}
