package loss

import (
	"weir/internal/retention"
	"weir/rules"
)

// A gap is what the looks and the deliveries say of the entries that a group was not given.
type gap struct {
	at      Entries // their IDs
	missing Range   // the rise in its position that no delivery explains
	reach   int64   // the most that trims can have taken, whatever was delivered
	spared  bool    // the IDs show that they took none
}

func (g *groupSpan) gap() gap {
	explained := g.reads.Count + g.swept
	p := gap{
		at: Entries{From: g.before.nextFor(g.was), Below: g.after.Start()},
		missing: Range{
			g.added + g.was.Unread.Least - g.now.Unread.Most - explained,
			g.added + g.was.Unread.Most - g.now.Unread.Least - explained,
		},
		reach:  g.added + g.was.Unread.Most - g.after.Length - g.swept, // a trim comes to an unread entry only after all that were read
		spared: g.after.Spares(g.before, g.was),
	}
	if g.rewound() {
		p.at.From, p.reach, p.spared = g.before.Start(), g.others, g.after.Start() == g.before.Start()
	}
	p.spared = p.spared || g.Swept > 0 && g.after.Start() == g.SweptTo
	p.reach = max(0, min(p.reach, g.others))
	if p.spared {
		p.reach = 0
	}
	if g.rewound() || g.reads.Moved || !g.sameEpoch() { // entries may have been delivered twice
		p.missing = Range{0, p.reach}
	}
	return p
}

// most returns the most that the group can have lost.
func (p gap) most() int64 { return max(0, min(p.reach, p.missing.Most)) }

// rewound reports whether the group has been moved back behind where it was.
func (g *groupSpan) rewound() bool {
	below := func(id rules.ID) bool { return id.Compare(g.was.Delivered) < 0 }
	again := g.reads.Repeated || g.reads.Count > 0 && below(retention.Before(g.reads.First))
	return g.sameEpoch() && (again || below(g.now.Delivered) || g.reads.Moved && below(g.reads.MovedTo))
}

// settleUnread finds what was trimmed before the group read it. doubt is set if g.was is no more than a bound.
func (g *groupSpan) settleUnread(doubt Why) {
	p := g.gap()
	if doubt == "" {
		doubt = g.checkDeliveries(p)
	}
	again := p.at.From.Compare(g.givenTo) <= 0 // it has had some of these once
	if !again {
		g.givenTo = rules.ID{}
	}
	if g.rewound() || !g.sameEpoch() {
		g.givenTo = retention.Higher(g.givenTo, retention.Higher(g.was.Delivered, g.reads.Last))
	}
	switch {
	case !g.counted():
		g.settleWithoutCounters(p, doubt == "")
	case p.spared:
	case !g.sameEpoch():
		g.find(Unaccounted, p.at.withCount(p.reach), NewEpoch)
		g.find(Unbounded, p.at, NewEpoch) // a counter that has gone back hides as many entries
	case again:
		g.find(Unaccounted, p.at.withCount(p.most()), SecondTime)
	default:
		lost, why := g.shownByCounter(), doubt
		switch {
		case doubt != "":
		case g.mayHaveDeletedUnread():
			why = Deletions
		default:
			lost, why = max(lost, p.missing.Least), LongBacklog
		}
		lost = max(0, min(lost, p.most()))
		g.find(Unread, p.at.withCount(lost), "")
		if doubt == "" || doubt == GroupMoved || !g.seemsTidied() {
			g.find(Unaccounted, p.at.withCount(p.most()-lost), why)
		}
	}
}

// seemsTidied reports whether the entries that went can be taken to have been read first, by consumers that weir does
// not see. So it is in a queue that XDELs, or under another weir's sweeps, as long as nothing points to a trim.
func (g *groupSpan) seemsTidied() bool {
	return (g.Held || g.deletesWhatItReads()) && !g.ruleReaches(g.oldestUnread()) && g.losingAt == 0 && g.slip() <= 0
}

// deletesWhatItReads reports whether XDEL has followed the group past where it was, as far as the stream's start.
func (g *groupSpan) deletesWhatItReads() bool {
	if !g.onlyClause && g.now.Unread.Least > 2*retention.Spare { // a producer's own MAXLEN may be what holds it there
		return false
	}
	if g.after.behind(g.now) {
		return g.after.MaxDeleted == g.now.Delivered
	}
	finished := g.after.Length - g.now.Unread.Most - g.now.Pending // and yet still there
	return finished <= retention.Spare && g.mayHaveDeletedUnread() && g.after.MaxDeleted.Compare(g.now.Delivered) <= 0
}

// oldestUnread returns the lowest ID that the group can have had yet to read.
func (g *groupSpan) oldestUnread() rules.ID {
	id := g.before.nextFor(g.was)
	if now := g.before.Now; g.was.Unread.Most == 0 && g.after.Last.IsTime(g.after.Now) && g.after.Last.Ms >= uint64(now) {
		return retention.Higher(id, rules.ID{Ms: uint64(now)})
	}
	return id
}

// mayHaveDeletedUnread reports whether XDEL can have taken an entry that the group had yet to read.
// It cannot go by a change in MaxDeleted, since XDEL leaves no sign below the highest ID that it has taken.
func (g *groupSpan) mayHaveDeletedUnread() bool {
	return g.after.MaxDeleted.Compare(g.before.nextFor(g.was)) >= 0
}

// slip returns how many entries entries-read has fallen behind the group's position, at least.
func (g *groupSpan) slip() int64 {
	was, now := g.was, g.now
	if now.Read == retention.Unknown {
		return 0
	}
	short := g.after.shortfall(now, now.Unread.Most) - g.swept
	switch {
	case g.after.Reads == SkipsGaps && g.moved():
		return short // the last read left it level
	case was.Read == retention.Unknown:
		return 0
	case g.unsureRead || !g.after.MaxDeleted.IsZero():
		return short - g.before.shortfall(was, was.Unread.Least)
	}
	// If the position was not known, some of this may be older. It is lost all the same, and has not been counted.
	return short - g.before.shortfall(was, was.Unread.Most)
}

// shownByCounter returns what entries-read proves to be lost, wherever the consumers read.
func (g *groupSpan) shownByCounter() int64 {
	onlyAhead := g.after.Reads == SkipsGaps && g.moved() // it shows only entries above the last that was delivered
	if g.reads.Moved || g.rewound() || g.mayHaveDeletedUnread() && (!onlyAhead || g.after.MaxDeleted.Compare(g.now.Delivered) > 0) {
		return 0
	}
	return g.slip()
}

// settleWithoutCounters has only the XADDs through weir to go by, and those that are still on their way seem to be
// missing. So it carries the sum over, until that is too large to be in flight or the stream has come to rest.
func (g *groupSpan) settleWithoutCounters(p gap, readsSeen bool) {
	exposed := !p.spared && g.ruleReaches(g.oldestUnread()) // else what is missing was deleted, or never added
	if exposed {
		g.exposed.Add(p.at)
	}
	open := !g.exposed.Below.IsZero()
	switch {
	case readsSeen && p.missing.Exact():
		arrived := min(max(0, g.unexplained), g.added-g.Sent) // more have come than were sent since
		g.unexplained += p.missing.Most - arrived
	case !open:
		g.unexplained = 0
	case exposed:
		g.unexplained += p.most()
	}
	if g.Sent == 0 || open && g.unexplained > max(g.after.Length, g.Sent) {
		if open {
			g.find(Unaccounted, g.exposed.withCount(g.unexplained), NoCounters)
		}
		g.unexplained, g.exposed = 0, Entries{}
	}
	if !p.spared {
		g.find(Unbounded, p.at, NoCounters) // weir cannot know of other writers
	}
}
