package proxy

import (
	"sync/atomic"
	"time"

	"weir/internal/metrics"
	"weir/proxy/internal/pairing"
	"weir/rules"
)

// A policy is a set of rules with the counters that belong to each.
type policy struct {
	*rules.Set
	accounts map[*rules.Rule]*account // nil is the key for XADDs that no rule matches
}

type account struct {
	*metrics.XAdds
	rule        *rules.Rule
	nextWarning atomic.Int64 // uptime
}

func newPolicy(set *rules.Set, m *metrics.Metrics) *policy {
	p := &policy{set, map[*rules.Rule]*account{nil: {XAdds: m.XAdds(nil)}}}
	for _, rule := range set.Rules() {
		p.accounts[rule] = &account{XAdds: m.XAdds(rule), rule: rule}
	}
	return p
}

// mayWarn is true once a minute.
func (a *account) mayWarn(now time.Duration) bool {
	next := a.nextWarning.Load()
	return int64(now) >= next && a.nextWarning.CompareAndSwap(next, int64(now+time.Minute))
}

// counters says where a request is counted.
type counters struct {
	Command *metrics.Command // nil until Redis has accepted a command of this name
	XAdds   *metrics.XAdds   // of an XADD's rule
}

type request = pairing.Request[counters]
