package admin

import (
	"cmp"
	"fmt"
	"slices"

	"weir/internal/upstream"
)

// judgeRedis answers: can weir carry clients to Redis, and will Redis take their writes?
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
		case n.Loading && n.primary:
			f.add(critical, "Redis is loading its data", "%s answers LOADING to reads and writes.", n.Address)
		case n.Loading:
			f.add(warning, "A replica is loading its data", "%s answers LOADING to reads.", n.Address)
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
	primaries := u.livePrimaries()
	for _, n := range primaries {
		f.aboutMemory(n)
	}
	if !st.Ready {
		f.add(warning, "weir is not ready", "It is starting or draining.")
	}
	const unsure = "Redis answers, but its state is unknown"
	for _, n := range primaries {
		switch s := n.status; {
		case !s.LoadingKnown && !s.Memory.Known:
			f.addUntold(unsure, "whether Redis is loading, or how full it is", s)
		case !s.LoadingKnown:
			f.addUntold(unsure, "whether Redis is loading", s)
		case !s.Memory.Known:
			f.addUntold(unsure, "how full Redis is", s)
		}
	}
	return f.verdict("Redis is up", fmt.Sprintf("Every primary answers. %s weir carries %s.", describeMemory(primaries), count(st.Clients, "client")))
}

func (f *findings) aboutMemory(n nodeStatus) {
	switch m := n.status.Memory; {
	case !m.NearlyFull():
	case m.Policy == upstream.NoEviction && m.Used > m.Max:
		f.add(critical, "Redis is out of memory", "%s uses %s, and refuses writes.", n.Address, m.Usage())
	default:
		f.add(warning, "Redis is nearly full", "%s uses %s. Lower the limits, or raise maxmemory.", n.Address, m.Usage())
	}
}

// addUntold says what weir does not know for want of INFO. It names no node, so that a cluster gives one finding.
func (f *findings) addUntold(summary, subject string, s upstream.Status) {
	why := "INFO does not say."
	if s.InfoDenied {
		why = "its user may not run INFO. To let it: ACL SETUSER <user> +info"
	}
	f.add(unknown, summary, "weir cannot tell %s: %s", subject, why)
}

func describeMemory(primaries []nodeStatus) string {
	limited := slices.DeleteFunc(slices.Clone(primaries), func(n nodeStatus) bool { return n.MemoryRatio == nil })
	if len(limited) == 0 {
		return "No maxmemory is set."
	}
	fullest := slices.MaxFunc(limited, func(a, b nodeStatus) int { return cmp.Compare(*a.MemoryRatio, *b.MemoryRatio) })
	return "The fullest uses " + fullest.status.Memory.Usage() + "."
}
