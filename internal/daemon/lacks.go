package daemon

import (
	"strings"
	"time"

	"weir/internal/upstream"
	"weir/rules"
)

// Lacks returns, by name, the rules that weir cannot apply in full on some primary, with the cause and the fix.
func Lacks(u *upstream.Upstream, list []*rules.Rule) map[string]string {
	lacks := map[string]string{}
	primaries, now := u.Primaries(), time.Now()
	for _, r := range list {
		if len(primaries) == 0 {
			if r.Lacks(rules.Server{}) != rules.NoReason {
				lacks[r.Name] = "weir has yet to find a primary to ask; check the upstream block"
			}
		}
		for _, node := range primaries {
			if reason := r.Lacks(node.Server(now)); reason != rules.NoReason {
				lacks[r.Name] = explainLack(reason, node.Status())
				break
			}
		}
	}
	return lacks
}

func explainLack(reason rules.Reason, status upstream.Status) string {
	switch {
	case status.Address == "":
		return "no Sentinel has named a primary to ask; check the sentinel block"
	case !status.Up:
		return status.Address + " does not answer; the rule resumes when it does"
	case reason == rules.NoReferences || reason == rules.CrashingAcked || len(status.Denied) == 0:
		return status.Address + ": " + reason.String()
	}
	var refusals []string
	for _, denial := range status.Denied {
		refusals = append(refusals, denial.What+"; "+denial.Fix)
	}
	return status.Address + " refused " + strings.Join(refusals, ". It also refused ")
}
