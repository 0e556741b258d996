package daemon

import (
	"time"

	"weir/config"
	"weir/internal/upstream"
	"weir/rules"
)

// A Gap is the part of a rule that XADDs leave to a sweeper, in a file that has none.
// The file is valid all the same, since the same rule needs no sweeper on another server.
type Gap struct {
	Total bool   // the rule is enforced, and nothing trims its streams
	Text  string // the cause, the consequence and the fix
}

// GapOn returns the gap that r has on a server if there is no sweeper; the zero Gap if none.
func GapOn(r *rules.Rule, server rules.Server) Gap {
	const cause = "an exact MINID is safe only on Valkey and Redis 7.0, and there is no sweeper to make the cut, so "
	switch {
	case !r.NeedsSweeperOn(server) || r.NeedsSweeper():
		return Gap{}
	case r.References.NeedsExact():
		return Gap{r.Enforced(), cause + "nothing trims the rule's streams; add sweeper {} to the file, or remove references from the rule"}
	}
	return Gap{false, cause + "a stream can keep one node of expired entries; add sweeper {} to the file, or remove exact from the rule"}
}

// Gaps returns, by name, the rules that have a gap on some primary that has given its version.
func Gaps(u *upstream.Upstream, c *config.Config) map[string]Gap {
	if c.Sweeper != nil {
		return nil
	}
	gaps := map[string]Gap{}
	for _, node := range u.Primaries() {
		if node.Status().Version == "" {
			continue
		}
		server := node.Server(time.Now())
		for _, r := range c.Rules.Rules() {
			if gap := GapOn(r, server); gap.Text != "" && r.Lacks(server) == rules.NoReason {
				gaps[r.Name] = gap
			}
		}
	}
	return gaps
}
