package sweep

import (
	"cmp"
	"context"
	"slices"
	"time"

	"weir/internal/metrics"
	"weir/internal/upstream"
	"weir/rules"
)

// A pass is one sweep.
type pass struct {
	*Sweeper
	walk
	each func(Stream)
	idle *idleWatch // nil for a sweep that stands alone

	report      *Report
	traits      map[*upstream.Node]*traits
	backlogs    map[string]map[string]float64 // the worst ratio, by rule and group label
	unreachable bool
}

func (s *Sweeper) newPass(set *rules.Set, scope Scope, each func(Stream)) *pass {
	p := &pass{
		Sweeper:  s,
		each:     each,
		report:   newReport(set),
		traits:   make(map[*upstream.Node]*traits),
		backlogs: make(map[string]map[string]float64),
	}
	p.walk = walk{set: set, scope: scope, pacer: newPacer(s.CommandsPerSecond), visit: p.sweep, fail: p.failed}
	return p
}

func (p *pass) run(ctx context.Context) error {
	p.suspend(ctx)
	for _, rule := range limiting(p.set) {
		p.counters.Trimmed.WithLabelValues(rule.Name)
	}
	err := p.walk.run(ctx, p.Upstream)
	p.report.Finished, p.report.Complete = time.Now(), err == nil && !p.incomplete
	if err != nil {
		return err
	}
	if p.report.Complete {
		p.ledger.endSweep()
	}
	// Streams that could not be seen are not gone. But one database that is always
	// refused must not freeze the figures of the others.
	if !p.unreachable && (p.report.Complete || len(p.seen) > 0) {
		p.counters.Publish(p.states())
		if p.idle != nil {
			p.idle.endSweep()
		}
	}
	p.logNews(p.last.Swap(p.report))
	p.counters.Finished(p.report.Finished.Sub(p.report.Started), p.report.Complete)
	return nil
}

// suspend finds the rules that some primary cannot serve.
func (p *pass) suspend(ctx context.Context) {
	suspended := make(map[string]string)
	for _, node := range p.Upstream.Primaries() {
		t, err := p.traitsOf(ctx, node)
		if err != nil {
			return // what was known stands
		}
		for _, problem := range t.problems {
			suspended[problem.Rule] = cmp.Or(suspended[problem.Rule], problem.Error())
		}
	}
	p.suspended.Store(&suspended)
}

func (p *pass) traitsOf(ctx context.Context, node *upstream.Node) (t *traits, err error) {
	if p.traits[node] == nil {
		p.traits[node], err = learn(ctx, homeOf(ctx, node, p.pacer, p.set), p.set)
	}
	return p.traits[node], err
}

// sweep brings one stream within its limits, and reports how it stands.
func (p *pass) sweep(ctx context.Context, d *database, s *stream, err error) error {
	result := Stream{Ref: newRef(d.index, s.key, s.rule), Limits: s.rule, Unopened: s.unopened}
	if err == nil && !s.unopened {
		err = p.apply(ctx, d, s, &result)
		p.logLoss(result)
	}
	if err != nil || s.unopened {
		p.ledger.keep(d.index, s.key)
	}
	if err != nil {
		if cause := causeOf(err); !s.limited() || cause.Routine() || result.Trimmed == 0 && cause == Unreachable {
			p.report.totals(result.Rule).Trimmed += result.Trimmed
			return err
		}
		result.Obstacle, result.Blocker = Errored, ""
	}

	now := d.server().Now
	result.Length, result.Bytes = s.length, s.bytes
	result.OldestAge, result.Fullness = age(s.first, now).Seconds(), s.fullness(now)
	p.report.addStream(result)
	if p.each != nil {
		p.each(result)
	}
	return err
}

func (p *pass) apply(ctx context.Context, d *database, s *stream, result *Stream) error {
	t, err := p.traitsOf(ctx, d.node)
	if err != nil {
		return err
	}
	p.countLoss(d, s, t, result)
	if !s.limited() {
		return nil
	}

	server := d.server()
	if problem, ok := t.problem(s.rule.Name); ok {
		return problem
	}
	if err := lacks(s.rule, server); err != nil {
		return err
	}
	p.watch(d, s)
	if s.rule.Enforced() {
		v := visit{p, d, s, t, server.Now, result}
		if err := v.enforce(ctx); err != nil || result.Expired {
			return err
		}
	}
	c := counter{d, s, 1}
	if err := assess(ctx, c, server.Now, result); err != nil {
		return err
	}
	return p.noteBacklogs(ctx, c, t, server.Now, result.Ref)
}

func (p *pass) watch(d *database, s *stream) {
	s.active = p.idle != nil && s.rule.ExpireIdle > 0 && p.idle.active(d.index, s, time.Now())
}

// lacks returns an error if the server is not known to have what the rule needs.
func lacks(rule *rules.Rule, server rules.Server) error {
	if reason := rule.Lacks(server); reason != rules.NoReason {
		return Problem{Rule: rule.Name, What: reason.String()}
	}
	return nil
}

// assess says how far over its limits a stream has been left, and why.
func assess(ctx context.Context, c counter, now int64, result *Stream) error {
	observing := !c.rule.Enforced()
	if observing && c.rule.MaxBytes > 0 {
		if err := c.measure(ctx, c.stream); err != nil {
			return err
		}
	}
	if observing || result.Obstacle != "" {
		excess, err := c.excessAtRest(ctx, now)
		if err != nil {
			return err
		}
		result.Excess = larger(excess, c.overLength(c.rule.HardMaxLen)).n
		if excess == (tally{}) && result.Obstacle != IDsNotTime { // a consumer or a producer has cleared the way
			result.Obstacle, result.Blocker = "", ""
		}
	}
	switch {
	case observing && (result.Excess > 0 || c.expired(now)):
		result.Obstacle = Observing
	case result.Obstacle == "":
		result.Obstacle = c.ageObstacle(max(now, c.server().Now)) // a long cut leaves now behind
	}
	return nil
}

func (p *pass) countLoss(d *database, s *stream, t *traits, result *Stream) {
	for _, loss := range p.ledger.settle(d.index, s, t.skipsGaps) {
		group := string(loss.Group)
		p.counters.Unread(result.Rule, group, loss.Entries)
		if loss.Entries == 0 {
			continue
		}
		p.Metrics.Activity.RecordLoss(metrics.Loss{
			Time: time.Now(), Kind: metrics.Unread,
			Rule: result.Rule, DB: d.index, Stream: s.key, Group: group, Count: loss.Entries,
		})
		if i := slices.IndexFunc(result.Lost, func(l Loss) bool { return l.Group == loss.Group }); i >= 0 {
			result.Lost[i].Entries += loss.Entries
		} else {
			result.Lost = append(result.Lost, loss)
		}
	}
}

func (p *pass) noteBacklogs(ctx context.Context, c counter, t *traits, now int64, ref Ref) error {
	for _, g := range c.groups {
		unread, ratio, err := c.backlog(ctx, g, now, t.skipsGaps)
		if err != nil {
			return err
		}
		p.report.addBacklog(Backlog{Ref: ref, Group: Name(g.name), Unread: unread, Pending: g.pending, Ratio: ratio})
		if p.backlogs[ref.Rule] == nil {
			p.backlogs[ref.Rule] = make(map[string]float64)
		}
		worst, label := p.backlogs[ref.Rule], p.Metrics.GroupLabel(ref.Rule, g.name, true)
		worst[label] = max(worst[label], ratio)
	}
	return nil
}

func (p *pass) failed(f Failure) {
	p.unreachable = p.unreachable || f.Cause == Unreachable
	p.counters.Errors.WithLabelValues(string(f.Cause)).Inc()
	p.report.addFailure(f)
}

func (p *pass) states() []metrics.RuleState {
	var states []metrics.RuleState
	for _, t := range append([]*Totals{&p.report.Uncovered}, p.report.Rules...) {
		state := metrics.RuleState{
			Rule: t.Rule, Streams: t.Streams, Entries: t.Entries, Excess: t.Excess, OldestAge: t.OldestAge, Unopened: t.Unopened,
			OverLimit: make(map[string]int64), Backlog: p.backlogs[t.Rule],
		}
		if t.Rule != "" {
			for _, obstacle := range []Obstacle{Unacked, NoGroups, IDsNotTime, AheadOfClock, Observing, Errored} {
				state.OverLimit[string(obstacle)] = t.OverLimit[obstacle]
			}
		}
		states = append(states, state)
	}
	return states
}
