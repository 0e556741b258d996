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

// assessGroups says how near the stream's groups are to losing what they have yet to read, and to acknowledge.
func (v *visit) assessGroups(ctx context.Context) ([]Backlog, error) {
	s, ref := v.stream, v.stream.Ref()
	if len(s.Groups) == 0 {
		return nil, nil
	}
	c := &keyspace.Counter{Stream: s, Pages: 1}
	unread, err := c.Backlogs(ctx, v.able.SkipsGaps)
	if err != nil {
		return nil, err
	}
	unacknowledged, err := c.PendingBacklogs(ctx, v.looked)
	if err != nil {
		return nil, err
	}
	state, err := c.WithoutRecords(ctx)
	if err != nil {
		return nil, err
	}
	backlogs := make([]Backlog, len(s.Groups))
	for i, g := range s.Groups {
		backlogs[i] = Backlog{
			Ref: ref, Group: keyspace.Name(g.Name), Unread: unread[i].Entries, Pending: g.Pending,
			Ratio: retention.Risk(s.Rule, state, unread[i], v.now), PendingRatio: retention.Risk(s.Rule, state, unacknowledged[i], v.now),
		}
	}
	return backlogs, nil
}

func (w *sweep) addBacklogs(backlogs []Backlog) {
	for _, b := range backlogs {
		w.report.addBacklog(b)
		label := w.Metrics.GroupLabel(b.Rule, string(b.Group), metrics.QuietGroup)
		w.backlogs.add(b.Rule, label, b.Ratio)
		w.pending.add(b.Rule, label, b.PendingRatio)
	}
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
