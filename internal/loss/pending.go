package loss

import (
	"slices"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// settlePending finds what was trimmed before the group acknowledged it. Each
// look covers the IDs that the stream's first entry has passed since the last.
func (g *groupSpan) settlePending() {
	var from rules.ID
	if g.before != nil {
		from = g.before.Start()
	}
	below := g.after.Start()
	if g.now.More > 0 {
		below = retention.After(g.now.Bodiless[len(g.now.Bodiless)-1]) // the rest are in More
	}
	ids := slices.Concat(g.now.Bodiless, g.reads.Bodiless)
	slices.SortFunc(ids, rules.ID.Compare)

	var trimmed, excused Entries
	for _, id := range slices.Compact(ids) {
		switch one := (Entries{1, id, retention.After(id)}); {
		case id.Compare(from) < 0 || id.Compare(below) >= 0 || id.Compare(g.now.Delivered) > 0:
		case g.seemsDeleted(id):
			excused.Add(one)
		default:
			trimmed.Add(one)
		}
	}
	if more := (Entries{g.now.More, below, g.after.Start()}); more.Count > 0 && g.seemsDeleted(below) {
		g.find(Unaccounted, more, Deletions)
	} else if more.Count > 0 {
		trimmed.Add(more)
	}
	g.find(Pending, trimmed, "")
	g.excusedSince.Add(excused)
	g.recheckExcused()
	g.settleUnseenRecords(from, trimmed.Count)
}

// seemsDeleted reports whether XDEL can have taken an entry, and the stream is not at a limit. A queue may delete before it acknowledges.
func (g *groupSpan) seemsDeleted(id rules.ID) bool {
	full := g.Clause.MaxLen > 0 && g.after.Length >= g.Clause.MaxLen || id.Compare(g.Clause.MinID) < 0
	return g.after.MayHaveDeleted(id) && (!full || g.Acked) && g.Unheld == 0
}

// recheckExcused finds the excused records that have not been acknowledged in time.
func (g *groupSpan) recheckExcused() {
	const grace = 2 * time.Second
	if g.now.Rechecked {
		from, _ := slices.BinarySearchFunc(g.now.Bodiless, g.excused.From, rules.ID.Compare)
		below, _ := slices.BinarySearchFunc(g.now.Bodiless, g.excused.Below, rules.ID.Compare)
		g.find(Unaccounted, g.excused.withCount(min(g.excused.Count, int64(below-from))), Deletions)
		g.excused, g.recheckAt = Entries{}, time.Time{}
	}
	if g.excused.Count == 0 && g.excusedSince.Count > 0 {
		g.excused, g.excusedSince, g.recheckAt = g.excusedSince, Entries{}, g.after.Asked.Add(grace)
	}
}

// settleUnseenRecords bounds what the looks cannot show, beside so many records that they have shown.
func (g *groupSpan) settleUnseenRecords(from rules.ID, shown int64) {
	below := g.after.Start()
	if g.now.PendingUnknown && g.before != nil && below != from && !g.seemsDeleted(from) {
		g.find(Unaccounted, Entries{min(g.now.Pending, g.others+g.Unheld) - shown, from, below}, NoXPending)
	}
	if g.was == nil {
		return
	}

	// DELREF drops a record with its entry, and a claim that weir does not see drops it soon after.
	oldest := g.was.OldestPending
	dropped := g.DelRef || g.counted() && g.othersActive()
	if !dropped || oldest.IsZero() || oldest.Compare(below) >= 0 || g.seemsDeleted(oldest) {
		return
	}
	removed := g.others
	if g.Held && !g.ruleReaches(oldest) {
		removed = 0
	}
	if g.DelRef {
		removed += g.Unheld
	}
	g.find(Unaccounted, Entries{min(g.was.Pending, removed) - shown, oldest, retention.Lower(below, retention.After(g.was.Delivered))}, RecordsDropped)
}
