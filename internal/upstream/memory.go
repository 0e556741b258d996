package upstream

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/internal/display"
)

// nearlyFull is the share of maxmemory past which a server is a worry, as in the alert rules.
const nearlyFull = 0.8

// Memory is what a server says of its memory.
type Memory struct {
	Known  bool  // it gave Used and Max
	Used   int64 // the bytes that count against Max
	Max    int64 // maxmemory; 0 if there is none
	Policy EvictionPolicy

	Dataset int64 // of Used, what the keys take; 0 if it does not say
}

// An EvictionPolicy is a maxmemory-policy. It is empty if the server does not say.
type EvictionPolicy string

// NoEviction has Redis refuse writes at maxmemory.
const NoEviction EvictionPolicy = "noeviction"

func (p EvictionPolicy) String() string { return display.Quote(string(p)) }

// Eviction says which streams a server may delete to make room.
type Eviction uint8

// The kinds of eviction, the least worrying first.
const (
	EvictsNothing Eviction = iota
	EvictsWithTTL          // only a stream that someone has given a TTL
	EvictionUnknown
	EvictsAny
)

// Eviction takes a maxmemory that the server does not tell to be set.
func (m Memory) Eviction() Eviction {
	switch {
	case m.Policy == NoEviction || m.Known && m.Max == 0:
		return EvictsNothing
	case strings.HasPrefix(string(m.Policy), "volatile-"):
		return EvictsWithTTL
	case strings.HasPrefix(string(m.Policy), "allkeys-"):
		return EvictsAny
	}
	return EvictionUnknown
}

// Ratio returns the share of maxmemory that is in use, if there is one.
func (m Memory) Ratio() (ratio float64, limited bool) {
	if m.Max == 0 {
		return 0, false
	}
	return float64(m.Used) / float64(m.Max), true
}

// NearlyFull reports whether over 80% of maxmemory is in use.
func (m Memory) NearlyFull() bool {
	ratio, _ := m.Ratio()
	return ratio > nearlyFull
}

// Usage describes a memory that has a limit, as in "85% of maxmemory (87 MiB of 102 MiB)".
func (m Memory) Usage() string {
	ratio, _ := m.Ratio()
	return fmt.Sprintf("%.0f%% of maxmemory (%s of %s)", 100*ratio, humanize.IBytes(uint64(m.Used)), humanize.IBytes(uint64(m.Max)))
}

// EvictionHazard says what [EvictsAny] puts at risk, and the fix.
func (m Memory) EvictionHazard() string {
	return "at maxmemory its policy, " + m.Policy.String() + ", can delete any stream whole, with all that its groups have not finished; " +
		"set maxmemory-policy to noeviction or a volatile- one"
}
