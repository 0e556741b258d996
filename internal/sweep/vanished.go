package sweep

import (
	"context"
	"slices"

	"weir/internal/keyspace"
)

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

// askFor inspects a missed stream on the node that last had it, and publishes what its groups have lost if it is gone.
func (w *sweep) askFor(ctx context.Context, m missedStream, complete bool) (err error) {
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
