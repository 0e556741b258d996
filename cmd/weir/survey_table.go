package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/internal/display"
	"weir/internal/plan"
)

const briefFamilies = 20 // without --all

func printSurvey(s *plan.Survey, all bool) error {
	out := bufio.NewWriter(os.Stdout)
	fmt.Fprintln(out, describeServers(s.Servers))
	if s.Streams > 0 {
		fmt.Fprintln(out)
		printFamilies(out, s, all)
	} else if s.Failed == 0 {
		fmt.Fprintln(out, "It holds no stream.")
	}
	printList(out, "Notes:", s.Notes)
	printSome(out, "Passed over:", describeFailures(s.Failures), s.Failed)
	return out.Flush()
}

func printFamilies(w io.Writer, s *plan.Survey, all bool) {
	table := newTable(w, "FAMILY", "STREAMS", "ENTRIES", "MEMORY", "SHARE", "WRITES", "OLDEST", "IDS", "GROUPS", "CONSUMERS")
	var unopened, dead int64
	for i, f := range s.Families {
		unopened, dead = unopened+f.Unopened, dead+f.DeadGroups+f.DeadConsumers
		if !all && i >= briefFamilies {
			continue
		}
		name, entries, rate, oldest := describePattern(f.Match[0]), formatEntries(f.Entries, f.Unopened, f.Streams), formatRate(f.Rate), "-"
		if len(f.Match) > 1 {
			name = fmt.Sprintf("(%d others)", len(f.Match))
		}
		if f.OldestAge > 0 {
			oldest = plan.Span(f.OldestAge)
		}
		cells := []string{rate, oldest, cmp.Or(string(f.IDs), "-"), formatDead(f.Groups, f.DeadGroups), formatDead(f.Consumers, f.DeadConsumers)}
		if f.Unopened == f.Streams {
			cells = slices.Repeat([]string{"?"}, len(cells))
		}
		table.row(append([]string{name, humanize.Comma(f.Streams), entries, formatBytes(f.Bytes), formatShare(f.Share)}, cells...)...)
	}
	table.row("total", humanize.Comma(s.Streams), formatEntries(s.Entries, unopened, s.Streams), formatBytes(s.Bytes))
	table.end()
	fmt.Fprintln(w)
	if !all && len(s.Families) > briefFamilies {
		fmt.Fprintf(w, "These are the largest of %d families. --all lists them all.\n", len(s.Families))
	}
	if dead > 0 {
		fmt.Fprintf(w, "A consumer looks dead after %s unseen, and a group if it has work waiting and no live consumer.\n", describePeriod(deadAfter))
	}
	fmt.Fprintln(w, "--draft prints a proxy.hcl with a rule for each family.")
}

// describePattern keeps both ends of a long one.
func describePattern(glob string) string {
	const end = 20
	shown := []rune(display.Printable(glob))
	if len(shown) > 2*end+1 {
		return string(shown[:end]) + "…" + string(shown[len(shown)-end:])
	}
	return string(shown)
}

func formatShare(share float64) string {
	if share > 0 && share < 0.01 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// formatRate uses the shortest unit of time that has an entry or more.
func formatRate(perSecond float64) string {
	if perSecond == 0 {
		return "0"
	}
	for _, unit := range []struct {
		seconds float64
		name    string
	}{{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "d"}} {
		if n := perSecond * unit.seconds; n >= 1 {
			return "~" + humanize.Comma(int64(n+0.5)) + "/" + unit.name
		}
	}
	return "<1/d"
}

func formatDead(all, dead int64) string {
	if dead == 0 {
		return humanize.Comma(all)
	}
	return fmt.Sprintf("%s (%s dead)", humanize.Comma(all), humanize.Comma(dead))
}

// describeServers gives the memory of the fullest, since each primary has a limit of its own.
func describeServers(servers []plan.Server) string {
	s := slices.MaxFunc(servers, func(a, b plan.Server) int {
		return cmp.Or(cmp.Compare(fullness(a.Used, a.Max), fullness(b.Used, b.Max)), cmp.Compare(a.Used, b.Used))
	})
	text := fmt.Sprintf("%s (%s)", s.Address, display.Printable(strings.TrimSpace(s.Name+" "+s.Version)))
	if len(servers) > 1 {
		text = fmt.Sprintf("Of %d primaries, the fullest, %s,", len(servers), text)
	}
	switch {
	case s.Used == 0:
		return text + " does not tell its memory."
	case s.Max == 0:
		return fmt.Sprintf("%s uses %s, and has no maxmemory.", text, formatBytes(s.Used))
	}
	return fmt.Sprintf("%s uses %s of a maxmemory of %s, under %s.", text, formatBytes(s.Used), formatBytes(s.Max), s.Policy)
}

// fullness is 0 where there is no limit.
func fullness(used, limit int64) float64 {
	if limit == 0 {
		return 0
	}
	return float64(used) / float64(limit)
}
