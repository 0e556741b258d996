package sweep

import (
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/rules"
)

// ratios are the worst of each group, by rule name and group label.
type ratios map[string]map[string]float64

func (r ratios) add(rule, label string, ratio float64) {
	if r[rule] == nil {
		r[rule] = make(map[string]float64)
	}
	r[rule][label] = max(r[rule][label], ratio)
}

func (w *sweep) addBacklogs(backlogs []Backlog) {
	for _, b := range backlogs {
		w.report.addBacklog(b)
		label := w.Metrics.GroupLabel(b.Rule, string(b.Group), metrics.QuietGroup)
		w.backlogs.add(b.Rule, label, b.Ratio)
		w.pending.add(b.Rule, label, b.PendingRatio)
	}
}

// expectCounts starts the rules' counters at 0. Among many rules it starts only those of the archive, whose first rise is an alert.
func (w *Sweeper) expectCounts(set *rules.Set) {
	for _, rule := range set.Rules() {
		if !metrics.ManyRules(set) && !rule.Exempt {
			w.counters.Trimmed.WithLabelValues(rule.Name)
			w.counters.ExpectExpiries(rule.Name)
		}
		if rule.Archive {
			w.counters.ExpectArchiving(rule.Name)
		}
	}
}

// publishStates replaces the gauges by rule. Among many rules it leaves out those that have never had a stream,
// and the reasons for which no stream is over its limit.
func (w *sweep) publishStates(set *rules.Set) {
	states, used := []metrics.RuleState{w.stateOf(&w.report.Uncovered, false)}, make(map[string]bool)
	for _, rule := range set.Rules() {
		t := w.totalsOf(rule.Name)
		if w.usedRules[rule.Name] || t.Streams+t.Expired > 0 {
			used[rule.Name] = true
		}
		if used[rule.Name] || !metrics.ManyRules(set) {
			states = append(states, w.stateOf(t, !metrics.ManyRules(set)))
		}
	}
	w.usedRules = used
	w.counters.Publish(states)
}

func (w *sweep) stateOf(t *Totals, zeros bool) metrics.RuleState {
	state := metrics.RuleState{
		Rule: t.Rule, Streams: t.Streams, Entries: t.Entries, Excess: t.Excess, OldestAge: t.OldestAge, Unopened: t.Unopened,
		Bytes: t.Bytes, Pending: t.Pending, Consumers: t.Consumers, Unsized: t.Unsized,
		OverLimit: make(map[string]int64), Backlog: w.backlogs[t.Rule], PendingRatio: w.pending[t.Rule],
	}
	for _, obstacle := range retention.Obstacles {
		if n := t.OverLimit[obstacle]; n > 0 || zeros {
			state.OverLimit[string(obstacle)] = n
		}
	}
	return state
}
