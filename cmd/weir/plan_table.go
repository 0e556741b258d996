package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/plan"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

func printPlan(p *plan.Plan) error {
	out := bufio.NewWriter(os.Stdout)
	switch {
	case len(p.Streams) > 0:
		printRemovals(out, p.Streams)
	case len(p.Failures) > 0:
		fmt.Fprintln(out, "No stream could be planned.")
	default:
		fmt.Fprintln(out, "No stream has a rule.")
	}
	printUnfinished(out, p.Streams)
	printExpiring(out, p.Streams)

	over := describeOverruns(p.OverBudget)
	var warnings, unused []string
	for _, s := range p.Streams {
		if s.Obstacle != "" {
			over = append(over, describeStream(s.Ref)+": "+s.Obstacle.Explain(string(s.Blocker)))
		}
		for _, warning := range s.Warnings {
			warnings = append(warnings, describeStream(s.Ref)+": "+warning)
		}
	}
	for _, rule := range p.UnusedRules {
		unused = append(unused, keyspace.Name(rule).String())
	}
	printList(out, "Limits that would not be met:", over)
	printList(out, "Warnings:", warnings)
	printUncovered(out, p)
	printList(out, "Rules that match nothing:", unused)
	printFailures(out, p.Failures)
	printTotal(out, p.Streams)
	return out.Flush()
}

func printRemovals(w io.Writer, streams []plan.Forecast) {
	table := newTable(w, "DB", "STREAM", "RULE", "LENGTH", "MEMORY", "OLDEST", "REMOVE")
	for _, s := range streams {
		rule, remove := keyspace.Name(s.Rule).String(), formatCount(s.Remove, s.Estimated)
		switch {
		case s.Exempt:
			rule += " (exempt)"
		case s.Observed:
			rule += " (observe)"
		}
		switch {
		case s.Expires:
			remove += " and the key"
		case s.Remove > 0:
			remove += " (" + humanize.FtoaWithDigits(100*float64(s.Remove)/float64(s.Length), 1) + "%)"
		}
		table.row(strconv.Itoa(s.DB), s.Key.String(), rule, formatLength(s.Length, s.Unopened), formatMemory(s), formatOldest(s), remove)
	}
	table.end()
}

func printUnfinished(w io.Writer, streams []plan.Forecast) {
	var rows [][]string
	for _, s := range streams {
		if s.Remove == 0 {
			continue
		}
		for _, g := range s.Groups {
			rows = append(rows, groupRow(s.Ref, g))
		}
	}
	printRows(w, "Of the entries that would go, consumer groups have not finished:", rows, "DB", "STREAM", "GROUP", "UNREAD", "UNACKNOWLEDGED")
}

func groupRow(s keyspace.Ref, g plan.GroupForecast) []string {
	return []string{strconv.Itoa(s.DB), s.Key.String(), g.Group.String(), formatCount(g.Unread, g.Estimated), formatCount(g.Unacked, g.Estimated)}
}

func printUncovered(w io.Writer, p *plan.Plan) {
	if p.Unmatched == 0 {
		return
	}
	fmt.Fprintf(w, "\nNo rule covers %s. The largest:\n", english.Plural(int(p.Unmatched), "stream", ""))
	table := newTable(w, "DB", "STREAM", "LENGTH", "MEMORY", "OLDEST")
	for _, s := range p.Uncovered {
		table.row(strconv.Itoa(s.DB), s.Key.String(), formatLength(s.Length, s.Unopened), formatMemory(s), formatOldest(s))
	}
	table.end()
	if p.Uncovered[0].Unopened {
		fmt.Fprintln(w, "To read them could change what Redis evicts; weir check --connect says more.")
	}
}

func printTotal(w io.Writer, streams []plan.Forecast) {
	entries, affected, estimated := int64(0), 0, false
	var archived, archivedBytes int64
	for _, s := range streams {
		archived, archivedBytes = archived+s.Archive, archivedBytes+s.ArchiveBytes
		entries, estimated = entries+s.Remove, estimated || s.Estimated
		if s.Remove > 0 || s.Expires {
			affected++
		}
	}
	fmt.Fprintf(w, "\n%s %s would go from %s. Nothing was changed.\n",
		formatCount(entries, estimated), english.PluralWord(int(entries), "entry", ""), english.Plural(affected, "stream", ""))
	if archived > 0 {
		size := ""
		if archivedBytes > 0 {
			size = ", about " + humanize.IBytes(uint64(archivedBytes)) + " in Redis"
		}
		fmt.Fprintf(w, "%s of them would be archived first%s.\n", formatCount(archived, estimated), size)
	}
	if estimated {
		fmt.Fprintln(w, "~ marks an estimate.")
	}
}

func formatCount(n int64, estimated bool) string {
	if estimated {
		return "~" + humanize.Comma(n)
	}
	return humanize.Comma(n)
}

func formatLength(n int64, unopened bool) string {
	if unopened {
		return "unknown"
	}
	return humanize.Comma(n)
}

func formatMemory(s plan.Forecast) string {
	if s.Bytes == 0 {
		return "unknown"
	}
	return humanize.IBytes(uint64(s.Bytes))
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

func printList(w io.Writer, heading string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s\n  %s\n", heading, strings.Join(lines, "\n  "))
	}
}

func printRows(w io.Writer, heading string, rows [][]string, columns ...string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s\n", heading)
	t := newTable(w, columns...)
	for _, row := range rows {
		t.row(row...)
	}
	t.end()
}

// A table aligns cells, which must hold no tab or line end. Errors are left to the writer under it.
type table struct{ writer *tabwriter.Writer }

func newTable(w io.Writer, headings ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...string) { fmt.Fprintln(t.writer, strings.Join(cells, "\t")) }

func (t table) end() { _ = t.writer.Flush() }
