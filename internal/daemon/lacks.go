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
	if len(primaries) == 0 {
		for _, r := range list {
			if r.Lacks(rules.Server{}) != rules.NoReason {
				lacks[r.Name] = "weir has yet to find a primary to ask; check the upstream block"
			}
		}
	}
	for _, node := range primaries {
		server, explained := node.Server(now), map[rules.Reason]string{}
		for _, r := range list {
			reason := r.Lacks(server)
			if reason == rules.NoReason || lacks[r.Name] != "" {
				continue
			}
			if explained[reason] == "" {
				explained[reason] = explainLack(reason, node.Status())
			}
			lacks[r.Name] = explained[reason]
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
