package sweep

import (
	"cmp"
	"context"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/rules"
)

// A sweep visits every stream once, and sums up how it leaves them.
type sweep struct {
	*Sweeper
	current func() *rules.Set
	walk    *keyspace.Walk
	each    func(Stream)
	still   *stillWatch

	// These are zero for a sweep that stands alone.
	interval time.Duration
	idle     *idleWatch
	schedule *schedule

	set               *rules.Set // the latest that it has taken up
	report            *Report
	totals            map[string]*Totals // by rule name
	backlogs, pending ratios
	sharers           map[traffic.Key]sharer
	copying           time.Duration // spent on copies for the archive
	sawStream         bool
	unreachable       bool
}

func (w *sweep) run(ctx context.Context) (*Report, error) {
	w.report, w.backlogs, w.pending = newReport(), make(ratios), make(ratios)
	w.totals = map[string]*Totals{"": &w.report.Uncovered}
	w.sharers = make(map[traffic.Key]sharer)
	w.abilities.forget()
	w.walk.Rules, w.walk.Each, w.walk.Fail = func() *rules.Set { return w.rules(ctx) }, w.visit, w.failed
	first := w.rules(ctx)

	w.census(ctx)
	complete, err := w.walk.Run(ctx, w.Upstream)
	if complete {
		w.budgets.ForgetBefore(w.report.Started)
	}
	w.shareOut(ctx)
	err = cmp.Or(err, ctx.Err())
	w.report.Finished, w.report.Complete = time.Now(), complete
	last := w.rules(ctx)
	for _, rule := range last.Rules() {
		w.report.Rules = append(w.report.Rules, w.totalsOf(rule.Name))
	}
	if err != nil {
		return w.report, err
	}
	w.findVanished(ctx, complete)
	if complete {
		w.ledger.endSweep(w.report.Started, first)
	}
	w.Traffic.EndSweep()
	if w.schedule != nil {
		w.schedule.endSweep()
	}
	// Streams that could not be seen are not gone. But one database that is always
	// refused must not freeze the figures of the others.
	w.report.Partial = w.unreachable || !complete && !w.sawStream
	if !w.report.Partial {
		w.publishStates(last)
		w.counters.Unwatched.Set(float64(w.report.Unwatched))
		w.still.endSweep()
		if w.idle != nil {
			w.idle.endSweep()
			w.flushes.endSweep()
		}
	}
	w.logNews(w.report, w.last.Swap(w.report))
	w.fresh.endSweep(w.report.Started)
	w.counters.Finished(w.report.Finished.Sub(w.report.Started), complete)
	return w.report, nil
}

// rules returns the rules in force. When they are new, it finds those that some primary cannot serve.
func (w *sweep) rules(ctx context.Context) *rules.Set {
	set := w.current()
	if set == w.set {
		return set
	}
	w.set = set
	w.expectCounts(set)
	suspended := make(map[string]string)
	for _, node := range w.Upstream.Primaries() {
		able, err := w.abilities.of(ctx, node, w.walk.Pacer, set)
		if err != nil {
			return set // what was known stands
		}
		for _, problem := range able.Problems {
			suspended[problem.Rule] = cmp.Or(suspended[problem.Rule], problem.Error())
		}
	}
	w.suspended.Store(&suspended)
	return set
}

func (w *sweep) totalsOf(rule string) *Totals {
	if w.totals[rule] == nil {
		w.totals[rule] = &Totals{Rule: rule}
	}
	return w.totals[rule]
}

// visit brings one stream within its limits, and reports how it stands. err is from its inspection.
func (w *sweep) visit(ctx context.Context, s *keyspace.Stream, err error) error {
	v := &visit{Sweeper: w.Sweeper, stream: s, current: w.current, inUse: w.inUse, still: w.still, cleared: w.sharers[keyOf(s)].result.Cleared}
	switch {
	case err != nil && keyspace.CauseOf(err).Routine():
	case err != nil || s.Unopened:
		w.ledger.open(s)
	case w.schedule == nil:
		err = v.run(ctx)
	default:
		err = w.runScheduled(ctx, v)
	}
	r := result{Stream: v.result(), unwatched: s.Unopened || err == nil && v.account == nil && len(s.Groups) > 0}
	if err == nil && s.Limited() && !s.Unopened && !r.Expired {
		err = w.assess(ctx, v, &r)
	}
	totals := w.totalsOf(r.Rule)
	totals.Trimmed, totals.Archived, totals.Unarchived = totals.Trimmed+r.Trimmed, totals.Archived+r.Archived, totals.Unarchived+r.Unarchived
	w.sawStream = w.sawStream || err == nil || !keyspace.CauseOf(err).Routine()
	if err != nil {
		if cause := keyspace.CauseOf(err); !s.Limited() || cause.Routine() || r.Trimmed == 0 && cause == keyspace.Unreachable {
			return err
		}
		r.Obstacle, r.Blocker = retention.Errored, ""
	}

	now := s.DB.Server().Now
	r.Length, r.Bytes, r.OldestAge = s.Length, s.Bytes, retention.Age(s.First, now).Seconds()
	r.pending, r.consumers = s.Pending(), s.Consumers()
	if s.Limited() {
		r.Fullness = retention.Fullness(s.Rule, &s.Stream, now)
	}
	keptBack := w.putOff(v, &r, err)
	if !keptBack {
		w.add(r)
	}
	return err
}

// runScheduled takes the stream from the schedule for the visit.
//
// Once the sweep has spent maxCopyTime on the archive, it leaves the copying to prompt visits. Those follow no key over
// [traffic.MaxKeyLen], which the sweep copies itself, and expire no group or consumer. So such expiries get one more
// interval: then the one in hand is finished, and the others are reported and wait for the next sweep.
func (w *sweep) runScheduled(ctx context.Context, v *visit) error {
	s, began := v.stream, time.Now()
	withExpiries := maxCopyTime + max(maxCopyTime, w.interval)
	var r *record
	if inForce(s.Rule).Archive {
		allowed := maxCopyTime
		if hasExpiries(s) {
			allowed = withExpiries
		}
		r = w.schedule.beginWithin(keyOf(s), allowed-w.copying)
		w.copying += time.Since(began)
	} else {
		r = w.schedule.begin(keyOf(s))
	}
	if r == nil {
		return v.inspectOnly(ctx)
	}
	v.handsOver, v.copying = len(s.Key) <= traffic.MaxKeyLen, w.copying
	v.late = w.copying > withExpiries
	next, err := v.runFor(ctx, r)
	r.idleAt, w.copying = writeMark{}, v.copying
	if v.handedOver && s.Rule.ExpireIdle > 0 && !s.Active {
		r.idleAt = writeMarkOf(s)
	}
	w.schedule.end(keyOf(s), r, next)
	return err
}

// A result is all that a visit adds to a sweep's report.
type result struct {
	Stream
	backlogs           []Backlog
	pending, consumers int64
	unwatched          bool
}

func (w *sweep) add(r result) {
	totals := w.totalsOf(r.Rule)
	w.report.addStream(totals, r.Stream)
	totals.Pending, totals.Consumers = totals.Pending+r.pending, totals.Consumers+r.consumers
	totals.ExpiredGroups, totals.ExpiredConsumers = totals.ExpiredGroups+int64(len(r.Groups)), totals.ExpiredConsumers+r.Consumers
	w.addBacklogs(r.backlogs)
	if r.unwatched {
		w.report.Unwatched++
	}
	if w.each != nil {
		w.each(r.Stream)
	}
}

func (w *sweep) inUse(s *keyspace.Stream) bool { return w.idle != nil && w.idle.active(s, time.Now()) }

// assess says how far over its limits a stream has been left, and why, and how near its groups are to loss.
func (w *sweep) assess(ctx context.Context, v *visit, result *result) error {
	s := v.stream
	c := &keyspace.Counter{Stream: s, Pages: 1}
	if observing := !s.Rule.Enforced(); observing || result.Obstacle != "" {
		excess, err := c.DryRun(ctx, retention.WithoutHolds(s.Rule), v.now)
		switch {
		case err != nil:
			return err
		case excess.N == 0 && !excess.Expired: // a consumer or a producer may have cleared the way
			result.Obstacle, result.Blocker = "", ""
		case observing:
			result.Obstacle = retention.Observing
		}
		result.Excess = excess.N
	}
	if s.Rule.Enforced() && result.Obstacle == "" && v.flushAt.IsZero() {
		records, err := s.RecordsObstacle(ctx, result.Trimmed > 0)
		if err != nil {
			return err
		}
		result.Obstacle, result.Blocker = records.Obstacle, keyspace.Name(records.Blocker)
	}
	now := max(v.now, s.DB.Server().Now)     // a long cut leaves v.now behind
	if v.unexpired == retention.Unarchived { // the cause of whatever a dead group holds back
		result.Obstacle, result.Blocker = v.unexpired, ""
	}
	result.Obstacle = cmp.Or(result.Obstacle, retention.AgeObstacle(s.Rule, &s.Stream, now), v.unexpired)

	backlogs, err := v.assessGroups(ctx)
	result.backlogs = backlogs
	w.fresh.note(keyOf(s), backlogs, false)
	return err
}

func (w *sweep) failed(f keyspace.Failure) {
	w.unreachable = w.unreachable || f.Cause == keyspace.Unreachable
	w.counters.Errors.WithLabelValues(string(f.Cause)).Inc()
	w.report.addFailure(f)
}
