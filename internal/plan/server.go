package plan

import "weir/internal/upstream"

// A Server is a primary, and its memory.
type Server struct {
	Address string `json:"address"`
	Name    string `json:"server"` // "redis" or "valkey"
	Version string `json:"version"`

	Used   int64                   `json:"used_memory,omitempty"` // 0 if INFO does not tell
	Max    int64                   `json:"maxmemory,omitempty"`   // 0 if there is none
	Policy upstream.EvictionPolicy `json:"eviction_policy,omitempty"`

	dataset int64
}

func serversOf(u *upstream.Upstream) []Server {
	servers := []Server{}
	for _, node := range u.Primaries() {
		s := node.Status()
		servers = append(servers, Server{node.Addr(), s.Server, s.Version, s.Memory.Used, s.Memory.Max, s.Memory.Policy, s.Memory.Dataset})
	}
	return servers
}
