package metrics

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"weir/rules"
)

func TestSnapshot(t *testing.T) {
	m := New()
	m.ReloadSuccessful.Set(1)
	empty := m.Snapshot()

	enforced, observed := m.XAdds(&rules.Rule{Name: "orders"}), m.XAdds(&rules.Rule{Name: "orders", Mode: rules.Observe})
	for action, n := range map[rules.Action]int{rules.Added: 1, rules.Replaced: 2, rules.Loosened: 4, rules.Kept: 8, rules.Skipped: 16} {
		enforced.Add(action, n, 0)
		observed.Add(action, 100*n, 0)
	}
	unmatched := m.XAdds(nil)
	unmatched.Add(rules.Unmatched, 5, 0)
	unmatched.Failed("OOM")
	enforced.Failed("OOM")
	enforced.Failed("WRONGTYPE")
	m.Clients.Set(3)
	m.Untracked.Inc()
	m.ReloadSuccessful.Set(0)
	sweep := NewSweep(m)
	sweep.Trimmed.WithLabelValues("orders").Add(7)
	sweep.Trimmed.WithLabelValues("jobs").Add(9)
	sweep.Publish([]RuleState{
		{Rule: "orders", Backlog: map[string]float64{"audit": 0.1, "billing": 0.9, "mail": 0.9, "shipping": 0.9}},
		{Rule: "jobs", Backlog: map[string]float64{"workers": 0}},
	})

	want := Snapshot{
		Rules: map[string]RuleCounts{
			"":       {XAdds: 5},
			"orders": {XAdds: 3131, Rewritten: 7, Loosened: 4, Skipped: 16, Swept: 7},
			"jobs":   {Swept: 9},
		},
		Backlogs: map[string]Backlog{"orders": {"billing", 0.9, 0}},
		Clients:  3, Untracked: 1, OutOfMemory: 2, ReloadFailed: true,
	}
	if diff := cmp.Diff(want, m.Snapshot()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if diff := cmp.Diff(Snapshot{}, empty, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the snapshot taken before anything was counted (-want +got):\n%s", diff)
	}
}
