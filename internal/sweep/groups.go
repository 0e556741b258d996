package sweep

import (
	"context"
	"slices"

	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/retention"
)

// ratios are the worst of each group, by rule name and group label.
type ratios map[string]map[string]float64

func (r ratios) add(rule, label string, ratio float64) {
	if r[rule] == nil {
		r[rule] = make(map[string]float64)
	}
	r[rule][label] = max(r[rule][label], ratio)
}

// assessGroups says how near a stream's groups are to losing what they have yet to read, and to acknowledge.
func (w *sweep) assessGroups(ctx context.Context, v *visit, c *keyspace.Counter) error {
	s, ref := v.stream, v.stream.Ref()
	backlogs, err := c.Backlogs(ctx, v.able.SkipsGaps)
	if err != nil {
		return err
	}
	unacknowledged, err := c.PendingBacklogs(ctx, v.looked)
	if err != nil {
		return err
	}
	for i, g := range s.Groups {
		b := Backlog{Ref: ref, Group: keyspace.Name(g.Name), Unread: backlogs[i].Entries, Pending: g.Pending}
		b.Ratio, b.PendingRatio = retention.Risk(s.Rule, &s.Stream, backlogs[i], v.now), retention.Risk(s.Rule, &s.Stream, unacknowledged[i], v.now)
		w.report.addBacklog(b)
		label := w.Metrics.GroupLabel(ref.Rule, g.Name, metrics.QuietGroup)
		w.backlogs.add(ref.Rule, label, b.Ratio)
		w.pending.add(ref.Rule, label, b.PendingRatio)
	}
	return nil
}

// findVanished asks for each stream that the sweep has not come to, and whose groups had work left.
func (w *sweep) findVanished(ctx context.Context, complete bool) {
	for _, m := range w.ledger.missed() {
		if w.schedule != nil {
			w.schedule.hold(m.key)
		}
		err := w.askFor(ctx, m, complete)
		if w.schedule != nil {
			w.schedule.end(m.key, nil, nil)
		}
		if err != nil && keyspace.CauseOf(err) == keyspace.Unreachable {
			return
		}
	}
}

func (w *sweep) askFor(ctx context.Context, m missed, complete bool) (err error) {
	rule := w.current().Match([]byte(m.key.Name), m.key.DB)
	if node := w.ledger.nodeOf(m.key); slices.Contains(w.Upstream.Primaries(), node) {
		s := &keyspace.Stream{DB: &keyspace.Database{Node: node, Index: m.key.DB, Pacer: w.walk.Pacer}, Key: m.key.Name}
		if err = s.Inspect(ctx); err == nil {
			w.ledger.open(s)
			return nil
		}
		w.noteAbsence(m.key, rule, err)
	}
	if m.last && complete { // no node of the cluster has had it for some sweeps
		w.publish(w.ledger.vanish(m.key, rule))
	}
	return err
}
