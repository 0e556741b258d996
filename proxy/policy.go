package proxy

import (
	"sync/atomic"
	"time"

	"weir/internal/metrics"
	"weir/proxy/internal/lane"
	"weir/proxy/internal/pairing"
	"weir/rules"
)

// A policy is a set of rules with the counters that belong to each.
type policy struct {
	*rules.Set
	stats map[*rules.Rule]*ruleStats // nil is the key for XADDs that no rule matches
}

type ruleStats struct {
	*metrics.XAdds
	rule        *rules.Rule
	nextWarning atomic.Int64 // uptime
}

func newPolicy(set *rules.Set, m *metrics.Metrics) *policy {
	p := &policy{set, map[*rules.Rule]*ruleStats{nil: {XAdds: m.XAdds(nil)}}}
	for _, rule := range set.Rules() {
		p.stats[rule] = &ruleStats{XAdds: m.XAdds(rule), rule: rule}
	}
	return p
}

// takeWarning returns true to one caller a minute.
func (s *ruleStats) takeWarning(now time.Duration) bool {
	next := s.nextWarning.Load()
	return int64(now) >= next && s.nextWarning.CompareAndSwap(next, int64(now+time.Minute))
}

type request = pairing.Request[lane.Counters]
