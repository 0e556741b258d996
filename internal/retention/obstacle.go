package retention

import (
	"time"

	"weir/internal/display"
	"weir/rules"
)

// An Obstacle is why a stream does not meet its rule. It is empty if nothing is in the way.
type Obstacle string

// The obstacles, as weir_streams_over_limit spells them.
const (
	Unacked      Obstacle = "unacked"      // a group has yet to read or acknowledge the excess
	NoGroups     Obstacle = "no_groups"    // protect_unacked keeps everything until there is a group
	IDsNotTime   Obstacle = "ids_not_time" // no age applies to these IDs
	AheadOfClock Obstacle = "ids_ahead"    // new entries get IDs in the future, and so outlive the rule
	Observing    Obstacle = "observe"      // the rule only observes
	Errored      Obstacle = "error"        // Redis refused the trim
	Unarchived   Obstacle = "archive"      // the archive fails, or is behind
	OverBudget   Obstacle = "total_bytes"  // it is one of the streams that together cannot meet total_bytes

	// Records that no trim frees keep the stream above max_bytes.
	PendingRecords  Obstacle = "pending_records"
	GroupRecords    Obstacle = "group_records" // of consumers, or of the groups themselves
	ProducerRecords Obstacle = "producer_records"

	// Its groups keep a stream that is past expire_idle. It may be healthy, and merely quiet.
	HasGroups     Obstacle = "has_groups"
	ReadersUnseen Obstacle = "readers_unseen"

	Watching Obstacle = "watching" // it, or one of its groups, expires once weir has seen it stand still
)

// Obstacles lists them all.
var Obstacles = []Obstacle{Unacked, NoGroups, IDsNotTime, AheadOfClock, Observing, Errored, Unarchived, OverBudget, PendingRecords, GroupRecords, ProducerRecords, HasGroups, ReadersUnseen, Watching}

// IsRecords reports whether the stream is over its limit by bytes that are not its entries'.
func (o Obstacle) IsRecords() bool {
	return o == PendingRecords || o == GroupRecords || o == ProducerRecords
}

// IsQuiet reports whether the stream is only kept from expiring, which is no cause for alarm.
func (o Obstacle) IsQuiet() bool { return o == HasGroups || o == ReadersUnseen || o == Watching }

// Explain returns the obstacle as a phrase for people. blocker is the group that goes with Unacked, PendingRecords or GroupRecords.
func (o Obstacle) Explain(blocker string) string {
	return map[Obstacle]string{
		Unacked:      "group " + display.Quote(blocker) + " has yet to read or acknowledge the oldest entry",
		NoGroups:     "protect_unacked keeps everything until there is a consumer group",
		IDsNotTime:   "its IDs are not times, so no age applies",
		AheadOfClock: "its last ID is ahead of the clock, so its newer entries will outlive the rule",
		Observing:    "the rule only observes",
		Errored:      "it could not be swept",
		Unarchived:   "its oldest entries have yet to be archived",

		HasGroups: "it is past expire_idle, which never takes a stream that has consumer groups; if they are dead, set expire_groups or use XGROUP DESTROY",
		ReadersUnseen: "it is past expire_idle, but before 7.2 Redis does not show whether its groups' consumers are blocked or polling; " +
			"if they are dead, use XGROUP DESTROY, or upgrade Redis",
		Watching: "it or one of its groups seems dead, and expires once weir run has watched it stand still for the whole of the limit",

		PendingRecords: "pending records, which no trim frees, keep it above max_bytes; group " + display.Quote(blocker) +
			" has the most: XACK them, or XAUTOCLAIM those whose entries are gone, or raise max_bytes",
		GroupRecords: "the records of consumers and groups, which no trim frees, keep it above max_bytes; group " + display.Quote(blocker) +
			" has the most: remove unused ones with XGROUP DELCONSUMER or DESTROY, or raise max_bytes",
		ProducerRecords: "the records of idempotent producers, which no trim frees, keep it above max_bytes; " +
			"lower IDMP-DURATION or IDMP-MAXSIZE with XCFGSET, or raise max_bytes",
	}[o]
}

// clockSkew is how far ahead of Redis's clock a producer's may be without a finding.
const clockSkew = time.Minute

// GoesByAge reports whether the rule takes the stream's IDs for times.
func GoesByAge(rule *rules.Rule, s *Stream) bool {
	return rule.MaxAge > 0 || rule.HardMaxAge > 0 || rule.ExpireIdle > 0 && (len(s.Groups) == 0 || rule.ExpireGroups > 0)
}

// AgeObstacle returns what in the stream's IDs defeats the rule's ages, if anything.
func AgeObstacle(rule *rules.Rule, s *Stream, now int64) Obstacle {
	switch {
	case !GoesByAge(rule, s) || s.Length == 0:
		return ""
	case !s.timed():
		return IDsNotTime
	case s.Last.Ms > uint64(now+clockSkew.Milliseconds()):
		return AheadOfClock
	}
	return ""
}
