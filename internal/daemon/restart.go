package daemon

import (
	"reflect"

	"weir/config"
)

// needRestart names the settings that differ between two configurations and that a reload cannot apply.
// That is all but the rules, drain_timeout, the upstream's logins and what is inside a tls block.
func needRestart(old, next *config.Config) []string {
	var changed []string
	same := func(name string, a, b any) bool {
		equal := reflect.DeepEqual(a, b)
		if !equal {
			changed = append(changed, name)
		}
		return equal
	}

	if same("the number of listen blocks", len(old.Listeners), len(next.Listeners)) {
		for i, a := range old.Listeners {
			b := next.Listeners[i]
			same("listen.address", a.Address, b.Address)
			same("listen.reuse_port", a.ReusePort, b.ReusePort)
			same("listen.allow", a.Allow, b.Allow)
			same("listen.max_clients", a.MaxClients, b.MaxClients)
			same("listen.tls", a.TLS == nil, b.TLS == nil)
		}
	}

	a, b := old.Upstream, next.Upstream
	same("upstream.address", a.Address, b.Address)
	same("upstream.lanes", a.Lanes, b.Lanes)
	same("upstream.tls", a.TLS == nil, b.TLS == nil)
	if a, b := a.Sentinel, b.Sentinel; same("upstream.sentinel", a == nil, b == nil) && a != nil {
		same("upstream.sentinel.master", a.Master, b.Master)
		same("upstream.sentinel.addresses", a.Addresses, b.Addresses)
		same("upstream.sentinel.tls", a.TLS == nil, b.TLS == nil)
	}
	if a, b := a.Cluster, b.Cluster; same("upstream.cluster", a == nil, b == nil) && a != nil {
		same("upstream.cluster.seeds", a.Seeds, b.Seeds)
		same("upstream.cluster.advertise_host", a.AdvertiseHost, b.AdvertiseHost)
		same("upstream.cluster.ports", [2]int{a.FirstPort, a.LastPort}, [2]int{b.FirstPort, b.LastPort})
	}

	if a, b := old.Admin, next.Admin; same("admin", a == nil, b == nil) && a != nil {
		same("admin.address", a.Address, b.Address)
		same("admin.reuse_port", a.ReusePort, b.ReusePort)
		same("admin.username", a.Username, b.Username)
		same("admin.password", a.Password, b.Password)
		same("admin.allow_reload", a.AllowReload, b.AllowReload)
		same("admin.tls", a.TLS == nil, b.TLS == nil)
	}

	if a, b := old.Sweeper, next.Sweeper; same("sweeper", a == nil, b == nil) && a != nil {
		same("sweeper.enabled", a.Enabled, b.Enabled)
		same("sweeper.interval", a.Interval, b.Interval)
		same("sweeper.commands_per_second", a.CommandsPerSecond, b.CommandsPerSecond)
		same("sweeper.journal", a.Journal, b.Journal)
	}
	same("archive", old.Archive, next.Archive)
	return changed
}
