package sweep

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/threads"
	"weir/internal/traffic"
	"weir/rules"
)

const (
	// tick is how often the dispatcher takes in the proxy's traffic, and looks for visits that are due.
	tick = 100 * time.Millisecond

	// maxPrompts is how many prompt visits may be under way at once. One long cut must not hold
	// up the others, and a busy Redis answers each connection only once in a round of its event loop.
	maxPrompts = 24

	// The streams that archive have slots of their own, so that a slow store holds up no other. Each may hold two segments in memory.
	maxArchiving = 8
)

// A dispatcher makes the visits that cannot wait for the sweep.
type dispatcher struct {
	*Sweeper
	current  func() *rules.Set
	pacer    *keyspace.Pacer
	schedule *schedule
	reloaded chan struct{} // has a value once the rules have changed

	set  *rules.Set
	hash string
}

func newDispatcher(w *Sweeper, current func() *rules.Set, pacer *keyspace.Pacer) *dispatcher {
	set := current()
	return &dispatcher{
		Sweeper: w, current: current, pacer: pacer, schedule: newSchedule(), reloaded: make(chan struct{}, 1),
		set: set, hash: set.Hash(),
	}
}

// A queue is the streams that wait for one of some slots, the most urgent first.
type queue struct {
	due   []traffic.Key
	slots chan struct{}
}

// slot returns nil while no stream waits.
func (q *queue) slot() chan<- struct{} {
	if len(q.due) == 0 {
		return nil
	}
	return q.slots
}

// run returns once ctx has ended, and its visits with it.
func (p *dispatcher) run(ctx context.Context) {
	var visits sync.WaitGroup
	defer visits.Wait()
	plain, archiving := queue{slots: make(chan struct{}, maxPrompts)}, queue{slots: make(chan struct{}, maxArchiving)}
	start := func(q *queue) {
		key := q.due[0]
		q.due = q.due[1:]
		visits.Go(func() {
			p.visit(ctx, key)
			<-q.slots
		})
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case plain.slot() <- struct{}{}:
			start(&plain)
		case archiving.slot() <- struct{}{}:
			start(&archiving)
		case <-ticker.C: // what is left of the list competes again with what has fallen due since
			p.takeUpRules()
			p.publish(p.ledger.settle(false))
			p.lossLog.flush(time.Now(), false)
			p.schedule.note(p.Traffic.Take(), p.set, time.Now())
			p.schedule.press(p.budgets.Pressure(p.schedule.growth(time.Now())), p.set)
			plain.due, archiving.due = p.schedule.divide(p.schedule.due(time.Now()))
		case <-ctx.Done():
			return
		}
	}
}

// takeUpRules follows a reload. If the rules differ, the next sweep does not wait for its interval.
func (p *dispatcher) takeUpRules() {
	set, hash := p.current(), p.hash
	if set == p.set {
		return
	}
	p.set, p.hash = set, set.Hash()
	p.schedule.reload(set)
	if p.hash != hash {
		select {
		case p.reloaded <- struct{}{}:
		default:
		}
	}
}

// visit makes a prompt visit. It leaves two things to the sweep: reporting a failure, and the expiries.
// But it applies expire_idle to a stream that the sweep has seen stand still, and has handed over to be archived.
func (p *dispatcher) visit(ctx context.Context, key traffic.Key) {
	r, node, ok := p.schedule.tryBegin(key, time.Now())
	if !ok {
		return
	}
	defer threads.Borrow()()
	if !slices.Contains(p.Upstream.Primaries(), node) {
		p.schedule.end(key, r, &nextVisit{gone: true})
		return
	}
	s := &keyspace.Stream{DB: &keyspace.Database{Node: node, Index: key.DB, Pacer: p.pacer}, Key: key.Name}
	s.Rule = p.current().Match([]byte(key.Name), key.DB)
	v := &visit{Sweeper: p.Sweeper, stream: s, current: p.current, inUse: func(s *keyspace.Stream) bool { return s.Last.IsZero() || writeMarkOf(s) != r.idleAt }}
	var next *nextVisit
	if err := s.Inspect(ctx); err != nil {
		p.noteAbsence(key, s.Rule, err)
		p.budgets.Forget(s)
		next = afterFailure(s, err)
	} else {
		next, err = v.runFor(ctx, r)
		if err == nil && next != nil && !next.gone && s.Limited() {
			next.room.Seconds = min(next.room.Seconds, p.assess(ctx, v, r).Seconds())
		}
	}
	p.schedule.end(key, r, next)
}

// assess keeps the warnings about a stream's groups current, and returns how soon that needs another visit.
// While a group is near loss, that is every two seconds. It takes some commands for each group, so
// a stream with many has it less often.
func (p *dispatcher) assess(ctx context.Context, v *visit, r *record) time.Duration {
	const perGroup, whileNear, never = 10 * time.Millisecond, 2 * time.Second, math.MaxInt64
	pause := perGroup * time.Duration(len(v.stream.Groups))
	if v.looked != nil && v.looked == r.assessedLook && v.stream.Rule == r.assessedBy && r.assessedBy.MaxAge+r.assessedBy.HardMaxAge == 0 { // nothing has changed
		return r.reassess
	}
	if wait := pause - time.Since(r.assessed); wait > 0 {
		return wait
	}
	backlogs, err := v.assessGroups(ctx)
	if err != nil {
		return never // the sweep reports that
	}
	r.assessed, r.assessedLook, r.assessedBy, r.reassess = time.Now(), v.looked, v.stream.Rule, never
	p.fresh.note(keyOf(v.stream), backlogs, true)
	if slices.ContainsFunc(backlogs, func(b Backlog) bool { return b.Worst() >= retention.NearLoss }) {
		r.reassess = max(whileNear, pause)
	}
	return r.reassess
}
