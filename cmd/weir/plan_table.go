package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"weir/internal/budget"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/plan"
)

const briefRows = 5 // of each list, without --all

// A planPrinter prints the lists that follow a plan's summary.
type planPrinter struct {
	io.Writer
	all       bool
	shortened bool
}

func printPlan(p *plan.Plan, all bool) error {
	out := bufio.NewWriter(os.Stdout)
	var sum plan.Totals
	if len(p.Rules) > 0 {
		sum = printRules(out, p.Rules)
		fmt.Fprintln(out)
	}
	switch {
	case len(p.Streams) > 0:
		printTotal(out, sum, p.Streams)
	case len(p.Failures) > 0:
		fmt.Fprintln(out, "No stream could be planned.")
	default:
		fmt.Fprintln(out, "No stream has a rule.")
	}
	fmt.Fprintln(out, describeFit(p.Servers, sum))

	lists := &planPrinter{Writer: out, all: all}
	streams := slices.Clone(p.Streams)
	slices.SortStableFunc(streams, byImportance)
	lists.streams(streams)
	lists.unfinished(streams)
	lists.expiring(streams)
	lists.problems(p.OverBudget, streams)
	lists.uncovered(p)
	var unused []string
	for _, rule := range p.UnusedRules {
		unused = append(unused, keyspace.Name(rule).String())
	}
	lists.list("Rules that match nothing", unused)
	lists.list("Passed over", describeFailures(p.Failures))

	var legend []string
	if sum.Estimated || sum.UnfinishedEstimated || sum.BytesAfter != sum.Bytes {
		legend = append(legend, "~ marks an estimate.")
	}
	if lists.shortened {
		legend = append(legend, "--all lists everything.")
	}
	if legend != nil {
		fmt.Fprintf(out, "\n%s\n", strings.Join(legend, " "))
	}
	return out.Flush()
}

// byImportance puts first what consumers would lose, then what would be freed, then what is largest.
func byImportance(a, b plan.Forecast) int {
	return cmp.Or(cmp.Compare(b.Unfinished().N, a.Unfinished().N), cmp.Compare(b.Bytes-b.BytesAfter, a.Bytes-a.BytesAfter),
		cmp.Compare(b.Remove, a.Remove), cmp.Compare(b.Bytes, a.Bytes))
}

// shorten returns how many of so many items to show, and the heading that says so.
func (p *planPrinter) shorten(heading string, total int) (string, int) {
	if p.all || total <= briefRows {
		return heading + ":", total
	}
	p.shortened = true
	return fmt.Sprintf("%s (%d of %s):", heading, briefRows, humanize.Comma(int64(total))), briefRows
}

func (p *planPrinter) list(heading string, lines []string) {
	heading, n := p.shorten(heading, len(lines))
	printList(p, heading, lines[:n])
}

func (p *planPrinter) rows(heading string, rows [][]string, columns ...string) {
	heading, n := p.shorten(heading, len(rows))
	printRows(p, heading, rows[:n], columns...)
}

func (p *planPrinter) streams(streams []plan.Forecast) {
	if !p.all && len(streams) > briefRows {
		streams, p.shortened = slices.DeleteFunc(slices.Clone(streams), func(s plan.Forecast) bool { return s.Remove == 0 && !s.Expires }), true
	}
	heading, n := p.shorten("Streams, with the most at stake first", len(streams))
	var rows [][]string
	for _, s := range streams[:n] {
		remove := formatCount(s.Remove, s.Estimated)
		switch {
		case s.Expires:
			remove += " and the key"
		case s.Remove > 0:
			remove += " (" + humanize.FtoaWithDigits(100*float64(s.Remove)/float64(s.Length), 1) + "%)"
		}
		rows = append(rows, []string{
			strconv.Itoa(s.DB), s.Key.String(), labelRule(s.Rule, s.Exempt, s.Observed),
			formatLength(s.Length, s.Unopened), formatBytes(s.Bytes), formatOldest(s), remove,
		})
	}
	printRows(p, heading, rows, "DB", "STREAM", "RULE", "LENGTH", "MEMORY", "OLDEST", "REMOVE")
}

func (p *planPrinter) unfinished(streams []plan.Forecast) {
	var rows [][]string
	for _, s := range streams {
		for _, g := range slices.SortedStableFunc(slices.Values(s.Groups), func(a, b plan.GroupForecast) int {
			return cmp.Compare(b.Unread+b.Unacked, a.Unread+a.Unacked)
		}) {
			if g.Loses() {
				rows = append(rows, groupRow(s.Ref, g))
			}
		}
	}
	p.rows("Groups that have not finished entries that would go", rows, "DB", "STREAM", "GROUP", "UNREAD", "UNACKNOWLEDGED")
}

func groupRow(s keyspace.Ref, g plan.GroupForecast) []string {
	return []string{strconv.Itoa(s.DB), s.Key.String(), g.Group.String(), formatCount(g.Unread, g.Estimated), formatCount(g.Unacked, g.Estimated)}
}

func (p *planPrinter) problems(budgets []budget.Overrun, streams []plan.Forecast) {
	over := describeOverruns(budgets)
	var warnings []string
	for _, s := range streams {
		if s.Obstacle != "" {
			over = append(over, describeStream(s.Ref)+": "+s.Obstacle.Explain(string(s.Blocker)))
		}
		for _, warning := range s.Warnings {
			warnings = append(warnings, describeStream(s.Ref)+": "+warning)
		}
	}
	p.list("Limits that would not be met", over)
	p.list("Warnings", warnings)
}

func (p *planPrinter) uncovered(of *plan.Plan) {
	if of.Unmatched == 0 {
		return
	}
	_, n := p.shorten("", int(of.Unmatched))
	var rows [][]string
	for _, s := range of.Uncovered[:n] {
		rows = append(rows, []string{strconv.Itoa(s.DB), s.Key.String(), formatLength(s.Length, s.Unopened), formatBytes(s.Bytes), formatOldest(s)})
	}
	printRows(p, "No rule covers "+display.Count(of.Unmatched, "stream")+". The largest:", rows, "DB", "STREAM", "LENGTH", "MEMORY", "OLDEST")
	if of.Uncovered[0].Unopened {
		fmt.Fprintln(p, "To read them could change what Redis evicts; weir check --connect says more.")
	}
}

// formatOldest gives the oldest entry's age or, if its ID is not a time, the ID.
func formatOldest(s plan.Forecast) string {
	switch {
	case s.Unopened:
		return "unknown"
	case s.Length == 0:
		return "-"
	case s.OldestAge == 0:
		return s.OldestID
	}
	now := time.Now()
	return humanize.RelTime(now.Add(-time.Duration(s.OldestAge*float64(time.Second))), now, "ago", "")
}

func describeOverruns(list []budget.Overrun) (lines []string) {
	for _, o := range list {
		lines = append(lines, fmt.Sprintf("rule %s has %s", keyspace.Name(o.Rule), o))
	}
	return lines
}
