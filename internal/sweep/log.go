package sweep

import (
	"context"
	"log/slog"
	"slices"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/retention"
)

// logNews logs what a sweep found that the one before, which may be nil, did not.
// What lasts is in the metrics and on the status page.
func (w *Sweeper) logNews(r, before *Report) {
	if before == nil {
		before = new(Report)
	}
	for _, s := range r.OverLimit {
		known := slices.ContainsFunc(before.OverLimit, func(old Stream) bool {
			return sameStream(old.Ref, s.Ref) && old.Obstacle == s.Obstacle && old.Blocker == s.Blocker
		})
		if known || s.Obstacle == retention.Errored {
			continue
		}
		level := slog.LevelWarn
		if s.Obstacle == retention.Observing || s.Obstacle.IsQuiet() {
			level = slog.LevelInfo
		}
		w.Log.Log(context.Background(), level, "a stream does not meet its rule",
			attrs(s.Ref, "reason", string(s.Obstacle), "why", s.Obstacle.Explain(string(s.Blocker)), "excess", s.Excess)...)
	}
	for _, o := range r.OverBudget {
		known := slices.ContainsFunc(before.OverBudget, func(old budget.Overrun) bool {
			return old.Rule == o.Rule && old.Server == o.Server && old.Cause == o.Cause
		})
		if !known {
			w.Log.Warn("a rule's streams do not fit in its total_bytes", "rule", o.Rule, "reason", string(o.Cause), "why", o.String())
		}
	}
	for _, f := range r.Failures[:min(len(r.Failures), maxRanked)] {
		known := slices.ContainsFunc(before.Failures, func(old keyspace.Failure) bool {
			return sameStream(old.Ref, f.Ref) && old.Server == f.Server && old.Cause == f.Cause
		})
		if known || f.Cause == keyspace.Suspended { // the daemon logs that once for the rule
			continue
		}
		level := slog.LevelWarn
		if f.Cause.Routine() {
			level = slog.LevelInfo
		}
		w.Log.Log(context.Background(), level, "the sweep passed something over",
			attrs(f.Ref, "server", f.Server, "reason", string(f.Cause), "error", f.Error)...)
	}

	var streams, trimmed int64
	for _, t := range r.Rules {
		if t.ExpiredGroups+t.ExpiredConsumers > 0 {
			w.Log.Info("groups or consumers have expired", "rule", t.Rule, "groups", t.ExpiredGroups, "consumers", t.ExpiredConsumers)
		}
		streams, trimmed = streams+t.Streams, trimmed+t.Trimmed
	}
	w.Log.Debug("sweep finished", "streams", streams, "trimmed", trimmed, "failed", r.Failed, "took", r.Finished.Sub(r.Started))
}

func sameStream(a, b keyspace.Ref) bool { return a.DB == b.DB && a.Key == b.Key }

func attrs(r keyspace.Ref, more ...any) []any {
	return append([]any{"rule", r.Rule, "db", r.DB, "stream", string(r.Key)}, more...)
}
