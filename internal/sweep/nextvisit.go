package sweep

import (
	"context"
	"time"

	"weir/internal/journal"
	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

// A nextVisit is what a visit found out about the next.
//
// Visits slow down where they may be of no use. After one that failed or was futile, the pause doubles up to futilePause.
// After one that was held, it is also at least ten times the visit's length, up to longestPause.
//
// A rate needs two visits. So a stream that seems busy and has none is visited again, less and less often, until it has
// one or seems busy no more. A script whose batches are further apart than that may get its rate only from the next sweep.
type nextVisit struct {
	node           *upstream.Node
	rule           *rules.Rule
	room           retention.Room
	bytesPerSecond float64
	flushAt        time.Time // when it has entries to archive; zero if there is no such time
	handedOver     bool      // a sweep has left those to a prompt visit
	written        bool      // since the visit before, as far as can be told
	failed         bool      // the next is due once the pause is over
	unrated        bool      // the stream seems busy, and another look may give its rate
	futile         bool      // a group kept it from removing anything
	held           bool      // the next may well do the same work again
	denied         bool      // only an operator can mend the failure, so the pause is longestPause
	gone           bool      // the record is of no more use
}

// runFor runs the visit for a stream's record, and says what it means for the next.
func (v *visit) runFor(ctx context.Context, r *record) (*nextVisit, error) {
	s, first := v.stream, !r.trend.Known()
	if r.refusedBefore > 0 {
		v.journalRemoval(journal.Refusal, s.Ref(), attribution{limit: "hard_maxlen"}, loss.Entries{Count: r.refusedBefore})
	}
	written := r.trend.Found(&s.Stream, retention.Carried{MaxLen: inForce(s.Rule).Clause(s.DB.Server()).MaxLen, Sent: r.sent}, s.Asked)
	err := v.run(ctx)
	switch {
	case err != nil:
		return afterFailure(s, err), err
	case !s.Limited() && len(s.Groups) == 0 || v.outcome.Expired:
		return &nextVisit{gone: true}, nil
	case r.trend.Outdates(s.Asked): // a prompt visit came after the sweep's look
		return nil, nil
	}
	if first && v.outcome.Obstacle != "" { // to come back for a burst once the groups have finished it
		r.trend.Assume(float64(r.sent))
	}
	r.trend.Left(&s.Stream, s.Asked)
	server := s.DB.Server()
	followed := s.Rule.Enforced() || len(s.Groups) > 0
	busy := followed && (first || !r.trend.HasRate()) && s.SeemsBusy(v.trimmed > 0, server.Now) // another look will give its rate

	// Under references = "acked" a cut goes on behind a stuck entry, but reads every pending one in each visit to do so.
	futile := v.outcome.Obstacle != "" && v.trimmed == 0
	held := futile || v.outcome.Obstacle != "" && s.Rule.References == rules.Acked
	switch {
	case v.outcome.Obstacle == retention.Unarchived: // the visit was long for the store's sake, not Redis's
		futile, held = v.archived == 0, false
	case retention.RacesCeiling(inForce(s.Rule)):
		futile, held = false, false
	}
	return &nextVisit{
		node: s.DB.Node, rule: s.Rule, room: retention.RoomOf(inForce(s.Rule), &s.Stream, r.trend, server), bytesPerSecond: r.trend.BytesPerSecond(&s.Stream),
		written: written || busy || first && v.trimmed > 0 || retention.MayRefuse(inForce(s.Rule), &s.Stream),
		unrated: busy, futile: futile, held: held, flushAt: v.flushAt, handedOver: v.handedOver,
	}, nil
}

// afterFailure has a visit tried again: soon if the fault may pass, as LOADING does, and seldom if it takes an operator.
func afterFailure(s *keyspace.Stream, err error) *nextVisit {
	cause := keyspace.CauseOf(err)
	return &nextVisit{
		node: s.DB.Node, rule: s.Rule, room: retention.Boundless, failed: true,
		denied: cause == keyspace.Denied || cause == keyspace.Suspended, gone: cause.Routine(),
	}
}
