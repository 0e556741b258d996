package sweep

import (
	"cmp"
	"time"

	"weir/internal/journal"
	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/metrics"
	"weir/internal/traffic"
	"weir/rules"
)

// An attribution is who has removed some entries, and for which of the rule's settings.
type attribution struct {
	by       journal.Remover
	limit    string
	archived bool
}

func (r attribution) String() string {
	if r == byExpireGroups {
		return "the sweeper destroyed the group, for expire_groups"
	}
	if r.archived {
		return "the sweeper archived and removed them, for " + cmp.Or(r.limit, "the rule") + "; weir archive restore gets them back"
	}
	switch r.by {
	case journal.Sweeper:
		return "the sweeper removed them, for " + cmp.Or(r.limit, "the rule")
	case journal.XAdd:
		return "XADD removed them, for " + r.limit
	case journal.Other:
		return "something other than this weir removed them"
	}
	return ""
}

// byClause attributes a removal to the clause that the rule puts on XADD.
func byClause(rule *rules.Rule) attribution {
	limit := "minid"
	switch {
	case rule.HardMaxLen > 0:
		limit = "hard_maxlen"
	case rule.MaxLen > 0:
		limit = "maxlen"
	case rule.MaxAge > 0:
		limit = "max_age"
	}
	return attribution{by: journal.XAdd, limit: limit}
}

// publish counts, logs and journals what looks have shown.
func (w *Sweeper) publish(settled []settlement) {
	for _, s := range settled {
		ref, removed := keyspace.NewRef(s.key.DB, s.key.Name, s.rule), attribution{by: journal.Other}
		if s.ByClause {
			removed = byClause(s.rule)
		}
		if s.Removed.Count > 0 {
			w.journalRemoval(journal.Trim, ref, removed, s.Removed)
		} else if s.swept {
			removed = attribution{by: journal.Sweeper, archived: s.archived}
		}
		if s.Dropped > 0 && inForce(s.rule).Archive {
			w.countUnarchived(ref, byClause(s.rule), loss.Entries{Count: s.Dropped, From: s.Removed.From, Below: s.Removed.Below})
		}
		if isLimiting(s.rule) {
			w.counters.Bypassed.WithLabelValues(ref.Rule).Add(float64(s.Bypassed))
		}
		var vanished bool
		for _, f := range s.Findings {
			vanished = vanished || f.Kind == loss.Vanished
			if f.Earlier || f.Kind == loss.Vanished {
				w.publishLoss(ref, f, attribution{})
			} else {
				w.publishLoss(ref, f, removed)
			}
		}
		if vanished {
			w.counters.Vanished.WithLabelValues(ref.Rule).Inc()
		}
		for _, group := range s.Recovered {
			w.Metrics.Activity.RecordRecovery(ref.DB, s.key.Name, group)
		}
		for _, group := range s.Watched {
			w.counters.Watch(ref.Rule, group)
		}
	}
}

// publishLoss gives one finding to the journal, the log, the status page and the counters.
func (w *Sweeper) publishLoss(ref keyspace.Ref, f loss.Finding, removed attribution) {
	line := newLine(journal.Event(f.Kind.String()), ref, removed, f.Entries)
	line.Group, line.GroupBytes, line.Why, line.Earlier = keyspace.Name(f.Group), keyspace.Name(f.Group).Binary(), string(f.Why), f.Earlier
	w.journal.Add(line)
	w.lossLog.add(ref, f, removed)

	w.Metrics.Activity.RecordLoss(metrics.Loss{
		Time: line.Time, Kind: metrics.KindOf(f.Kind), Rule: ref.Rule, DB: ref.DB, Stream: string(ref.Key), Group: f.Group,
		Entries: f.Entries, Why: cmp.Or(string(f.Why), removed.String()), Earlier: f.Earlier, Live: f.Live,
	})
	if f.Why == loss.StreamGone { // the counters have its entries among those that may have been lost
		f.Kind = loss.Unaccounted
	}
	if f.Kind <= loss.Unaccounted {
		w.counters.Lost(ref.Rule, f)
	}
	if f.Kind == loss.Unbounded {
		w.counters.Unbounded.WithLabelValues(ref.Rule).Inc()
	}
}

// countUnarchived counts entries that a ceiling has dropped with no copy.
func (w *Sweeper) countUnarchived(ref keyspace.Ref, by attribution, e loss.Entries) {
	w.counters.Unarchived.WithLabelValues(ref.Rule).Add(float64(e.Count))
	w.journalRemoval(journal.Unarchived, ref, by, e)
	w.unarchivedLog.Do(func() {
		w.Log.Error("a ceiling has dropped entries that the archive does not have", attrs(ref.Clipped(), "limit", by.limit, "count", e.Count)...)
	})
}

func (w *Sweeper) journalRemoval(event journal.Event, ref keyspace.Ref, removed attribution, e loss.Entries) {
	w.journal.Add(newLine(event, ref, removed, e))
}

func newLine(event journal.Event, ref keyspace.Ref, removed attribution, e loss.Entries) journal.Line {
	line := journal.Line{Time: time.Now().UTC(), Event: event, Ref: &ref, By: removed.by, Limit: removed.limit, Archived: removed.archived, Count: e.Count}
	if !e.Below.IsZero() {
		line.From, line.Below = e.From.String(), e.Below.String()
	}
	return line
}

// noteAbsence settles the account of a stream if err, from inspecting it, says that it is gone.
// The caller has the stream from the schedule.
func (w *Sweeper) noteAbsence(key traffic.Key, rule *rules.Rule, err error) {
	if cause := keyspace.CauseOf(err); cause == keyspace.Deleted || cause == keyspace.Retyped {
		w.publish(w.ledger.vanish(key, rule))
		w.fresh.note(key, nil, true)
	}
}
