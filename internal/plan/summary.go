package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"weir/internal/display"
	"weir/internal/retention"
)

type sentences []string

func (s *sentences) say(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// summary says in a few sentences how the stream stands with its rule, what holds it back, and who loses by it.
func (in *inspector) summary() string {
	var text sentences
	switch {
	case in.Rule == "":
		text.say("No rule matches this stream, so weir leaves it alone.")
	case in.Exempt:
		text.say("The rule exempts this stream.")
	case !in.judged:
		text.say("It is not known whether the stream meets its rule.")
	default:
		in.explainLimits(&text)
		in.explainExpiries(&text)
	}
	in.explainRisk(&text)
	in.explainTrimmed(&text)
	return strings.Join(text, " ")
}

func (in *inspector) explainLimits(text *sentences) {
	if in.Observed {
		text.say("The rule only observes; this is what enforcing it would mean.")
	}
	if in.Full {
		text.say("It is at hard_maxlen, so XADDs are refused.")
	}
	switch excess := entries(in.Excess, in.ExcessEstimated); {
	case in.Expires && in.ExpiresIf != retention.Proven:
	case in.Expires:
		text.say("The last ID is older than expire_idle, so the key is due to go.")
	case in.Excess == 0 && in.Full:
		text.say("No limit removes any of its entries, finished or not: set or lower maxlen, or raise hard_maxlen.")
	case in.Excess == 0 && in.Obstacle == "":
		text.say("The stream is within its limits.")
	case in.Excess == 0:
	case in.Remove == in.Excess && in.counter.Rule.ProtectUnacked && slices.ContainsFunc(in.Groups, func(g Group) bool { return g.Expires }):
		text.say("The stream is %s over its limits, and no live group holds it back.", excess)
	case in.Remove == in.Excess && in.counter.Rule.Archive:
		text.say("The stream is %s over its limits, and no group holds it back: it is trimmed as it is archived, "+
			"which waits for flush_after, and for as long as the store fails.", excess)
	case in.Remove == in.Excess:
		text.say("The stream is %s over its limits, and no group holds it back: a sweep would trim it.", excess)
	case in.Remove == 0:
		text.say("The stream is %s over its limits.", excess)
	default:
		text.say("The stream is %s over its limits, and a sweep would remove only %s.", excess, entries(in.Remove, in.RemoveEstimated))
	}
	switch {
	case in.Hold != nil:
		in.Hold.explain(text, &in.Groups[0])
	case in.Obstacle != "" && in.Obstacle != retention.Unacked:
		text.say("The rule cannot be met: %s.", in.Obstacle.Explain(string(in.blocker)))
	}
}

func (in *inspector) explainExpiries(text *sentences) {
	var dead []Group
	var consumers int64
	for _, g := range in.Groups {
		if g.Expires {
			dead = append(dead, g)
		}
		consumers += g.ExpiringConsumers
	}
	if len(dead) > 0 {
		text.say("Under expire_groups, group %s would be destroyed %s.", dead[0].Group, dead[0].ExpiresIf.Explain())
		text.others(len(dead)-1, "is", "are", "due to go too")
	}
	if consumers > 0 {
		text.say("Under expire_consumers, %s would be deleted.", display.Count(consumers, "idle consumer"))
	}
	if in.ExpiresIf != retention.Proven {
		text.say("Under expire_idle, the key would go %s.", in.ExpiresIf.Explain())
	}
}

// explainRisk names the group that is nearest to loss, if any is near.
func (in *inspector) explainRisk(text *sentences) {
	worst := func(g Group) float64 { return max(g.Ratio, g.PendingRatio) }
	near := slices.DeleteFunc(slices.Clone(in.Groups), func(g Group) bool { return worst(g) < retention.NearLoss })
	if len(near) == 0 {
		return
	}
	g, entry := slices.MaxFunc(near, func(a, b Group) int { return cmp.Compare(worst(a), worst(b)) }), "unread"
	if g.PendingRatio > g.Ratio {
		entry = "pending"
	}
	if worst(g) >= 1 {
		text.say("Group %s is at the point of loss: its oldest %s entry can go with the next trim.", g.Group, entry)
	} else {
		text.say("Group %s is near loss: its oldest %s entry is %s of the way to being trimmed.", g.Group, entry, Percent(worst(g)))
	}
	text.others(len(near)-1, "is", "are", "at "+Percent(retention.NearLoss)+" or more")
}

// explainTrimmed names the group with the most pending entries that were trimmed, if any has some.
func (in *inspector) explainTrimmed(text *sentences) {
	hit := slices.DeleteFunc(slices.Clone(in.Groups), func(g Group) bool { return g.Trimmed == 0 })
	if len(hit) == 0 {
		return
	}
	g := slices.MaxFunc(hit, func(a, b Group) int { return cmp.Compare(a.Trimmed, b.Trimmed) })
	lost := display.Count(g.Trimmed, "pending entry")
	if g.TrimmedEstimated {
		lost = "at least " + lost
	}
	text.say("Group %s has already lost %s to a trim.", g.Group, lost)
	text.others(len(hit)-1, "has", "have", "lost some too")
}

// others says something of n further groups, if there are any.
func (s *sentences) others(n int, singular, plural, rest string) {
	if n > 0 {
		s.say("%s %s %s.", display.Count(int64(n), "other group"), english.PluralWord(n, singular, plural), rest)
	}
}

func entries(n int64, estimated bool) string {
	if estimated {
		return "about " + display.Count(n, "entry")
	}
	return display.Count(n, "entry")
}

func (h *Hold) explain(text *sentences, g *Group) {
	switch p := h.Pending; {
	case p != nil:
		text.say("Group %s holds it back: consumer %s has not acknowledged entry %s, which was delivered %s, last %s ago.",
			h.Group, p.Consumer, p.Describe(), display.Count(p.Deliveries, "time"), Span(p.Idle))
	case h.Unread != nil:
		text.say("Group %s holds it back: it has not read entry %s.", h.Group, h.Unread.Describe())
	default:
		text.say("Group %s holds it back.", h.Group)
	}
	switch {
	case h.Pending != nil:
	case g.NeverRead:
		text.say("It has never read.")
	case g.Consumers == 0:
		text.say("It has no consumers.")
	case g.LastReadEstimated:
		text.say("It has not read for at least %s.", Span(*g.LastRead))
	case g.LastRead != nil:
		text.say("It has not read for %s.", Span(*g.LastRead))
	}
	text.others(h.OtherGroups, "is", "are", "as far behind")
}

// Describe returns the ID and, if that is a time, its age.
func (e *Entry) Describe() string {
	if e.Age == 0 {
		return e.ID
	}
	return fmt.Sprintf("%s (%s old)", e.ID, Span(e.Age))
}

// Percent rounds down, so that it says 100% only once that is reached.
func Percent(ratio float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*ratio+1e-9)) }

// Span spells seconds in the two largest of the configuration's units, as in 3d4h or 12s.
func Span(seconds float64) string {
	const day = 24 * time.Hour
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return d.Truncate(time.Second).String()
	}
}
