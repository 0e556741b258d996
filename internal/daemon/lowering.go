package daemon

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"weir/rules"
)

// loweringTimeout bounds the search for drastic lowerings, whose cost can grow with the square of the rules.
const loweringTimeout = 20 * time.Second

// vetLowering returns an error unless next is known to lower no limit drastically.
func vetLowering(ctx context.Context, old, next *rules.Set, maxMemory int64) error {
	const fix = "POST /-/reload?force=true or restart"
	ctx, cancel := context.WithTimeout(ctx, loweringTimeout)
	defer cancel()
	switch lowered := drasticLowerings(ctx, old, next, time.Now(), maxMemory); {
	case lowered != nil:
		return fmt.Errorf("%s: so drastic a cut looks like a typo; if you mean it, %s", strings.Join(lowered, ", "), fix)
	case ctx.Err() != nil:
		return fmt.Errorf("the rules are too many to check for a typo in %s; look at weir plan, then %s", loweringTimeout, fix)
	}
	return nil
}

// drasticLowerings describes each limit that next lowers to less than half of what it is in old:
// within a rule, or for keys that pass from one rule to another. If ctx ends, it misses some.
// It also describes a change from refusing writes, or from archiving, to dropping entries.
func drasticLowerings(ctx context.Context, old, next *rules.Set, now time.Time, maxMemory int64) []string {
	var lowered []string
	for _, h := range slices.Concat(namesakes(old, next), takeovers(ctx, old, next)) {
		was, is := h.from, h.to
		lowered = append(lowered, slices.Concat(
			lowering(h, "maxlen", was.MaxLen, is.MaxLen),
			lowering(h, "hard_maxlen", was.HardMaxLen, is.HardMaxLen),
			lowering(h, "max_bytes", was.MaxBytes, is.MaxBytes),
			lowering(h, "the age that it keeps", keptAge(was, now), keptAge(is, now)),
			lowering(h, "expire_idle", was.ExpireIdle, is.ExpireIdle),
			lowering(h, "expire_consumers", was.ExpireConsumers, is.ExpireConsumers),
			lowering(h, "expire_groups", was.ExpireGroups, is.ExpireGroups),
			lowering(h, "hard_max_age", was.HardMaxAge, is.HardMaxAge),
			budgetLowering(h, maxMemory),
		)...)
		trims := is.MaxLen > 0 || keptAge(is, now) > 0 || is.Sized()
		if was.Refuses() && !is.Refuses() && (is.HardMaxLen > 0 || trims && !is.HasHold()) && was.Enforced() && is.Enforced() {
			lowered = append(lowered, h.describe("drops entries where writes were refused"))
		}
		if was.Archive && !is.Archive && was.Enforced() && is.Enforced() {
			lowered = append(lowered, h.describe("drops entries where they were archived"))
		}
	}
	return lowered
}

// A handover is an old rule and one that would follow it.
type handover struct{ from, to *rules.Rule }

func namesakes(old, next *rules.Set) (found []handover) {
	before := byName(old)
	for _, r := range next.Rules() {
		if was := before[r.Name]; was != nil {
			found = append(found, handover{was, r})
		}
	}
	return found
}

func byName(set *rules.Set) map[string]*rules.Rule {
	named := map[string]*rules.Rule{}
	for _, r := range set.Rules() {
		named[r.Name] = r
	}
	return named
}

// takeovers tries two keys for each pattern on both sets. So whatever it finds is true of some key, but it
// can miss patterns that only cross, such as "a:*" and "*:b". Where either rule observes, no limit in force is lowered.
func takeovers(ctx context.Context, old, next *rules.Set) (found []handover) {
	var patterns []string
	databases := []int{0}
	for _, r := range slices.Concat(old.Rules(), next.Rules()) {
		for _, pattern := range r.Match { // a star stands for a short text and a long one, in case a "?" takes the first
			patterns = append(patterns, pattern, strings.ReplaceAll(pattern, "*", strings.Repeat("*", 50)))
		}
		for _, db := range r.Databases {
			databases = append(databases, db, db+1) // one of these is in no rule's list
		}
	}
	slices.Sort(databases)
	databases = slices.Compact(databases)
	for _, pattern := range patterns {
		key := keyFor(pattern)
		for _, db := range databases {
			if ctx.Err() != nil {
				return found
			}
			h := handover{old.Match(key, db), next.Match(key, db)}
			if h.from.Enforced() && h.to.Enforced() && h.from.Name != h.to.Name && !slices.Contains(found, h) {
				found = append(found, h)
			}
		}
	}
	return found
}

var escapeOrClass = regexp.MustCompile(`\\(.)|\[\\?(.)[^]]*]`)

// keyFor returns a key that the pattern matches, odd classes aside. "*" and "?" match
// themselves, and a class matches its first character, even if that is "^".
func keyFor(pattern string) []byte { return escapeOrClass.ReplaceAll([]byte(pattern), []byte("$1$2")) }

// lowering compares one limit. Zero is no limit, and adding or removing a limit is no slip of a digit.
func lowering[T ~int64 | float64](h handover, limit string, was, is T) []string {
	if is == 0 || is >= was-is {
		return nil
	}
	return []string{h.describe(fmt.Sprintf("cuts %s from %v to %v", limit, was, is))}
}

// budgetLowering needs maxMemory only to compare a share with a size.
func budgetLowering(h handover, maxMemory int64) []string {
	was, is := h.from.TotalBytes, h.to.TotalBytes
	if was.Percent > 0 && is.Percent > 0 {
		return lowering(h, "the percentage in total_bytes", was.Percent, is.Percent)
	}
	return lowering(h, "total_bytes", was.On(maxMemory), is.On(maxMemory))
}

func (h handover) describe(change string) string {
	text := fmt.Sprintf("rule %q %s", h.to.Name, change)
	if h.from.Name != h.to.Name {
		text += fmt.Sprintf(" for keys that it takes from rule %q", h.from.Name)
	}
	return text
}

// keptAge is max_age, or how far back minid lies.
func keptAge(r *rules.Rule, now time.Time) time.Duration {
	if r.MinID.IsZero() {
		return r.MaxAge
	}
	return max(time.Second, now.Sub(time.UnixMilli(int64(r.MinID.Ms))).Round(time.Second))
}
