package daemon

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"weir/rules"
)

const (
	// loweringTimeout bounds the search for drastic lowerings. Its cost grows with the
	// square of the rules where thousands of them match each other's keys.
	loweringTimeout = 20 * time.Second

	maxReasonsShown = 20
)

// vetLowering returns an error unless next is known to lower no limit drastically.
func vetLowering(ctx context.Context, old, next *rules.Set, maxMemory int64) error {
	const fix = "POST /-/reload?force=true or restart"
	ctx, cancel := context.WithTimeout(ctx, loweringTimeout)
	defer cancel()
	switch lowered := drasticLowerings(ctx, old, next, time.Now(), maxMemory); {
	case lowered != nil:
		if more := len(lowered) - maxReasonsShown; more > 0 {
			lowered = append(lowered[:maxReasonsShown], fmt.Sprintf("and %d more", more))
		}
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
	for _, s := range slices.Concat(namesakes(old, next), takeovers(ctx, old, next)) {
		was, is := s.from, s.to
		lowered = append(lowered, slices.Concat(
			lowering(s, "maxlen", was.MaxLen, is.MaxLen),
			lowering(s, "hard_maxlen", was.HardMaxLen, is.HardMaxLen),
			lowering(s, "max_bytes", was.MaxBytes, is.MaxBytes),
			lowering(s, "the age that it keeps", keptAge(was, now), keptAge(is, now)),
			lowering(s, "expire_idle", was.ExpireIdle, is.ExpireIdle),
			lowering(s, "expire_consumers", was.ExpireConsumers, is.ExpireConsumers),
			lowering(s, "expire_groups", was.ExpireGroups, is.ExpireGroups),
			lowering(s, "hard_max_age", was.HardMaxAge, is.HardMaxAge),
			budgetLowering(s, maxMemory),
		)...)
		trims := is.MaxLen > 0 || keptAge(is, now) > 0 || is.Sized()
		if was.Refuses() && !is.Refuses() && (is.HardMaxLen > 0 || trims && !is.HasHold()) && was.Enforced() && is.Enforced() {
			lowered = append(lowered, s.describe("drops entries where writes were refused"))
		}
		if was.Archive && !is.Archive && was.Enforced() && is.Enforced() {
			lowered = append(lowered, s.describe("drops entries where they were archived"))
		}
	}
	return lowered
}

// A succession is an old rule and one that would follow it.
type succession struct{ from, to *rules.Rule }

func namesakes(old, next *rules.Set) (found []succession) {
	before := byName(old)
	for _, r := range next.Rules() {
		if was := before[r.Name]; was != nil {
			found = append(found, succession{was, r})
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
func takeovers(ctx context.Context, old, next *rules.Set) (found []succession) {
	seen := map[succession]bool{}
	var previous []*rules.Rule
	for _, key := range sampleKeys(old, next) {
		if ctx.Err() != nil {
			break
		}
		contenders := slices.Concat(old.Matching(key, rules.UnknownDB), next.Matching(key, rules.UnknownDB))
		if slices.Equal(contenders, previous) {
			continue
		}
		previous = contenders
		for _, db := range sampleDatabases(contenders) {
			s := succession{old.Match(key, db), next.Match(key, db)}
			if s.from.Enforced() && s.to.Enforced() && s.from.Name != s.to.Name && !seen[s] {
				found, seen[s] = append(found, s), true
			}
		}
	}
	return found
}

// sampleKeys has a star stand for a short text and a long one, in case a "?" takes the first.
func sampleKeys(old, next *rules.Set) (keys [][]byte) {
	long, seen := strings.Repeat("*", 50), map[string]bool{}
	for _, r := range slices.Concat(old.Rules(), next.Rules()) {
		for _, pattern := range r.Match {
			if !seen[pattern] {
				keys, seen[pattern] = append(keys, keyFor(pattern), keyFor(strings.ReplaceAll(pattern, "*", long))), true
			}
		}
	}
	return keys
}

// sampleDatabases returns those that the rules list, and one that they do not.
func sampleDatabases(list []*rules.Rule) []int {
	databases := []int{math.MaxInt}
	for _, r := range list {
		databases = append(databases, r.Databases...)
	}
	slices.Sort(databases)
	return slices.Compact(databases)
}

var escapeOrClass = regexp.MustCompile(`\\(.)|\[\\?(.)[^]]*]`)

// keyFor returns a key that the pattern matches, odd classes aside. "*" and "?" match
// themselves, and a class matches its first character, even if that is "^".
func keyFor(pattern string) []byte {
	if !strings.ContainsAny(pattern, `[\`) {
		return []byte(pattern)
	}
	return escapeOrClass.ReplaceAll([]byte(pattern), []byte("$1$2"))
}

// lowering compares one limit. Zero is no limit, and adding or removing a limit is no slip of a digit.
func lowering[T ~int64 | float64](s succession, limit string, was, is T) []string {
	if is == 0 || is >= was-is {
		return nil
	}
	return []string{s.describe(fmt.Sprintf("cuts %s from %v to %v", limit, was, is))}
}

// budgetLowering needs maxMemory only to compare a share with a size.
func budgetLowering(s succession, maxMemory int64) []string {
	was, is := s.from.TotalBytes, s.to.TotalBytes
	if was.Percent > 0 && is.Percent > 0 {
		return lowering(s, "the percentage in total_bytes", was.Percent, is.Percent)
	}
	return lowering(s, "total_bytes", was.On(maxMemory), is.On(maxMemory))
}

func (s succession) describe(change string) string {
	text := fmt.Sprintf("rule %q %s", s.to.Name, change)
	if s.from.Name != s.to.Name {
		text += fmt.Sprintf(" for keys that it takes from rule %q", s.from.Name)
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
