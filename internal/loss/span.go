package loss

import (
	"weir/internal/retention"
	"weir/rules"
)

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
	s.added = max(iv.Sent, s.grown())
	if s.counted() {
		s.added = after.Added - before.Added
	}
	s.others = s.added - s.grown()
	return s
}

// grown returns the change in length, but for the sweeper's script.
func (s span) grown() int64 { return s.after.Length - s.before.Length + s.Swept }

func (s span) counted() bool { return s.before.counted() && s.after.counted() }

func (s span) sameEpoch() bool { return s.before.Epoch == s.after.Epoch }

func (s span) comparable() bool { return s.before != nil && s.counted() && s.sameEpoch() }

// removed returns the entries that anything but this weir's sweeper has removed.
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

// dropped returns the entries that the clause's MAXLEN has removed with no copy in the archive.
// It blames a full stream's clause for all that others have removed, so it errs on the high side.
//
// Without counters it goes by the XADDs through weir, some of which may still be on their way at a look.
// So it returns as late those that a stream with room does not show, and takes them back for the next span.
func (s span) dropped(late int64) (dropped, stillLate int64) {
	var missing int64
	switch {
	case s.before == nil && s.after.counted(): // at first sight, only the XADDs through weir bound it
		missing = min(s.Sent, s.after.gone())
	case s.before == nil:
		missing = s.Sent - s.after.Length
	case s.counted():
		missing = s.others - s.Copied
	default:
		missing = late + s.Sent - s.grown() - s.Copied
	}
	missing = max(0, missing)
	if s.full() {
		return missing, 0
	}
	return 0, min(missing, max(s.Sent, late)) // so that XDELs and failed XADDs do not add up
}

// byClause reports whether the rule's clause on the XADDs through weir explains what others have removed.
func (s span) byClause() bool {
	return (s.Sent > 0 || !s.SentKnown) && !s.deleted() && (s.full() || s.Clause.MinID.Compare(s.before.Start()) > 0)
}

// ruleReaches reports whether the rule can have trimmed an entry of that ID.
func (s span) ruleReaches(id rules.ID) bool {
	length := s.before.Length + s.added
	return s.NearLimit || !s.Acked && (s.Clause.MaxLen > 0 && length >= s.Clause.MaxLen || id.Compare(s.Clause.MinID) < 0)
}
