package admin

import (
	"slices"
	"time"

	"weir/internal/upstream"
)

type upstreamStatus struct {
	Topology string       `json:"topology"`
	Up       bool         `json:"up"`
	Error    string       `json:"discovery_error,omitempty"`
	Nodes    []nodeStatus `json:"nodes"`
}

type nodeStatus struct {
	Address string   `json:"address"`
	Up      bool     `json:"up"`
	Role    string   `json:"role"`
	Server  string   `json:"server,omitempty"`
	Version string   `json:"version,omitempty"`
	Error   string   `json:"error,omitempty"`
	Denied  []denial `json:"denied,omitempty"`
	Warning string   `json:"warning,omitempty"`

	Loading        bool                    `json:"loading"`
	MemoryRatio    *float64                `json:"memory_ratio,omitempty"`
	EvictionPolicy upstream.EvictionPolicy `json:"eviction_policy,omitempty"`

	primary bool // weir sweeps it, and counts on it for writes
	status  upstream.Status
}

type denial struct {
	What string `json:"what"`
	Fix  string `json:"fix"`
}

// livePrimaries returns the primaries that answer.
func (u *upstreamStatus) livePrimaries() []nodeStatus {
	return slices.DeleteFunc(slices.Clone(u.Nodes), func(n nodeStatus) bool { return !n.primary || !n.Up })
}

func (u *upstreamStatus) loading() bool {
	return slices.ContainsFunc(u.livePrimaries(), func(n nodeStatus) bool { return n.Loading })
}

// renewedAfter reports whether a primary has restarted, loaded its data or taken over after t.
func (u *upstreamStatus) renewedAfter(t time.Time) bool {
	return slices.ContainsFunc(u.livePrimaries(), func(n nodeStatus) bool { return n.status.Since.After(t) })
}

func describeUpstream(u *upstream.Upstream) upstreamStatus {
	primaries := u.Primaries()
	described := upstreamStatus{
		Topology: u.Topology().String(), Up: u.Up(),
		Nodes: convert(u.Nodes(), func(n *upstream.Node) nodeStatus { return describeNode(n.Status(), slices.Contains(primaries, n)) }),
	}
	if err := u.DiscoveryError(); err != nil {
		described.Error = err.Error()
	}
	return described
}

func describeNode(s upstream.Status, primary bool) nodeStatus {
	n := nodeStatus{
		Address: s.Address, Up: s.Up, Role: s.Role.String(), Server: s.Server, Version: s.Version,
		Error: s.Error, Warning: s.Warning, Loading: s.Loading, EvictionPolicy: s.Memory.Policy,
		Denied:  convert(s.Denied, func(d upstream.Denial) denial { return denial(d) }),
		primary: primary, status: s,
	}
	if ratio, limited := s.Memory.Ratio(); limited {
		n.MemoryRatio = &ratio
	}
	return n
}
