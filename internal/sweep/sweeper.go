// Package sweep applies the retention that an XADD cannot carry: it decides when to visit a stream, and makes the visit.
//
// A sweep finds every stream and visits each once, and the metrics and the [Report] sum it up.
// Between sweeps and beside them, a stream that is being written gets prompt visits. The dispatcher
// starts those when the schedule has them due, with half of the commands a second during a sweep
// and all of them between sweeps.
//
// A visit inspects the stream, makes its expiries, and has [keyspace.Trimmer] make the cuts that
// [retention.Enforce] decides on. Then it gives the ledger a look at the stream, from which package
// loss counts what the groups have lost, and tells the schedule when the next visit is due.
package sweep

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/archive"
	"weir/internal/budget"
	"weir/internal/journal"
	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/threads"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

// Options configure a [Sweeper].
type Options struct {
	Upstream          *upstream.Upstream
	Metrics           *metrics.Metrics // for one Sweeper only
	Log               *slog.Logger
	Journal           string           // the path of its file; empty for none
	Archive           *archive.Archive // may be nil if no rule archives
	CommandsPerSecond int              // 0 means [keyspace.DefaultCommandsPerSecond]
}

// A Sweeper serves one call of Run or Once at a time. Its other methods may be called beside that.
type Sweeper struct {
	Options
	Traffic traffic.Table // for the proxy to write

	counters  *metrics.Sweep
	budgets   *budget.Table // set before there is a report
	ledger    ledger
	fresh     freshBacklogs
	abilities abilityCache
	lossLog   *lossLog
	journal   *journal.Journal // may be nil
	flushes   *flushWatch      // nil in Once, which lets nothing wait

	usedRules map[string]bool // by name, the rules in force for which a sweep has found a stream

	unarchivedLog rate.Sometimes

	last      atomic.Pointer[Report]
	suspended atomic.Pointer[map[string]string]
}

// New returns a Sweeper, and registers its metrics. If it has a journal, Close must follow.
func New(o Options) *Sweeper {
	w := &Sweeper{
		Options:  o,
		counters: metrics.NewSweep(o.Metrics),
		ledger:   ledger{accounts: make(map[traffic.Key]*account), unsettled: make(map[*account]struct{})},
		fresh:    freshBacklogs{streams: make(map[traffic.Key]assessment)},
		lossLog:  newLossLog(o.Log),

		unarchivedLog: rate.Sometimes{Interval: 10 * time.Second},
	}
	w.ledger.traffic = &w.Traffic
	if o.Journal != "" {
		w.journal = journal.Open(o.Journal, w.counters.JournalErrors, o.Log)
	}
	w.suspended.Store(new(map[string]string))
	for _, cause := range keyspace.Causes {
		w.counters.Errors.WithLabelValues(string(cause))
	}
	return w
}

// Run sweeps until ctx ends, with a pause of interval between sweeps, and makes prompt visits. When
// current returns other rules, they apply from the next command on, and the next sweep does not wait.
func (w *Sweeper) Run(ctx context.Context, interval time.Duration, current func() *rules.Set) {
	select {
	case <-w.Upstream.Probed():
	case <-ctx.Done():
	}
	pacer := keyspace.NewPacer(w.CommandsPerSecond)
	w.budgets, w.flushes = budget.NewTable(current, heldFor), newFlushWatch()
	p := newDispatcher(w, current, pacer.Half())
	defer w.finish()
	var jobs sync.WaitGroup
	defer jobs.Wait()
	jobs.Go(func() { p.run(ctx) })
	if w.Archive != nil {
		jobs.Go(func() { w.Archive.Watch(ctx, w.Log) })
		jobs.Go(func() { w.Archive.PruneRegularly(ctx, w.Log) })
	}

	walk, idle, still := &keyspace.Walk{Pacer: pacer}, newIdleWatch(), newStillWatch()
	for ctx.Err() == nil {
		giveBack := threads.Borrow()
		idle.beginSweep()
		still.beginSweep()
		_, _ = (&sweep{Sweeper: w, current: current, walk: walk, idle: idle, still: still, schedule: p.schedule, interval: interval}).run(ctx) // it fails only with ctx
		giveBack()
		reclaim := pacer.Lend(p.pacer)
		select {
		case <-time.After(interval):
		case <-p.reloaded:
		case <-ctx.Done():
		}
		reclaim()
	}
}

// Once runs one sweep, on an Upstream that has been probed. each, unless nil, is given
// every stream as it is finished. With one look at each stream, expire_idle goes by the
// last ID alone. Under expire_groups it first watches, for up to [retention.MostGrace].
// If ctx ends, the report covers what was done until then.
func (w *Sweeper) Once(ctx context.Context, set *rules.Set, scope keyspace.Scope, each func(Stream)) (*Report, error) {
	defer w.finish()
	walk := &keyspace.Walk{Scope: scope, Pacer: keyspace.NewPacer(w.CommandsPerSecond)}
	current := func() *rules.Set { return set }
	w.budgets, w.flushes = budget.NewTable(current, 0), nil
	began, still := time.Now(), w.watchBriefly(ctx, set, scope, walk.Pacer)
	report, err := (&sweep{Sweeper: w, current: current, walk: walk, each: each, still: still}).run(ctx)
	report.Started = began
	return report, err
}

// finish settles the looks that still wait for replies, and logs every loss that has been held back.
func (w *Sweeper) finish() {
	w.publish(w.ledger.settle(true))
	w.lossLog.flush(time.Now(), true)
}

// ReopenJournal has the journal go on in whatever file its path names now.
func (w *Sweeper) ReopenJournal() { w.journal.Reopen() }

// JournalError returns why the journal's lines are being dropped, if they are.
func (w *Sweeper) JournalError() error { return w.journal.Err() }

// Close ends the journal, and returns [Sweeper.JournalError].
func (w *Sweeper) Close() error { return w.journal.Close() }

// Last returns the report of the latest sweep that finished, or nil before the first.
func (w *Sweeper) Last() *Report { return w.last.Load() }

// Budgets returns what the streams take of each total_bytes, or nil until a sweep of Run has found them all.
func (w *Sweeper) Budgets() *budget.Table {
	if w.Last() == nil {
		return nil
	}
	return w.budgets
}

// Suspended returns, by rule name, what the sweeper lacks for the rule and the fix.
// The caller must not change it.
func (w *Sweeper) Suspended() map[string]string { return *w.suspended.Load() }

func keyOf(s *keyspace.Stream) traffic.Key { return traffic.Key{DB: s.DB.Index, Name: s.Key} }

// inForce returns the limits that are enforced by a rule, which may be nil.
func inForce(rule *rules.Rule) *rules.Rule {
	if rule.Enforced() {
		return rule
	}
	return new(rules.Rule)
}

// isLimiting reports whether there is a rule that is not exempt. It may only observe.
func isLimiting(rule *rules.Rule) bool { return rule != nil && !rule.Exempt }
