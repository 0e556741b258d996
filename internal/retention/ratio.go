package retention

import (
	"time"

	"weir/rules"
)

// NearLoss is the [Risk] from which a group is a worry, as in the alert rules.
const NearLoss = 0.8

// Fullness returns how near the stream is to its nearest limit, which is 1.
func Fullness(rule *rules.Rule, s *Stream, now int64) float64 {
	return max(s.nearness(rule, s.Length, s.First, now), ratio(s.Length, rule.HardMaxLen), s.ageRatio(s.First, rule.HardMaxAge, now))
}

// A Backlog is what a group has yet to read.
type Backlog struct {
	Entries int64
	Oldest  rules.ID
}

// Risk returns how near the oldest entry of a backlog is to being trimmed, which is 1.
func Risk(rule *rules.Rule, s *Stream, b Backlog, now int64) float64 {
	toCeiling := max(ratio(b.Entries, dropsAt(rule)), s.ageRatio(b.Oldest, rule.HardMaxAge, now))
	if holds(rule) {
		return toCeiling
	}
	return max(toCeiling, s.nearness(rule, b.Entries, b.Oldest, now))
}

func holds(rule *rules.Rule) bool {
	return Cut{Protect: rule.ProtectUnacked, References: rule.References}.Held()
}

// nearness returns the greatest share of a limit that the n newest entries take up.
func (s *Stream) nearness(rule *rules.Rule, n int64, oldest rules.ID, now int64) float64 {
	return max(ratio(n, rule.MaxLen), ratio(n, s.Length)*ratio(s.Bytes, s.reachable(rule)), s.ageRatio(oldest, rule.MaxAge, now))
}

// reachable is SizeLimit, but for a level that is too low to be reached: the newest node stays.
func (s *Stream) reachable(rule *rules.Rule) int64 {
	limit := s.SizeLimit(rule)
	if limit != rule.MaxBytes {
		return max(limit, 2*nodeBytes)
	}
	return limit
}

func (s *Stream) ageRatio(id rules.ID, limit time.Duration, now int64) float64 {
	if !s.timed() {
		return 0
	}
	return ratio(Age(id, now), limit)
}

// ratio returns part/limit, or 0 if the limit is unset.
func ratio[T ~int64](part, limit T) float64 {
	if limit == 0 {
		return 0
	}
	return float64(part) / float64(limit)
}
