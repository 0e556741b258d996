// Package rules decides which trim clause an XADD carries. It does no I/O and
// reads no clock: what it needs to know about the server comes in a [Server].
package rules

import (
	"slices"
	"time"
)

// A Rule is the retention policy for the keys it matches. A zero limit is unset.
type Rule struct {
	Name      string
	Match     []string // Redis glob patterns
	Databases []int    // empty means all

	MaxLen     int64
	MaxAge     time.Duration
	MinID      ID
	MaxBytes   int64
	TotalBytes Budget

	ExpireIdle      time.Duration
	ExpireConsumers time.Duration
	ExpireGroups    time.Duration

	ProtectUnacked bool
	Archive        bool
	HardMaxLen     int64
	HardMaxAge     time.Duration
	OnFull         OnFull

	Exact        bool
	Limit        *int64 // nil leaves Redis's default; 0 lifts it
	ProducerTrim ProducerTrim
	References   References
	Mode         Mode
	Exempt       bool
	Annotate     bool
}

// Covers reports whether the rule applies in database db.
func (r *Rule) Covers(db int) bool {
	return len(r.Databases) == 0 || slices.Contains(r.Databases, db)
}

// Enforced reports whether the rule may remove entries: it neither observes nor exempts. A nil rule does not.
func (r *Rule) Enforced() bool { return r != nil && !r.Exempt && r.Mode == Enforce }

// Refuses reports whether the rule refuses XADDs at HardMaxLen, or would if it did not observe. A nil rule does not.
func (r *Rule) Refuses() bool { return r != nil && !r.Exempt && r.OnFull == Refuse && r.HardMaxLen > 0 }

// HasHold reports whether something must be true before an entry goes. An XADD then carries only the ceiling.
func (r *Rule) HasHold() bool { return r.ProtectUnacked || r.Archive }

// NeedsSweeper reports whether the rule asks for more than one XADD can carry.
func (r *Rule) NeedsSweeper() bool {
	if r.Exempt {
		return false
	}
	twoClauses := r.MaxLen > 0 && (r.MaxAge > 0 || !r.MinID.IsZero())
	return twoClauses || r.Sized() || r.ExpireIdle > 0 || r.ExpireConsumers > 0 || r.ExpireGroups > 0 || r.HasHold()
}

// Sized reports whether the rule limits bytes, of each stream or of all together.
func (r *Rule) Sized() bool { return r.MaxBytes > 0 || !r.TotalBytes.IsZero() }

// NeedsSweeperOn is NeedsSweeper for one server, which may not take the exact MINID that the rule asks for.
func (r *Rule) NeedsSweeperOn(s Server) bool {
	exactMinID := (r.MaxAge > 0 || !r.MinID.IsZero()) && (r.Exact || r.References.NeedsExact())
	return r.NeedsSweeper() || !r.Exempt && exactMinID && !s.ExactMinID
}

// unbounded reports whether the rule has no say in which of a stream's entries stay.
func (r *Rule) unbounded() bool {
	return r.MaxLen == 0 && r.MaxAge == 0 && r.MinID.IsZero() && !r.Sized() && !r.HasHold()
}

// Lacks returns what keeps the rule from being applied in full on s: [NoClock],
// [UnknownCapabilities], [NoReferences], [CrashingAcked], or [NoReason] if nothing does.
func (r *Rule) Lacks(s Server) Reason {
	if r.Exempt {
		return NoReason
	}
	if s.Now == 0 && (r.MaxAge > 0 || r.HardMaxAge > 0 || r.ExpireIdle > 0 || r.ExpireGroups > 0 || r.MinID.Ms >= firstTimeID) {
		return NoClock
	}
	return s.lacks(r.References)
}

// Floor returns the lowest ID that max_age or minid retains when Redis's clock
// reads now, in Unix milliseconds. It is zero if the rule has neither.
func (r *Rule) Floor(now int64) ID {
	if r.MaxAge > 0 {
		return ID{Ms: uint64(max(0, now-r.MaxAge.Milliseconds()))}
	}
	return r.MinID
}

// A Server is what is known about Redis. The zero value knows nothing.
type Server struct {
	Now int64 // Unix milliseconds, never ahead of Redis's clock; 0 if unknown

	Known       bool // whether the capabilities below were learned
	AutoSeq     bool // XADD takes an ID of the form ms-* (7.0)
	References  bool // XADD takes KEEPREF, DELREF and ACKED (8.2)
	Idempotency bool // XADD takes IDMP and IDMPAUTO

	// ExactMinID says that "MINID =" is known to do no harm. After an XDEL it can leave a
	// stream node with no entry, and Redis 8.8.0 refuses to load a dump that holds one.
	ExactMinID bool
	// AckedCrashes says that a trim with ACKED can crash the server, as it can Redis 8.2.0.
	AckedCrashes bool
}

// lacks lets KEEPREF pass: it is what a server without the option does anyway.
func (s Server) lacks(r References) Reason {
	switch {
	case r == Acked && s.AckedCrashes:
		return CrashingAcked
	case !r.NeedsExact() || s.References:
		return NoReason
	case s.Known:
		return NoReferences
	default:
		return UnknownCapabilities
	}
}

// Mode says whether a rule changes anything.
type Mode uint8

// The modes.
const (
	Enforce Mode = iota
	Observe
)

// String returns the mode as the configuration spells it.
func (m Mode) String() string { return [...]string{"enforce", "observe"}[m] }

// OnFull says what happens at a rule's HardMaxLen.
type OnFull uint8

// The choices for a full stream.
const (
	Drop   OnFull = iota // the oldest entries go
	Refuse               // the XADD gets an error, and nothing trims to HardMaxLen
)

// String returns the choice as the configuration spells it.
func (f OnFull) String() string { return [...]string{"drop", "refuse"}[f] }

// A Budget is the memory for all of a rule's streams on one primary. At most one field is set.
type Budget struct {
	Bytes   int64
	Percent float64 // of maxmemory
}

// IsZero reports whether there is no budget.
func (b Budget) IsZero() bool { return b == Budget{} }

// On returns the budget in bytes on a server with that maxmemory. A share of none is 0.
func (b Budget) On(maxMemory int64) int64 {
	return b.Bytes + int64(float64(maxMemory)*b.Percent/100)
}

// ProducerTrim says what becomes of a trim clause that the producer sent.
type ProducerTrim uint8

// The choices for a producer's clause.
const (
	Override ProducerTrim = iota // replace it
	Stricter                     // keep it if it is of the rule's kind and tighter
	Keep                         // leave it
)

// String returns the choice as the configuration spells it.
func (p ProducerTrim) String() string { return [...]string{"override", "stricter", "keep"}[p] }

// References says what a trim does about entries that consumer groups refer to.
type References uint8

// The choices for references. All but the first are options of XADD and XTRIM.
const (
	ProducerRefs References = iota // the producer's option, if any
	KeepRef
	DelRef
	Acked
)

// String returns the choice as the configuration spells it; empty for [ProducerRefs].
func (r References) String() string { return [...]string{"", "keepref", "delref", "acked"}[r] }

// NeedsExact reports whether a trim with this option must use "=". With "~",
// replicas diverge on Redis 8.8.0, and early 8.2 trims nothing.
func (r References) NeedsExact() bool { return r == DelRef || r == Acked }
