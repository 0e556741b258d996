package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/internal/retention"
)

// summary says in a few sentences how the stream stands with its rule, and what holds it back.
func (in *inspector) summary() string {
	switch {
	case in.Rule == "":
		return "No rule matches this stream, so weir leaves it alone."
	case in.Exempt:
		return "The rule exempts this stream."
	case !in.judged:
		return "It is not known whether the stream meets its rule."
	}
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	if in.Observed {
		say("The rule only observes; this is what enforcing it would mean.")
	}
	switch excess := entries(in.Excess, in.ExcessEstimated); {
	case in.Expires:
		say("The last ID is older than expire_idle, so the key is due to go.")
	case in.Excess == 0 && in.Obstacle == "":
		say("The stream is within its limits.")
	case in.Excess == 0:
	case in.Remove == in.Excess:
		say("The stream is %s over its limits, and no group holds it back: a sweep would trim it.", excess)
	case in.Remove == 0:
		say("The stream is %s over its limits.", excess)
	default:
		say("The stream is %s over its limits, and a sweep would remove only %s.", excess, entries(in.Remove, in.RemoveEstimated))
	}
	switch {
	case in.Hold != nil:
		sentences = append(sentences, in.Hold.explain(&in.Groups[0])...)
	case in.Obstacle != "" && in.Obstacle != retention.Unacked:
		say("The rule cannot be met: %s.", in.Obstacle.Explain(string(in.blocker)))
	}
	return strings.Join(sentences, " ")
}

func entries(n int64, estimated bool) string {
	if estimated {
		return "about " + count(n, "entry")
	}
	return count(n, "entry")
}

func (h *Hold) explain(g *Group) (sentences []string) {
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	switch p := h.Pending; {
	case p != nil:
		say("Group %s holds it back: consumer %s has not acknowledged entry %s, which was delivered %s, last %s ago.",
			h.Group, p.Consumer, p.Describe(), count(p.Deliveries, "time"), Span(p.Idle))
	case h.Unread != nil:
		say("Group %s holds it back: it has not read entry %s.", h.Group, h.Unread.Describe())
	default:
		say("Group %s holds it back.", h.Group)
	}
	switch {
	case h.Pending != nil:
	case g.NeverRead:
		say("It has never read.")
	case g.Consumers == 0:
		say("It has no consumers.")
	case g.LastReadEstimated:
		say("It has not read for at least %s.", Span(*g.LastRead))
	case g.LastRead != nil:
		say("It has not read for %s.", Span(*g.LastRead))
	}
	if h.OtherGroups > 0 {
		say("%s %s as far behind.", count(int64(h.OtherGroups), "other group"), english.PluralWord(h.OtherGroups, "is", "are"))
	}
	return sentences
}

// Describe returns the ID and, if that is a time, its age.
func (e *Entry) Describe() string {
	if e.Age == 0 {
		return e.ID
	}
	return fmt.Sprintf("%s (%s old)", e.ID, Span(e.Age))
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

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
