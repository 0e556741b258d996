package retention

import (
	"slices"
	"time"

	"weir/rules"
)

// A Limit is one of a rule's reasons to remove entries.
type Limit uint8

// The limits, in the order that they are applied. The ceilings come
// early, since they may take the entry that holds the others back.
const (
	Idle    Limit = iota // expire_idle
	Ceiling              // hard_maxlen
	Overdue              // hard_max_age
	Floor                // max_age or minid
	Length               // maxlen
	Size                 // max_bytes or total_bytes
)

// A Cut is one limit as it applies to one stream. The oldest entries go while they lie below
// Below, more than Keep are left, and they take more than Bytes. For [Idle] the key goes
// instead, if it still has no group and the same last ID; with Protect, only its entries do.
type Cut struct {
	Limit Limit
	Below rules.ID
	Keep  int64
	Bytes int64 // 0 for any limit but Size

	Exact      bool // else the rest of a node may stay
	Protect    bool // nothing goes unless there is a group, and all groups have finished it
	Archive    bool // nothing goes unless it has a copy
	References rules.References
}

// Spare is more entries than an inexact trim leaves over. By default, that many fill a node.
const Spare = 100

// isExact reports whether a cut by length must not leave the rest of a node. Under on_full = "refuse"
// that could keep the stream full for good, and under archive it would be copied twice.
func isExact(rule *rules.Rule) bool {
	return rule.Exact || rule.References.NeedsExact() || rule.OnFull == rules.Refuse || rule.Archive
}

// dropsAt returns the length past which entries go whatever the groups have done; 0 if there is none.
// Under archive it lies below hard_maxlen, where XADDs drop entries with no copy, so that the sweeper gets there first.
func dropsAt(rule *rules.Rule) int64 {
	switch {
	case rule.OnFull == rules.Refuse || rule.HardMaxLen == 0:
		return 0
	case rule.Archive:
		return rule.HardMaxLen - (rule.HardMaxLen-rule.MaxLen)/4
	}
	return rule.HardMaxLen
}

// olderThan returns the ID below which entries have that age.
func olderThan(age time.Duration, now int64) rules.ID {
	return rules.ID{Ms: uint64(max(0, now-age.Milliseconds()))}
}

// Setting returns the name of the rule's setting that the cut is for.
func (c Cut) Setting(rule *rules.Rule) string {
	if c.Limit == Floor && rule.MaxAge == 0 {
		return "minid"
	}
	if c.Limit == Size && c.Bytes != rule.MaxBytes {
		return "total_bytes"
	}
	return [...]string{Idle: "expire_idle", Ceiling: "hard_maxlen", Overdue: "hard_max_age", Floor: "max_age", Length: "maxlen", Size: "max_bytes"}[c.Limit]
}

// Held reports whether the cut spares what a group has yet to read or acknowledge.
func (c Cut) Held() bool { return c.Protect || c.References == rules.Acked }

// Thins reports whether the cut goes on behind an entry that is pending, as ACKED does.
// A Size cut does not: memory is freed only with a whole node.
func (c Cut) Thins() bool { return c.References == rules.Acked && c.Limit != Size }

// Cuts returns the limits that the stream may exceed. No cut reaches past the
// entries that are there now, so a fast producer cannot keep one from ending.
func Cuts(rule *rules.Rule, s *Stream, now int64) []Cut {
	var cuts []Cut
	end, exact := After(s.Last), isExact(rule)
	add := func(c Cut) {
		c.Protect, c.Archive, c.References = rule.ProtectUnacked && c.Limit > Overdue, rule.Archive, rule.References
		cuts = append(cuts, c)
	}
	idleBelow := olderThan(rule.ExpireIdle, now)
	if rule.ExpireIdle > 0 && len(s.Groups) == 0 && !s.Active && s.timed() && s.Last.Compare(idleBelow) < 0 {
		cuts = append(cuts, Cut{Limit: Idle, Below: end, Exact: true, Archive: rule.Archive}) // it has no group to hold it
	}
	if most := dropsAt(rule); most > 0 && s.Length > most {
		add(Cut{Limit: Ceiling, Below: end, Keep: most, Exact: exact})
	}
	if floor := olderThan(rule.HardMaxAge, now); rule.HardMaxAge > 0 && s.Length > 0 && s.timed() && s.First.Compare(floor) < 0 {
		add(Cut{Limit: Overdue, Below: Lower(floor, end), Exact: true})
	}
	if floor := rule.Floor(now); s.Length > 0 && s.First.Compare(floor) < 0 && (rule.MaxAge == 0 || s.timed()) {
		add(Cut{Limit: Floor, Below: Lower(floor, end), Exact: true})
	}
	if rule.MaxLen > 0 && s.Length > rule.MaxLen {
		add(Cut{Limit: Length, Below: end, Keep: rule.MaxLen, Exact: exact})
	}
	if bytes := s.SizeLimit(rule); bytes > 0 && s.Nodes > 1 { // whatever s.Bytes says, which may be a sample
		add(Cut{Limit: Size, Below: end, Keep: 1, Bytes: bytes, Exact: true})
	}
	return cuts
}

// An Outcome is how a cut ended, or all of a stream's.
type Outcome struct {
	Expired  bool // the key has gone
	Obstacle Obstacle
	Blocker  string // the group, with [Unacked]
}

// Enforce has each cut applied, until the state calls for no more. apply must bring s up to
// date, since one cut can open the way for another: maxlen may take the counter IDs that
// kept max_age from applying. A limit is applied once; what arrives later is for the next call.
func Enforce(rule *rules.Rule, s *Stream, now int64, apply func(Cut) (Outcome, error)) (Outcome, error) {
	var result Outcome
	var applied [Size + 1]bool
	for !result.Expired {
		cuts := slices.DeleteFunc(Cuts(rule, s, now), func(c Cut) bool { return applied[c.Limit] })
		if len(cuts) == 0 {
			break
		}
		applied[cuts[0].Limit] = true
		outcome, err := apply(cuts[0])
		if err != nil {
			return result, err
		}
		if outcome != (Outcome{}) {
			result = outcome
		}
	}
	return result, nil
}

// WithoutHolds returns the rule as it would be if groups held nothing back.
func WithoutHolds(rule *rules.Rule) *rules.Rule {
	free := *rule
	free.ProtectUnacked, free.References = false, rules.ProducerRefs
	return &free
}
