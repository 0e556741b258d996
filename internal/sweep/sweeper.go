// Package sweep applies the retention that an XADD cannot carry, and forecasts it.
//
// A walk lists the streams and reads their state, keeping no payload. A pass then
// cuts each stream down in short steps, which trim.lua checks and makes atomically,
// so it is safe beside any producer, consumer or other sweeper. [Preview] takes the
// same walk and only counts.
package sweep

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/metrics"
	"weir/internal/upstream"
	"weir/rules"
)

var errRulesChanged = errors.New("the rules have changed")

// Options configure a [Sweeper].
type Options struct {
	Upstream          *upstream.Upstream
	Metrics           *metrics.Metrics // for one Sweeper only
	Log               *slog.Logger
	CommandsPerSecond int // 0 means DefaultCommandsPerSecond
}

// A Sweeper runs one sweep at a time. Last and Suspended may be called beside it.
type Sweeper struct {
	Options
	counters *metrics.Sweep
	ledger   ledger
	lossLog  *rate.Limiter

	last      atomic.Pointer[Report]
	suspended atomic.Pointer[map[string]string]
}

// New returns a Sweeper, and registers its metrics.
func New(o Options) *Sweeper {
	s := &Sweeper{
		Options:  o,
		counters: metrics.NewSweep(o.Metrics),
		ledger:   ledger{streams: make(map[streamKey]*accounts)},
		lossLog:  rate.NewLimiter(1, maxRanked),
	}
	s.suspended.Store(new(map[string]string))
	for _, cause := range []Cause{Deleted, Retyped, Moved, Denied, Suspended, Refused, Unreachable} {
		s.counters.Errors.WithLabelValues(string(cause))
	}
	return s
}

// Run sweeps until ctx ends, with a pause of interval between sweeps. When current
// returns other rules, the sweep in hand stops before its next command and starts afresh.
func (s *Sweeper) Run(ctx context.Context, interval time.Duration, current func() *rules.Set) {
	select {
	case <-s.Upstream.Probed():
	case <-ctx.Done():
	}
	idle := newIdleWatch()
	for ctx.Err() == nil {
		p := s.newPass(current(), Scope{}, nil)
		p.pacer.check, p.idle = unchanged(p.set, current), idle
		if p.run(ctx) != nil {
			continue
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

// unchanged returns a check that fails once the rules differ from set.
func unchanged(set *rules.Set, current func() *rules.Set) func() error {
	return func() error {
		if now := current(); now != set {
			if now.Hash() != set.Hash() {
				return errRulesChanged
			}
			set = now
		}
		return nil
	}
}

// Once runs one sweep, on an Upstream that has been probed. each, unless nil, is given
// every stream as it is finished. With one look at each stream, expire_idle goes by the
// last ID alone. If ctx ends, the report covers what was done until then.
func (s *Sweeper) Once(ctx context.Context, set *rules.Set, scope Scope, each func(Stream)) (*Report, error) {
	p := s.newPass(set, scope, each)
	return p.report, p.run(ctx)
}

// Last returns the report of the latest sweep that finished, or nil before the first.
func (s *Sweeper) Last() *Report { return s.last.Load() }

// Suspended returns, by rule name, what the sweeper lacks for the rule and the fix.
// The caller must not change it.
func (s *Sweeper) Suspended() map[string]string { return *s.suspended.Load() }
