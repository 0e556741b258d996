package daemon

import (
	"reflect"

	"weir/config"
)

// needRestart names the settings that differ between two configurations and that a reload cannot apply.
// That is all but the rules, drain_timeout, the upstream's logins and what is inside a tls block.
func needRestart(old, next *config.Config) []string {
	var changed []string
	compare := func(name string, a, b any) {
		if !reflect.DeepEqual(a, b) {
			changed = append(changed, name)
		}
	}

	compare("the number of listen blocks", len(old.Listeners), len(next.Listeners))
	if len(old.Listeners) == len(next.Listeners) {
		for i, a := range old.Listeners {
			b := next.Listeners[i]
			compare("listen.address", a.Address, b.Address)
			compare("listen.reuse_port", a.ReusePort, b.ReusePort)
			compare("listen.allow", a.Allow, b.Allow)
			compare("listen.max_clients", a.MaxClients, b.MaxClients)
			compare("listen.tls", a.TLS == nil, b.TLS == nil)
		}
	}

	a, b := old.Upstream, next.Upstream
	compare("upstream.address", a.Address, b.Address)
	compare("upstream.lanes", a.Lanes, b.Lanes)
	compare("upstream.tls", a.TLS == nil, b.TLS == nil)
	compare("upstream.sentinel", a.Sentinel == nil, b.Sentinel == nil)
	if a, b := a.Sentinel, b.Sentinel; a != nil && b != nil {
		compare("upstream.sentinel.master", a.Master, b.Master)
		compare("upstream.sentinel.addresses", a.Addresses, b.Addresses)
		compare("upstream.sentinel.tls", a.TLS == nil, b.TLS == nil)
	}
	compare("upstream.cluster", a.Cluster == nil, b.Cluster == nil)
	if a, b := a.Cluster, b.Cluster; a != nil && b != nil {
		compare("upstream.cluster.seeds", a.Seeds, b.Seeds)
		compare("upstream.cluster.advertise_host", a.AdvertiseHost, b.AdvertiseHost)
		compare("upstream.cluster.ports", [2]int{a.FirstPort, a.LastPort}, [2]int{b.FirstPort, b.LastPort})
	}

	compare("admin", old.Admin == nil, next.Admin == nil)
	if a, b := old.Admin, next.Admin; a != nil && b != nil {
		compare("admin.address", a.Address, b.Address)
		compare("admin.reuse_port", a.ReusePort, b.ReusePort)
		compare("admin.username", a.Username, b.Username)
		compare("admin.password", a.Password, b.Password)
		compare("admin.allow_reload", a.AllowReload, b.AllowReload)
		compare("admin.tls", a.TLS == nil, b.TLS == nil)
	}

	compare("sweeper", old.Sweeper == nil, next.Sweeper == nil)
	if a, b := old.Sweeper, next.Sweeper; a != nil && b != nil {
		compare("sweeper.enabled", a.Enabled, b.Enabled)
		compare("sweeper.interval", a.Interval, b.Interval)
		compare("sweeper.commands_per_second", a.CommandsPerSecond, b.CommandsPerSecond)
		compare("sweeper.journal", a.Journal, b.Journal)
	}
	compare("archive", old.Archive, next.Archive)
	return changed
}
