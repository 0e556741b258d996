package proxy

import (
	"fmt"
	"sync/atomic"
	"time"

	"weir/internal/metrics"
	"weir/proxy/internal/pairing"
	"weir/rules"
)

// A policy is a set of rules with the counters that belong to each.
type policy struct {
	*rules.Set
	stats map[*rules.Rule]*ruleStats // nil is the key for XADDs that no rule matches

	refuses bool // some rule has on_full = "refuse"
}

type ruleStats struct {
	*metrics.XAdds
	rule    *rules.Rule
	refusal *pairing.Detail // nil unless the rule refuses

	clauseWarning, refusalWarning warning
}

func newPolicy(set *rules.Set, m *metrics.Metrics) *policy {
	p := &policy{Set: set, stats: map[*rules.Rule]*ruleStats{nil: {XAdds: m.XAdds(nil)}}}
	p.stats[nil].Expect()
	for _, rule := range set.Rules() {
		p.stats[rule] = &ruleStats{XAdds: m.XAdds(rule), rule: rule}
		if !metrics.ManyRules(set) {
			p.stats[rule].Expect()
		}
		if rule.Refuses() {
			p.refuses, p.stats[rule].refusal = true, pairing.NewRefusal(fmt.Sprintf(errFull, rule.Name))
		}
	}
	return p
}

// needsDB reports whether what becomes of an XADD to key depends on which of dbs it runs in.
func (p *policy) needsDB(key []byte, dbs []int) bool {
	return p.DependsOnDB(key, dbs) || p.refuses && p.Match(key, dbs[0]).Refuses()
}

// A warning is due once a minute.
type warning struct{ next atomic.Int64 } // uptime

// take returns true to one caller each time that it is due.
func (w *warning) take(now time.Duration) bool {
	next := w.next.Load()
	return int64(now) >= next && w.next.CompareAndSwap(next, int64(now+time.Minute))
}
