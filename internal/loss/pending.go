package loss

import (
	"slices"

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
	g.recheckExcused()
	g.excused = excused
	g.settleUnseenRecords(from, trimmed.Count)
}

// seemsDeleted reports whether XDEL can have taken an entry, and no trim by the rule. A queue may delete before it acknowledges.
func (g *groupSpan) seemsDeleted(id rules.ID) bool {
	return g.after.MayHaveDeleted(id) && !g.ruleReaches(id) && g.Unheld == 0
}

// recheckExcused finds those of the last look's excused records that have not been acknowledged since.
func (g *groupSpan) recheckExcused() {
	from, _ := slices.BinarySearchFunc(g.now.Bodiless, g.excused.From, rules.ID.Compare)
	below, _ := slices.BinarySearchFunc(g.now.Bodiless, g.excused.Below, rules.ID.Compare)
	g.find(Unaccounted, g.excused.times(min(g.excused.Count, int64(below-from))), Deletions)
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
