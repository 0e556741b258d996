package admin

import (
	"testing"
	"time"

	"weir/rules"
)

func TestRefusalsShow(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	s := listen(t, opts)
	for _, rule := range testRules.Rules() {
		if rule.Mode == rules.Observe {
			opts.Metrics.XAdds(rule).Add(rules.Refused, 5, 100)
		}
	}
	wantVerdicts(t, s, "ok ok ok", "")

	rule := testRules.Rules()[1]
	opts.Metrics.XAdds(rule).Add(rules.Refused, 3, 100)
	opts.Metrics.Activity.RecordRefused(rule.Name, 0, []byte("orders:1"), 3, time.Now().Add(-2*stillRefusing))
	wantVerdicts(t, s, "warning ok ok", "Rule "+rule.Name+" refused 3 XADDs in the last 10 minutes, with orders:1 at its hard_maxlen")
	opts.Metrics.Activity.RecordRefused(rule.Name, 0, []byte("orders:2"), 1, time.Now())
	wantVerdicts(t, s, "critical ok ok", "orders:2 and orders:1")
}
