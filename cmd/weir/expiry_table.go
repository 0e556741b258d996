package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/internal/display"
	"weir/internal/plan"
	"weir/internal/retention"
	"weir/internal/sweep"
)

// expiring lists the groups and consumers that would go, and the keys that go only on a condition.
func (p *planPrinter) expiring(streams []plan.Forecast) {
	var groups, consumers [][]string
	var keys []string
	for _, s := range streams {
		for _, g := range s.DeadGroups {
			groups = append(groups, append(groupRow(s.Ref, g.GroupForecast), g.If.Explain()))
		}
		for _, c := range s.IdleConsumers {
			consumers = append(consumers, []string{strconv.Itoa(s.DB), s.Key.String(), c.Group.String(), humanize.Comma(c.Count), nameSome(c)})
		}
		if s.ExpiresIf != retention.Proven {
			keys = append(keys, describeStream(s.Ref)+": "+s.ExpiresIf.Explain())
		}
	}
	p.rows("Groups that would be destroyed", groups, "DB", "STREAM", "GROUP", "UNREAD", "UNACKNOWLEDGED", "WHEN")
	p.rows("Consumers that would be deleted", consumers, "DB", "STREAM", "GROUP", "CONSUMERS", "NAMES")
	p.list("Keys that would expire, but not at first sight", keys)
}

func nameSome(c plan.IdleConsumers) string {
	const most = 5
	var names []string
	for _, name := range c.Names[:min(len(c.Names), most)] {
		names = append(names, name.String())
	}
	if c.Count > most {
		names = append(names, "and "+humanize.Comma(c.Count-most)+" more")
	}
	return strings.Join(names, ", ")
}

// printCleared lists the groups that a sweep has destroyed, and sums up the consumers.
func printCleared(w io.Writer, r sweepResult) {
	var groups, consumers []string
	for _, s := range r.Streams {
		for _, g := range s.Groups {
			groups = append(groups, describeStream(s.Ref)+": "+describeExpired(g))
		}
	}
	for _, t := range r.Rules {
		if t.ExpiredConsumers > 0 {
			consumers = append(consumers, fmt.Sprintf("%s under rule %s", humanize.Comma(t.ExpiredConsumers), display.Quote(t.Rule)))
		}
	}
	printList(w, "Groups destroyed:", groups)
	printList(w, "Consumers deleted:", consumers)
}

func describeExpired(g sweep.ExpiredGroup) string {
	text := fmt.Sprintf("group %s, with %s unread and %s unacknowledged", g.Group, humanize.Comma(g.Unread), humanize.Comma(g.Unacked))
	if g.Unaccounted > 0 {
		text += ", and up to " + humanize.Comma(g.Unaccounted) + " more"
	}
	return text
}
