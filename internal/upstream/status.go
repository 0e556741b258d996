package upstream

import (
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// Status is what the last probe of a node found.
type Status struct {
	Address string // empty until Sentinel has named a primary
	Up      bool   // it answered, if only to refuse
	Role    Role
	Server  string // "redis" or "valkey"; empty if unknown
	Version string
	Error   string   // why it is down, or why it is up and weir carries no clients to it
	Denied  []Denial // what it would not tell weir
	Warning string   // set if clients can find their way around weir

	// Part is what a server at a plain address turns out to belong to: it is a cluster's node, or a Sentinel.
	Part Topology

	// Since is when weir found this process serving in this role. What was read from
	// the node earlier may be gone. It is zero while the server loads, and may be while it is down.
	Since time.Time

	// These come from INFO, which a server may deny or answer in part.
	InfoDenied   bool
	Loading      bool // it is reading its data from a disk or a primary, and refuses nearly every command
	LoadingKnown bool
	Promoted     bool      // it has been a replica (second_repl_offset is not -1), or that cannot be told
	Started      time.Time // the process, to within a second or two before; zero if unknown
	Memory       Memory
}

// AtLeast reports whether the server is of that version or a later one. An unknown version is not.
func (s Status) AtLeast(major, minor int) bool {
	var has [2]int
	_, _ = fmt.Sscanf(s.Version, "%d.%d", &has[0], &has[1])
	return slices.Compare(has[:], []int{major, minor}) >= 0
}

// A Denial is a question that Redis refused to answer, and what to do about it.
type Denial struct {
	What, Fix string
}

// Role is a server's part in replication.
type Role uint8

// The roles.
const (
	UnknownRole Role = iota
	Primary
	Replica
)

func (r Role) String() string { return [...]string{"unknown", "primary", "replica"}[r] }

// logChanges says what is new since the probe before, which is nil for the first.
func (s *Status) logChanges(log *slog.Logger, before *Status) {
	first := before == nil
	if first {
		before = &Status{}
	}
	switch {
	case !s.Up && (before.Up || first):
		log.Error("Redis is unreachable", "error", s.Error)
	case s.Loading:
		if !before.Loading {
			log.Warn("Redis is loading its data, and refuses commands until it has")
		}
	case s.Up && (!before.Up || before.Loading):
		log.Info("Redis is up", "server", s.Server, "version", s.Version, "role", s.Role.String())
	case s.Up && s.Role != before.Role && s.Role != UnknownRole:
		log.Info("Redis has a new role", "role", s.Role.String())
	}
	if s.Up && s.Error != "" && s.Error != before.Error {
		log.Error("carrying no new clients to Redis", "error", s.Error)
	}
	if s.Warning != "" && s.Warning != before.Warning {
		log.Warn(s.Warning)
	}
	for _, d := range s.Denied {
		if !slices.Contains(before.Denied, d) {
			log.Warn("Redis refuses a query of weir's own", "what", d.What, "fix", d.Fix)
		}
	}
	if s.InfoDenied && !before.InfoDenied {
		log.Info("weir may not run INFO, so it cannot tell whether Redis is loading, is nearly full or evicts streams", "fix", "ACL SETUSER <user> +info")
	}
	if s.Role == Primary && s.Memory.Eviction() == EvictsAny && (before.Role != Primary || before.Memory.Eviction() != EvictsAny) {
		log.Warn("Redis can evict streams", "why", s.Memory.EvictionHazard())
	}
	if s.Up && len(s.Denied) == 0 && len(before.Denied) > 0 {
		log.Info("Redis answers weir's own queries again")
	}
}
