package loss

import (
	"slices"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// sharedFor is how long a group counts as reading elsewhere, from the last sign that it does so under a name that weir knows.
const sharedFor = time.Hour

// An account is one group over a span.
type account struct {
	span
	was, now *Group // was is nil for a group that the look before did not have
	reads    Reads
	memory

	findings []Finding
}

func (a *account) settle() {
	if a.was == nil {
		a.memory = memory{unsureRead: a.after.Promoted && a.after.Reads != SkipsGaps}
		a.settleNew()
	} else {
		a.unsureRead = a.unsureRead || !a.sameEpoch() && a.after.Reads != SkipsGaps
		a.settleUnread("")
	}
	a.settlePending()
	a.losing = a.losing || a.reads.Swept > 0
}

func (a *account) find(kind Kind, e Entries, why Why) {
	if e.Count > 0 || kind == Unbounded {
		live := a.was != nil && a.was.Delivered != a.now.Delivered || a.reads.Count > 0
		a.findings = append(a.findings, Finding{kind, a.now.Name, e, why, a.before == nil, live})
		a.losing = a.losing || kind == Unread || kind == Pending
	}
}

// settleNew makes up the group's state at the look before, if its creation shows what that would have been.
func (a *account) settleNew() {
	created := a.reads.Created
	switch {
	case a.before == nil || !a.sameEpoch() || !a.SentKnown || a.added > a.Sent || a.Swept > 0:
	case created.At == AtStart && created.Sent == 0:
		a.was = &Group{Unread: Exactly(a.before.Length)}
	case created.At != Nowhere:
		a.was = &Group{Group: retention.Group{Delivered: a.before.Last}, Unread: Exactly(-created.Sent)}
	case a.before.Last.IsZero() && a.now.Delivered.IsZero() && a.now.Consumers == 0:
		a.was = new(Group) // it may be as old as the stream
	}
	if a.was == nil {
		a.settleByCounter()
		return
	}
	a.was.Read, a.reads.Moved = retention.Unknown, false
	if created.At == Nowhere || created.Sent > 0 {
		a.settleUnread(NewGroup)
	} else {
		a.settleUnread("")
	}
}

// settleByCounter finds what entries-read shows at first sight. Of a stream that is new to weir, it takes only a loss that the group has not read past.
func (a *account) settleByCounter() {
	l, g := a.after, a.now
	deleted := !l.MaxDeleted.IsZero() && (l.Reads != SkipsGaps || l.MaxDeleted.Compare(g.Delivered) > 0)
	if !l.counted() || g.Read == retention.Unknown || g.Consumers == 0 || deleted || a.unsureRead || a.before == nil && !l.behind(g) {
		return
	}
	e := Entries{Count: l.Added - g.Unread.Most - g.Read - a.reads.Swept, Below: l.Start()}
	if l.Reads == SkipsGaps {
		e.From = retention.After(g.Delivered)
	}
	a.find(Unread, e, "")
}

// settleUnread finds what was trimmed before the group read it. doubt is set if a.was is no more than a bound.
func (a *account) settleUnread(doubt Why) {
	explained := a.reads.Count + a.reads.Swept
	missing := Range{
		a.added + a.was.Unread.Least - a.now.Unread.Most - explained,
		a.added + a.was.Unread.Most - a.now.Unread.Least - explained,
	}
	// A trim comes to an unread entry only after all that were read.
	reach := min(a.others, a.added+a.was.Unread.Most-a.after.Length-a.reads.Swept)
	spared := a.after.Spares(a.before, a.was) || a.Swept > 0 && a.after.Start() == a.SweptTo
	if spared {
		reach = 0
	}
	at := Entries{From: a.before.nextFor(a.was), Below: a.after.Start()}
	switch rewound := a.rewound(); {
	case rewound && a.sameEpoch():
		reach, missing.Most, at.From, spared = a.others, a.others, a.before.Start(), a.after.Start() == a.before.Start()
		doubt = GroupMoved
	case doubt == "":
		doubt = a.doubtOfDeliveries(missing, max(0, reach))
	}

	most := min(reach, missing.Most)
	if a.reads.Moved { // entries may have been delivered twice
		most = reach
	}
	// Where weir cannot see the reads, a queue's XDELs and another weir's sweeps look like trims that pass the group.
	unseen := doubt != "" && doubt != Deletions && doubt != GroupMoved
	tidied := (!a.counted() || unseen && (a.Held || a.deleted())) && !a.clauseReaches(a.oldestUnread())
	switch {
	case !a.counted():
		if most = max(0, most); doubt == NoCounters && missing.Exact() {
			most = missing.Most
		} else if tidied {
			most = 0
		}
		a.withoutCounters(at, most, !spared && !tidied)
		if !spared {
			a.find(Unbounded, at, NoCounters) // weir cannot know of other writers
		}
	case spared:
	case !a.sameEpoch():
		a.find(Unaccounted, at.times(min(reach, a.after.gone())), NewEpoch)
		a.find(Unbounded, at, NewEpoch) // a counter that has gone back hides as many entries
	default:
		lost := a.shownByCounter()
		if doubt == "" {
			lost, doubt = max(lost, missing.Least), LongBacklog
		}
		lost = max(0, min(lost, most))
		a.find(Unread, at.times(lost), "")
		if !tidied {
			a.find(Unaccounted, at.times(most-lost), doubt)
		}
	}
}

func (e Entries) times(n int64) Entries { return Entries{n, e.From, e.Below} }

func (a *account) moved() bool { return a.now.Delivered != a.was.Delivered }

func (a *account) othersActive() bool {
	return slices.ContainsFunc(a.now.Active, func(name string) bool { return !a.reads.Consumers[name] })
}

func (a *account) rewound() bool {
	again := a.reads.Count > 0 && a.reads.First.Compare(a.was.Delivered) <= 0
	return again || a.reads.Moved && a.reads.MovedTo.Compare(a.was.Delivered) < 0 || a.reads.Repeated || a.now.Delivered.Compare(a.was.Delivered) < 0
}

// oldestUnread returns the lowest ID that the group can have had yet to read.
func (a *account) oldestUnread() rules.ID {
	id := a.before.nextFor(a.was)
	if now := a.before.Now; a.was.Unread.Most == 0 && a.after.Last.IsTime(a.after.Now) && a.after.Last.Ms >= uint64(now) {
		return retention.Higher(id, rules.ID{Ms: uint64(now)})
	}
	return id
}

// mayHaveDeletedUnread cannot go by a change, since XDEL leaves no sign below the highest ID that it has taken.
func (a *account) mayHaveDeletedUnread() bool {
	return a.after.MaxDeleted.Compare(a.before.nextFor(a.was)) >= 0
}

// doubtOfDeliveries returns what but a trim could explain missing entries, if anything. A trim can explain up to reach.
func (a *account) doubtOfDeliveries(missing Range, reach int64) Why {
	switch {
	case !a.sameEpoch():
		return NewEpoch
	case a.reads.Moved:
		return GroupMoved
	case !a.moved(): // no one has read anything
	case a.now.Unlisted:
		return ManyConsumers
	case a.othersActive():
		return OtherReaders
	case a.reads.Blind:
		return UnseenReplies
	case a.reads.Last != a.now.Delivered && (len(a.now.Active) == 0 || a.counted() && a.now.Read == retention.Unknown && a.was.Read != retention.Unknown && !a.mayHaveDeletedUnread()):
		return GroupMoved
	case a.reads.Last != a.now.Delivered || a.readElsewhere(missing, reach):
		a.sharedUntil = a.after.Asked.Add(sharedFor)
		return SharedName
	case a.after.Asked.Before(a.sharedUntil):
		return SharedName
	}
	switch {
	case !a.counted():
		return NoCounters
	case a.mayHaveDeletedUnread():
		return Deletions
	}
	return ""
}

// readElsewhere reports whether the counters show deliveries that weir has not seen.
func (a *account) readElsewhere(missing Range, reach int64) bool {
	if !a.counted() || a.mayHaveDeletedUnread() {
		return false
	}
	// On its way from nil, or after an XDEL, entries-read jumps.
	counting := a.after.Reads == CountsReads && a.after.MaxDeleted.IsZero() && a.was.Read != retention.Unknown && a.now.Read != retention.Unknown
	return missing.Least > reach || counting && a.now.Read-a.was.Read > a.reads.Count
}

// shownByCounter returns how many entries entries-read has fallen behind the position, wherever the consumers read.
func (a *account) shownByCounter() int64 {
	was, now := a.was, a.now
	if now.Read == retention.Unknown || a.reads.Moved || a.rewound() || a.mayHaveDeletedUnread() {
		return 0
	}
	short := a.after.Added - now.Unread.Most - now.Read - a.reads.Swept
	switch {
	case a.after.Reads == SkipsGaps && a.moved():
		return short // the last read left it level
	case was.Read == retention.Unknown:
		return 0
	case a.unsureRead || !a.after.MaxDeleted.IsZero():
		return short - (a.before.Added - was.Unread.Least - was.Read)
	}
	// If the position was not known, some of this may be older. It is lost all the same, and has not been counted.
	return short - (a.before.Added - was.Unread.Most - was.Read)
}

// withoutCounters has only the XADDs through weir to go by, and those that are still on their way seem to be missing.
// So it carries the sum over, until that is too large to be in flight or the stream has come to rest.
// exposed says that a trim may have passed the group; without that, what is missing has never been added.
func (a *account) withoutCounters(at Entries, missing int64, exposed bool) {
	a.doubt, a.exposed = a.doubt+missing, a.exposed || exposed
	if a.Sent == 0 || a.exposed && a.doubt > a.after.Length {
		if a.exposed {
			a.find(Unaccounted, at.times(a.doubt), NoCounters)
		}
		a.doubt, a.exposed = 0, false
	}
}

// settlePending finds what was trimmed before the group acknowledged it. Each
// look covers the IDs that the stream's first entry has passed since the last.
func (a *account) settlePending() {
	var from rules.ID
	if a.before != nil {
		from = a.before.Start()
	}
	below, ids := a.after.Start(), a.now.Bodiless
	if a.now.More > 0 {
		below = ids[len(ids)-1] // the rest are in More
	}
	for _, id := range a.reads.Bodiless {
		if id.Compare(from) >= 0 && id.Compare(below) < 0 && id.Compare(a.now.Delivered) <= 0 {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, rules.ID.Compare)
	ids = slices.DeleteFunc(slices.Compact(ids), a.wasDeleted)
	if len(ids) > 0 {
		e := Entries{int64(len(ids)) + a.now.More, ids[0], retention.After(ids[len(ids)-1])}
		if a.now.More > 0 {
			e.Below = a.after.Start()
		}
		a.find(Pending, e, "")
	}

	if a.now.PendingUnknown && a.before != nil && below != from && !a.wasDeleted(from) {
		a.find(Unaccounted, Entries{min(a.now.Pending, a.others+a.Unheld) - int64(len(ids)), from, below}, NoXPending)
	}

	// DELREF drops a record with its entry, and a claim that weir does not see drops it soon after.
	if a.was == nil || a.was.OldestPending.IsZero() || a.was.OldestPending.Compare(below) >= 0 || a.wasDeleted(a.was.OldestPending) {
		return
	}
	if removed := a.others; a.DelRef || a.counted() && a.othersActive() {
		if a.Held && !a.clauseReaches(a.was.OldestPending) {
			removed = 0
		}
		if a.DelRef {
			removed += a.Unheld
		}
		most := min(a.was.Pending, removed) - int64(len(ids)) - a.now.More
		a.find(Unaccounted, Entries{most, a.was.OldestPending, retention.Lower(below, retention.After(a.was.Delivered))}, RecordsDropped)
	}
}

// wasDeleted reports whether XDEL can have taken an entry, and no trim by the rule. A queue may delete before it acknowledges.
func (a *account) wasDeleted(id rules.ID) bool {
	return (!a.after.counted() || id.Compare(a.after.MaxDeleted) <= 0) && !a.clauseReaches(id) && a.Unheld == 0
}
