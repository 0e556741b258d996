package sweep

import (
	"testing"

	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/rules"
)

func TestWhatIsNotKnownHasAMetric(t *testing.T) {
	f := start(t, "--maxmemory-policy", "allkeys-lru")
	f.fill("unruled", 1, 1, 1)
	f.fill("s", 1, 1, 1)
	f.group("s", "g", 0, 0)
	f.login("allkeys +@all -client")
	rule := rules.Rule{Match: []string{"s"}, MaxLen: 10}
	f.sweep(rule)
	equal(t, "unwatched, unbounded", []float64{f.metric("weir_unwatched_streams"), f.metric("weir_unbounded_findings_total", "r")}, []float64{1, 0})

	f.do("DEL unruled")
	f.sweep(rule)
	for _, kind := range []loss.Kind{loss.Unbounded, loss.Unaccounted} {
		f.publishLoss(keyspace.Ref{Key: "s", Rule: "r"}, loss.Finding{Kind: kind, Group: "g"}, attribution{})
	}
	equal(t, "unwatched, unbounded", []float64{f.metric("weir_unwatched_streams"), f.metric("weir_unbounded_findings_total", "r")}, []float64{0, 1})
}
