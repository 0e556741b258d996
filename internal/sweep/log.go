package sweep

import (
	"context"
	"log/slog"
	"slices"
)

// logNews logs what a sweep found that the one before, which may be nil, did not.
// What lasts is in the metrics and on the status page.
func (p *pass) logNews(before *Report) {
	r := p.report
	if before == nil {
		before = new(Report)
	}
	for _, s := range r.OverLimit {
		known := slices.ContainsFunc(before.OverLimit, func(old Stream) bool {
			return old.is(s.Ref) && old.Obstacle == s.Obstacle && old.Blocker == s.Blocker
		})
		if known || s.Obstacle == Errored {
			continue
		}
		level := slog.LevelWarn
		if s.Obstacle == Observing {
			level = slog.LevelInfo
		}
		p.Log.Log(context.Background(), level, "a stream does not meet its rule",
			s.attrs("reason", string(s.Obstacle), "why", s.Obstacle.Explain(s.Blocker), "excess", s.Excess)...)
	}
	for _, f := range r.Failures[:min(len(r.Failures), maxRanked)] {
		known := slices.ContainsFunc(before.Failures, func(old Failure) bool {
			return old.is(f.Ref) && old.Server == f.Server && old.Cause == f.Cause
		})
		if known || f.Cause == Suspended { // the daemon logs that once for the rule
			continue
		}
		level := slog.LevelWarn
		if f.Cause.Routine() {
			level = slog.LevelInfo
		}
		p.Log.Log(context.Background(), level, "the sweep passed something over",
			f.attrs("server", f.Server, "reason", string(f.Cause), "error", f.Error)...)
	}

	var streams, trimmed int64
	for _, t := range r.Rules {
		streams, trimmed = streams+t.Streams, trimmed+t.Trimmed
	}
	p.Log.Debug("sweep finished", "streams", streams, "trimmed", trimmed, "failed", r.Failed, "took", r.Finished.Sub(r.Started))
}

// logLoss logs one event for each group of a stream, however many steps the loss took.
func (p *pass) logLoss(s Stream) {
	for _, l := range s.Lost {
		if p.lossLog.Allow() {
			p.Log.Warn("entries were trimmed before a group read them",
				s.clipped().attrs("group", string(l.Group.clipped()), "count", l.Entries)...)
		}
	}
}

func (r Ref) is(other Ref) bool { return r.DB == other.DB && r.Key == other.Key }

func (r Ref) attrs(more ...any) []any {
	return append([]any{"rule", r.Rule, "db", r.DB, "stream", string(r.Key)}, more...)
}
