package daemon

import (
	"fmt"
	"slices"
	"time"

	"weir/rules"
)

// drasticCuts describes each limit that next lowers to less than half of what it is in old.
// A rule is known by its name or, if it was renamed, by its keys.
func drasticCuts(old, next *rules.Set, now time.Time) []string {
	var cuts []string
	for _, r := range next.Rules() {
		i := slices.IndexFunc(old.Rules(), func(o *rules.Rule) bool { return o.Name == r.Name })
		if i < 0 {
			i = slices.IndexFunc(old.Rules(), func(o *rules.Rule) bool {
				return slices.Equal(o.Match, r.Match) && slices.Equal(o.Databases, r.Databases)
			})
		}
		if i < 0 {
			continue
		}
		was := old.Rules()[i]
		cuts = slices.Concat(cuts,
			cut(r, "maxlen", was.MaxLen, r.MaxLen),
			cut(r, "hard_maxlen", was.HardMaxLen, r.HardMaxLen),
			cut(r, "max_bytes", was.MaxBytes, r.MaxBytes),
			cut(r, "the age that it keeps", keptAge(was, now), keptAge(r, now)),
			cut(r, "expire_idle", was.ExpireIdle, r.ExpireIdle),
		)
	}
	return cuts
}

// cut compares one limit. Zero is no limit, and adding or removing a limit is no slip of a digit.
func cut[T ~int64](r *rules.Rule, limit string, was, is T) []string {
	if is == 0 || is >= was-is {
		return nil
	}
	return []string{fmt.Sprintf("rule %q cuts %s from %v to %v", r.Name, limit, was, is)}
}

// keptAge is max_age, or how far back minid lies.
func keptAge(r *rules.Rule, now time.Time) time.Duration {
	if r.MinID.IsZero() {
		return r.MaxAge
	}
	return max(time.Second, now.Sub(time.UnixMilli(int64(r.MinID.Ms))).Round(time.Second))
}
