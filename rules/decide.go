package rules

import "math"

// Decide fills d with the fate of an XADD of argc arguments, name included, that
// runs in database db (or [UnknownDB]) of the given server. args are its first
// arguments; those after the ID may be left out. d refers to args afterwards.
func (s *Set) Decide(d *Decision, args [][]byte, argc, db int, server Server) {
	*d = Decision{Options: d.Options[:0], numbers: d.numbers}
	if len(args) > 1 {
		d.Rule = s.Match(args[1], db)
	}
	var x xadd
	fault := x.parse(args, argc)
	d.Idempotent = x.idempotent != nil

	switch {
	case fault == BadSyntax || x.refusedBy(&server):
		d.Action, d.Reason = Malformed, BadSyntax
	case len(args) < 2:
		d.Action, d.Reason = Skipped, HeadTooLong
	case d.Rule == nil:
		d.Action = Unmatched
	case db == UnknownDB && len(d.Rule.Databases) > 0:
		d.Action, d.Reason = Skipped, UncertainDB
	case d.Rule.Exempt:
		d.Action = Exempt
	case fault != NoReason:
		d.Action, d.Reason = Skipped, fault
	case x.trim.kind == byLength && x.trim.maxLen == 0:
		d.Action, d.Reason = Kept, Emptying
	case x.trim.kind != noTrim && d.Rule.ProducerTrim == Keep:
		d.Action, d.Reason = Kept, ProducerKept
	case x.trim.kind != noTrim && d.Rule.unbounded() && d.Rule.References == ProducerRefs:
		d.Action, d.Reason = Kept, NoBound
	default:
		var c clause
		if refs, changed := d.choose(&c, &x, &server); changed {
			d.rewrite(&x, refs, &c)
		}
	}
}

// A Clause is the trim that an XADD carries. The zero value is none.
type Clause struct {
	MaxLen int64
	MinID  ID
	Exact  bool
}

// Clause returns what the rule, once it is enforced, puts on an XADD with the ID * and no options.
func (r *Rule) Clause(server Server) Clause {
	d := Decision{Rule: r}
	var c clause
	if _, changed := d.choose(&c, &xadd{autoID: true}, &server); !changed {
		return Clause{}
	}
	return Clause{c.maxLen, c.minID, c.exact}
}

// choose sets the action for a well-formed XADD. If its options are to change, c and the references are
// the new ones. c is filled in place, since copying it shows in the cost of every XADD.
func (d *Decision) choose(c *clause, x *xadd, server *Server) (_ References, changed bool) {
	r := d.Rule
	obstacle := r.setThreshold(c, x, server)
	if obstacle == NoReason {
		obstacle = server.lacks(r.References)
	}
	refs := r.referencesFor(x, server)
	if obstacle == NoReason && refs == Acked && server.AckedCrashes {
		obstacle = CrashingAcked // the producer's own ACKED
	}
	if obstacle != NoReason {
		d.Action, d.Reason = Skipped, obstacle
		return x.refs, false
	}

	switch theirs := &x.trim; {
	case theirs.kind == noTrim && c.kind == noTrim:
		d.Action = Deferred
		return x.refs, false
	case theirs.kind == noTrim:
		d.Action = Added
	case (r.ProducerTrim == Stricter || r.unbounded()) && (c.kind == noTrim || !theirs.keepsMore(c)):
		d.Action, d.Reason = Kept, ProducerStricter
		if theirs.kind == byID && x.mayFallBelow(theirs.minID, server) {
			return x.refs, false // a wider reach could get to the new entry
		}
		*c = clause{kind: theirs.kind, maxLen: theirs.maxLen, minID: theirs.minID, exact: theirs.exact}
	case c.keepsMore(theirs):
		d.Action = Loosened
	default:
		d.Action = Replaced
	}

	switch {
	case c.exact:
	case c.kind != byID || x.safeForExactMinID(server):
		c.exact = r.Exact || refs.NeedsExact()
	case refs == DelRef && (d.Action == Kept || r.References == ProducerRefs):
		refs = ProducerRefs // without DELREF the same entries go, and only their pending records stay
	case refs.NeedsExact():
		d.Action, d.Reason, *c = Loosened, UnsafeMinID, clause{}
		if x.trim.kind == noTrim {
			d.Action = Deferred
			return x.refs, false
		}
	}
	if r.Limit != nil && !c.exact {
		c.hasLimit, c.limit = true, *r.Limit
	}
	return refs, d.Action != Kept || *c != x.trim || refs != x.refs
}

// setThreshold gives the empty clause c the threshold that r puts on x, or returns why it cannot.
func (r *Rule) setThreshold(c *clause, x *xadd, server *Server) Reason {
	length := r.MaxLen
	if r.HasHold() {
		length = r.HardMaxLen
	}
	switch {
	case r.OnFull == Refuse:
		return NoReason
	case length > 0:
		c.kind, c.maxLen = byLength, length
		return NoReason
	case r.HasHold() || r.MaxAge == 0 && r.MinID.IsZero():
		return NoReason
	case server.Now == 0 && (r.MaxAge > 0 || x.autoID && r.MinID.Ms >= firstTimeID):
		return NoClock
	}
	floor := r.Floor(server.Now)
	switch {
	case x.mayFallBelow(floor, server):
		return BelowMinID
	case r.MaxAge > 0 && !x.autoID && !x.id.IsTime(server.Now):
		return NotATime
	}
	c.kind, c.minID = byID, floor
	return NoReason
}

// mayFallBelow reports whether the entry that x adds can get an ID below floor.
func (x *xadd) mayFallBelow(floor ID, server *Server) bool {
	lowest := x.id
	if x.autoID {
		lowest = ID{Ms: uint64(max(server.Now, firstTimeID))}
	}
	return lowest.Compare(floor) < 0
}

// safeForExactMinID reports whether x may carry "MINID =": see [Server.ExactMinID].
// Redis 6.2 loads the result too, but cuts the distance between the IDs in a node to
// 32 bits. So it also removes newer entries, the new one included, unless the IDs are small.
func (x *xadd) safeForExactMinID(server *Server) bool {
	redis6 := server.Known && !server.AutoSeq
	return server.ExactMinID || redis6 && !x.autoID && x.id.Ms <= math.MaxInt32
}

func (r *Rule) referencesFor(x *xadd, server *Server) References {
	switch {
	case r.References == KeepRef && !server.References:
		return ProducerRefs // the default, on any server
	case r.References != ProducerRefs:
		return r.References
	case r.HasHold() && x.refs == Acked:
		return ProducerRefs // with ACKED the trim would stop at a stuck group, which hard_maxlen exists to pass
	}
	return x.refs
}
