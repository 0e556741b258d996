package loss

import (
	"slices"
	"time"

	"weir/internal/retention"
)

// sharedFor is how long a group counts as reading elsewhere, from the last sign that it does so under a name that weir knows.
const sharedFor = time.Hour

// checkDeliveries returns why the deliveries through weir may not be all that has moved the
// group, or nothing if they are. If it finds that a name is shared, it remembers that.
func (g *groupSpan) checkDeliveries(p gap) Why {
	endsUnseen := g.reads.Last != g.now.Delivered
	switch {
	case !g.sameEpoch():
		return NewEpoch
	case g.reads.Moved || g.rewound():
		return GroupMoved
	case !g.moved(): // no one has read anything
		return ""
	case g.now.Unlisted:
		return ManyConsumers
	case g.reads.Blind:
		return UnseenReplies
	case g.othersActive():
		return OtherReaders
	case endsUnseen && (len(g.now.Active) == 0 || g.counterWasReset()):
		return GroupMoved
	case endsUnseen || g.readElsewhere(p):
		g.sharedUntil = g.after.Asked.Add(sharedFor)
		return SharedName
	case g.after.Asked.Before(g.sharedUntil):
		return SharedName
	}
	return ""
}

// othersActive reports whether a consumer has been active that has not read or claimed through weir.
func (g *groupSpan) othersActive() bool {
	return slices.ContainsFunc(g.now.Active, func(name string) bool { return !g.reads.Consumers[name] })
}

// counterWasReset reports whether entries-read has become nil, as after SETID, and XDEL is not the cause.
func (g *groupSpan) counterWasReset() bool {
	return g.now.Read == retention.Unknown && g.was.Read != retention.Unknown && !g.mayHaveDeletedUnread()
}

// readElsewhere reports whether the counters show deliveries that weir has not seen.
func (g *groupSpan) readElsewhere(p gap) bool {
	if !g.counted() || g.mayHaveDeletedUnread() {
		return false
	}
	// On its way from nil, or after an XDEL, entries-read jumps.
	counting := g.after.Reads == CountsReads && g.after.MaxDeleted.IsZero() && g.was.Read != retention.Unknown && g.now.Read != retention.Unknown
	return p.missing.Least > p.reach || counting && g.now.Read-g.was.Read > g.reads.Count
}
