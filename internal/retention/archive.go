package retention

import "weir/rules"

// Under a rule that archives, an excess below both of these may wait for flush_after.
const (
	flushEntries = 10_000
	flushBytes   = 1 << 20
)

// MayWait reports whether so many entries that are due to go may stay until more
// have come, so that a slow stream does not fill the archive with tiny segments.
func MayWait(rule *rules.Rule, s *Stream, due int64) bool {
	small := due < flushEntries && float64(due)*s.entrySize() < flushBytes
	crowding := rule.HardMaxLen > 0 && 4*due >= rule.HardMaxLen-(s.Length-due) // the room that the cut would leave
	return small && !crowding
}

// WithoutArchive returns what is left of a rule while its entries cannot be copied: its ceiling. Under
// protect_unacked, hard_max_age overrides only that hold and still waits for the archive. Entries that
// groups hold reach that age in the normal course, so any short fault of the store would cost them their copy.
func WithoutArchive(rule *rules.Rule) *rules.Rule {
	ceiling := &rules.Rule{Name: rule.Name, HardMaxLen: rule.HardMaxLen, OnFull: rule.OnFull, Exact: rule.Exact, References: rule.References}
	if !rule.ProtectUnacked {
		ceiling.HardMaxAge = rule.HardMaxAge
	}
	return ceiling
}

// RacesCeiling reports whether XADDs drop entries with no copy, unless the sweeper comes in time.
func RacesCeiling(rule *rules.Rule) bool { return rule.Archive && dropsAt(rule) > 0 }

// headroom returns how many entries may come before a stream of that length needs a visit, if it races its ceiling.
func headroom(rule *rules.Rule, length int64) float64 {
	if !RacesCeiling(rule) {
		return Boundless.Entries
	}
	return max(1, float64(rule.HardMaxLen-length)/4)
}
