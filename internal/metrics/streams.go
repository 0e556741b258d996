package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"weir/rules"
)

// XAdds counts the XADDs of one rule without a label lookup for each.
type XAdds struct {
	metrics    *Metrics
	rule, mode string
	actions    [rules.Refused + 1]atomic.Pointer[actionCounters]
}

type actionCounters struct{ xadds, bytes prometheus.Counter }

// XAdds returns the counters for a rule or, given nil, for keys that have none. They have no series until they are used.
func (m *Metrics) XAdds(rule *rules.Rule) *XAdds {
	x := &XAdds{metrics: m}
	if rule != nil {
		x.rule, x.mode = rule.Name, rule.Mode.String()
	}
	return x
}

// Expect starts the count of bytes at 0, so that the first XADD shows as a rise.
func (x *XAdds) Expect() { x.metrics.xaddBytes.WithLabelValues(x.rule) }

// Add counts n XADDs that met the same fate, and their size in all.
func (x *XAdds) Add(action rules.Action, n, bytes int) {
	c := x.actions[action].Load()
	if c == nil {
		c = &actionCounters{x.metrics.xadds.WithLabelValues(x.rule, x.mode, action.String()), x.metrics.xaddBytes.WithLabelValues(x.rule)}
		x.actions[action].Store(c)
	}
	c.xadds.Add(float64(n))
	c.bytes.Add(float64(bytes))
}

// Failed counts an error reply by its first word.
func (x *XAdds) Failed(code string) {
	x.metrics.xaddErrors.WithLabelValues(x.rule, x.metrics.errorCodes.label(x.rule, code, maxErrorCodes)).Inc()
}

// AutoClaimed counts one successful XAUTOCLAIM.
func (m *Metrics) AutoClaimed(rule, group string, claimed, deleted int, scanCompleted bool) {
	group = m.GroupLabel(rule, group, LiveGroup)
	m.claimCalls.WithLabelValues(rule, group).Inc()
	m.claimed.WithLabelValues(rule, group).Add(float64(claimed))
	m.deleted.WithLabelValues(rule, group).Add(float64(deleted))
	scans := m.scanned.WithLabelValues(rule, group) // starts the series at 0
	if scanCompleted {
		scans.Inc()
	}
}

// AutoClaimFailed counts an error reply to XAUTOCLAIM.
func (m *Metrics) AutoClaimFailed(rule, group string) {
	group = m.GroupLabel(rule, group, UnknownGroup)
	m.claimCalls.WithLabelValues(rule, group).Inc()
	m.claimErrors.WithLabelValues(rule, group).Inc()
}

// NilEntries counts n entries without a body in one reply to command.
func (m *Metrics) NilEntries(rule, group, command string, n int) {
	m.nilEntries.WithLabelValues(rule, m.GroupLabel(rule, group, LiveGroup), command).Add(float64(n))
}
