package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/internal/retention"
)

// nearLoss is the backlog ratio from which a group is a worry, as in the alert rules.
const nearLoss = 0.8

// obstacles are the reasons for which an enforced limit is not met. Those that
// protect_unacked asks for, or that end by themselves, are only warnings.
var obstacles = []struct {
	obstacle retention.Obstacle
	level    level
	because  string
}{
	{retention.Errored, critical, "the trim failed"},
	{retention.IDsNotTime, critical, "IDs that are not times have no age"},
	{retention.AheadOfClock, warning, "IDs that are ahead of the clock outlive the rule"},
	{retention.Unacked, warning, "a group has yet to read or acknowledge the excess"},
	{retention.NoGroups, warning, "protect_unacked keeps everything until there is a group"},
	{retention.Observing, warning, "at the last sweep the rule only observed"},
}

// judgeRetention answers: does retention hold?
func judgeRetention(st *status) verdict {
	var f findings
	var enforced int
	var streams int64
	for i := range st.Rules {
		if r := &st.Rules[i]; r.enforced {
			f.aboutRule(r)
			enforced++
			if r.Swept != nil {
				streams += r.Swept.Streams
			}
		}
	}
	if enforced == 0 {
		f.add(warning, "No rule is enforced", "No rule trims anything: each observes or exempts, or there are none.")
	}
	if st.Config.ReloadFailed {
		f.add(warning, "Old rules are in force", "The last reload was refused. The log says why.")
	}
	f.aboutSight(st, "Retention is not confirmed", "stream sizes")
	return f.verdict("Retention holds", fmt.Sprintf("The last sweep found %s under %s, and none over its limit.",
		count(streams, "stream"), count(int64(enforced), "enforced rule")))
}

func (f *findings) aboutRule(r *ruleStatus) {
	if r.Suspended != "" {
		f.add(critical, "A rule is suspended", "Rule %s is suspended: %s", r.Name, r.Suspended)
	} else if r.Skipped > 0 {
		f.add(warning, "Some writes miss their rule", "Rule %s could not safely be applied to %s in the last %s.",
			r.Name, count(r.Skipped, "XADD"), minutes(recently))
	}
	if r.Swept == nil {
		return
	}
	for _, o := range obstacles {
		if n := r.Swept.OverLimit[o.obstacle]; n > 0 {
			f.add(o.level, "A limit is not met", "Rule %s has %s over its limit: %s.", r.Name, count(n, "stream"), o.because)
		}
	}
}

// judgeLoss answers: is anyone losing messages?
func judgeLoss(st *status) verdict {
	var f findings
	type group struct {
		streamRef
		name name
	}
	var losing []group
	for _, l := range st.Losses {
		if g := (group{l.streamRef, l.Group}); st.Time.Sub(l.Time) < recently && !slices.Contains(losing, g) {
			losing = append(losing, g)
			f.add(critical, "Messages are being lost", "Group %s lost entries of %s (%s).", l.Group, l.Key, ago(l.Time, st.Time))
		}
	}
	for _, b := range st.NearLoss {
		if !slices.Contains(losing, group{b.streamRef, b.Group}) && st.enforces(b.Rule) {
			f.aboutBacklog(b.Group, b.Key, b.Rule, b.Ratio)
		}
	}
	// NearLoss is short, and the groups under observed rules, whose ratios have no ceiling, can fill it.
	for i := range st.Rules {
		r := &st.Rules[i]
		if r.enforced && !slices.ContainsFunc(st.NearLoss, func(b backlogRow) bool { return b.Rule == r.Name }) {
			f.aboutBacklog(nameOf(r.worst.Group), "a stream", r.Name, r.worst.Ratio)
		}
	}
	const unsure = "Loss cannot be ruled out"
	if st.Untracked > 0 {
		f.add(unknown, unsure, "weir stopped reading the replies on %s in the last %s.", count(st.Untracked, "connection"), minutes(recently))
	}
	f.aboutSight(st, unsure, "entries trimmed unread")

	period := "in the last " + minutes(recently)
	if st.Time.Sub(st.Started) < recently {
		period = "since weir started"
	}
	return f.verdict("No loss seen", "This weir saw no group lose entries "+period+", and none is near it.")
}

func (st *status) enforces(rule string) bool {
	return slices.ContainsFunc(st.Rules, func(r ruleStatus) bool { return r.Name == rule && r.enforced })
}

func (f *findings) aboutBacklog(group, stream name, rule string, ratio float64) {
	const behind = "Group %s is behind on %s by %.0f%% of what rule %s retains."
	switch {
	case ratio >= 1: // on Redis 6.2 this can be the only sign
		f.add(critical, "A group is at the point of loss", behind, group, stream, 100*ratio, rule)
	case ratio >= nearLoss:
		f.add(warning, "A group is near loss", behind, group, stream, 100*ratio, rule)
	}
}

// aboutSight adds whatever keeps weir from seeing the subject, which only a sweep can.
func (f *findings) aboutSight(st *status, summary, subject string) {
	if !st.Upstream.Up {
		f.add(unknown, summary, "Redis is unreachable.")
	}
	switch st.Sweep.State {
	case sweepOff:
		f.add(unknown, summary, "This weir does not sweep, so it cannot see %s.", subject)
	case sweepPending:
		f.add(unknown, summary, "The first sweep has not finished.")
	case sweepIncomplete:
		f.add(unknown, summary, "The last sweep did not reach every stream.")
	case sweepStale:
		if st.Sweep.otherRules {
			f.add(unknown, summary, "The rules have changed since the last sweep.")
		} else {
			f.add(unknown, summary, "The last sweep ended %s; the next is overdue.", ago(st.Sweep.Finished, st.Time))
		}
	case sweepCurrent:
		if st.Sweep.Failed > 0 {
			f.add(unknown, summary, "The last sweep had %s.", count(int64(st.Sweep.Failed), "failure"))
		}
	}
}

// judgeRedis answers: can weir carry clients to Redis?
func judgeRedis(st *status, nodePorts int) verdict {
	var f findings
	u := &st.Upstream
	trouble, summary := warning, "Redis is partly reachable"
	if !u.Up {
		trouble, summary = critical, "Redis is unreachable"
	}
	if u.Error != "" {
		f.add(trouble, summary, "%s", u.Error)
	}
	for _, n := range u.Nodes {
		switch {
		case !n.Up && n.Error != "":
			f.add(trouble, summary, "%s is down: %s", cmp.Or(n.Address, "The primary"), n.Error)
		case n.Error != "":
			f.add(critical, "Clients are turned away", "%s: %s", n.Address, n.Error)
		}
		if n.Warning != "" {
			f.add(warning, "Clients can bypass weir", "%s", n.Warning)
		}
		for _, d := range n.Denied {
			f.add(warning, "Redis refuses weir's queries", "%s: %s", d.What, d.Fix)
		}
	}
	if nodePorts > 0 && len(u.Nodes) > nodePorts {
		f.add(critical, "Clients are turned away", "The cluster has %d nodes and weir has %s for them. Widen ports in the cluster block, and restart.",
			len(u.Nodes), count(int64(nodePorts), "port"))
	}
	if !u.Up && len(f) == 0 {
		f.add(unknown, "Redis has not answered yet", "The first probe has not ended.")
	}
	if st.OutOfMemory > 0 {
		f.add(critical, "Redis is out of memory", "Redis refused %s at maxmemory in the last %s.", count(st.OutOfMemory, "XADD"), minutes(recently))
	}
	if !st.Ready {
		f.add(warning, "weir is not ready", "It is starting or draining.")
	}
	return f.verdict("Redis is up", fmt.Sprintf("Every primary answers. weir carries %s.", count(st.Clients, "client")))
}

func count(n int64, noun string) string { return english.Plural(int(n), noun, "") }

func minutes(d time.Duration) string { return count(int64(d/time.Minute), "minute") }

func ago(then, now time.Time) string { return humanize.RelTime(then, now, "ago", "from now") }
