package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"weir/config"
	"weir/internal/ceiling"
	"weir/internal/daemon"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/upstream"
	"weir/rules"
)

func (f *findings) checkRedis(ctx context.Context, cfg *config.Config) error {
	u, closeUpstream, err := connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer closeUpstream()

	sweeps := cfg.Sweeper != nil && cfg.Sweeper.Enabled
	for _, node := range u.Primaries() {
		f.checkNode(node.Status())
		f.checkMemory(node.Status(), sweeps)
		f.checkExposure(ctx, node, sweeps)
	}
	if c := cfg.Upstream.Cluster; c != nil {
		f.checkPorts(len(u.Nodes()), c.LastPort-c.FirstPort+1)
	}
	f.checkRules(ctx, u, cfg)
	if sweeps {
		f.checkSweeper(ctx, u, cfg.Rules)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case f.errors > 0:
		return fmt.Errorf("asking Redis turned up %s", english.Plural(f.errors, "error", ""))
	}
	return nil
}

// checkRules reports, rule by rule, what the primaries lack for the proxy to apply it.
func (f *findings) checkRules(ctx context.Context, u *upstream.Upstream, cfg *config.Config) {
	lacks, gaps := daemon.Lacks(u, cfg.Rules.Rules()), daemon.Gaps(u, cfg)
	unchecked, _ := ceiling.Check(ctx, u, cfg.Rules.Rules()) // checkNode has reported a primary that does not answer
	missing := missingDatabases(ctx, u, cfg.Rules.Rules())
	for _, r := range cfg.Rules.Rules() {
		for _, cause := range []string{lacks[r.Name], unchecked[r.Name]} {
			if cause != "" {
				f.fail(fmt.Sprintf("rule %q would be suspended", r.Name), cause)
			}
		}
		if gap, ok := gaps[r.Name]; ok {
			f.report(gap.Total, fmt.Sprintf("rule %q", r.Name), gap.Text)
		}
		for _, db := range r.Databases {
			if missing[db] {
				f.warn(fmt.Sprintf("rule %q", r.Name), fmt.Sprintf("Redis has no database %d; correct databases in the rule", db))
			}
		}
	}
}

func (f *findings) checkSweeper(ctx context.Context, u *upstream.Upstream, set *rules.Set) {
	for _, problem := range keyspace.Check(ctx, u, set) {
		subject := "the sweeper"
		if problem.Rule != "" {
			subject = fmt.Sprintf("sweeping rule %q", problem.Rule)
		}
		f.report(!problem.Minor, subject, problem.Error())
	}
}

// checkMemory gives no warning of an unknown policy unless weir sweeps: a user that only serves needs no INFO.
func (f *findings) checkMemory(status upstream.Status, sweeps bool) {
	if status.Server == "" {
		return
	}
	memory := status.Memory
	if memory.NearlyFull() {
		f.warn(status.Address, "Redis uses "+memory.Usage())
	}
	switch memory.Eviction() {
	case upstream.EvictsAny:
		f.warn(status.Address, "Redis can evict streams: "+memory.EvictionHazard())
	case upstream.EvictsWithTTL:
		fmt.Printf("%s can evict a stream that has a TTL (%s)\n", status.Address, memory.Policy)
	case upstream.EvictionUnknown:
		untold := "weir cannot tell whether Redis evicts streams: INFO does not say"
		if status.InfoDenied {
			untold = "weir cannot tell whether Redis evicts streams; allow INFO with ACL SETUSER <user> +info"
		}
		if sweeps {
			f.warn(status.Address, untold)
		} else {
			fmt.Printf("%s: %s\n", status.Address, untold)
		}
	case upstream.EvictsNothing:
	}
}

// checkExposure warns if weir's own reads can change what Redis evicts.
func (f *findings) checkExposure(ctx context.Context, node *upstream.Node, sweeps bool) {
	if status := node.Status(); status.Server != "" {
		if exposure, _ := keyspace.ExposureOf(ctx, node); exposure != nil && (sweeps || exposure.Policy != "") {
			f.warn(status.Address, exposure.String())
		}
	}
}

func (f *findings) checkNode(status upstream.Status) {
	// A refused query matters only if a rule needs it, and that rule is then named.
	// But a server that will not even give its name has refused the login.
	denied := f.fail
	if status.Server != "" {
		denied = f.warn
		fmt.Printf("%s is %s %s, %s\n", status.Address, display.Quote(status.Server), display.Quote(status.Version), status.Role)
	}
	for _, denial := range status.Denied {
		denied(status.Address, "refused "+denial.What+"; "+denial.Fix)
	}
	if status.Error != "" {
		f.fail(status.Address, status.Error)
	}
	if status.Loading {
		f.fail(status.Address, "Redis is loading its data; check again when it has finished")
	}
	if status.Warning != "" {
		f.warn(status.Address, status.Warning)
	}
}

// checkPorts takes the number of all nodes: replicas need a listener too.
func (f *findings) checkPorts(nodes, ports int) {
	if nodes > ports {
		f.fail("clients would be turned away", fmt.Sprintf(
			"the cluster has %d nodes and weir has %s for them; widen ports in the cluster block", nodes, english.Plural(ports, "port", "")))
	}
}

// missingDatabases says, for each database that the rules name, whether a primary lacks it. It asks about each once.
func missingDatabases(ctx context.Context, u *upstream.Upstream, list []*rules.Rule) map[int]bool {
	missing := make(map[int]bool)
	for _, r := range list {
		for _, db := range r.Databases {
			if _, asked := missing[db]; !asked {
				missing[db] = slices.ContainsFunc(u.Primaries(), func(n *upstream.Node) bool { return n.Status().Up && lacksDatabase(ctx, n, db) })
			}
		}
	}
	return missing
}

// lacksDatabase is false if the server will not say, as when weir's user may not SELECT.
func lacksDatabase(ctx context.Context, node *upstream.Node, db int) bool {
	err := node.Client(db).Do(ctx, "HELLO").Err() // the client selects first, and no ACL can deny HELLO
	return upstream.IsNoSuchDatabase(err)
}
