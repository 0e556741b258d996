package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/plan"
)

// printRules has a line for each rule that has streams, and returns their sum.
func printRules(w io.Writer, rules []plan.Totals) (sum plan.Totals) {
	table := newTable(w, "RULE", "STREAMS", "ENTRIES", "AFTER", "MEMORY", "AFTER", "UNFINISHED AT STAKE")
	row := func(name string, t plan.Totals) {
		now, after := formatEntries(t.Entries, t.Unopened, t.Streams), formatEntries(t.Entries-t.Remove, t.Unopened, t.Streams)
		if t.Estimated && t.Remove > 0 {
			after = "~" + after
		}
		memoryAfter := formatBytes(t.Bytes)
		if t.BytesAfter != t.Bytes {
			memoryAfter = "~" + humanize.IBytes(uint64(t.BytesAfter))
		}
		table.row(name, humanize.Comma(t.Streams), now, after, formatBytes(t.Bytes), memoryAfter, formatCount(t.Unfinished, t.UnfinishedEstimated))
	}
	for _, t := range rules {
		row(labelRule(t.Rule, t.Exempt, t.Observed), t)
		sum.Add(t)
	}
	if len(rules) > 1 {
		row("total", sum)
	}
	table.end()
	return sum
}

func labelRule(name string, exempt, observed bool) string {
	switch shown := keyspace.Name(name).String(); {
	case name == "":
		return "(no rule)"
	case exempt:
		return shown + " (exempt)"
	case observed:
		return shown + " (observe)"
	default:
		return shown
	}
}

// describeFit goes by the primary that would be the fullest, since each has a limit of its own.
func describeFit(servers []plan.ServerForecast, sum plan.Totals) string {
	if len(servers) == 0 || slices.ContainsFunc(servers, func(s plan.ServerForecast) bool { return s.Used == 0 }) {
		return "Whether that fits maxmemory is not known: a primary is down, or INFO does not tell its memory."
	}
	if sum.Remove > 0 && sum.Bytes == 0 {
		return "Whether that fits maxmemory is not known: Redis refuses MEMORY USAGE."
	}
	s := slices.MaxFunc(servers, func(a, b plan.ServerForecast) int {
		return cmp.Or(cmp.Compare(fullness(a.UsedAfter, a.Max), fullness(b.UsedAfter, b.Max)), cmp.Compare(a.UsedAfter, b.UsedAfter))
	})
	subject := "Redis"
	if len(servers) > 1 {
		subject = fmt.Sprintf("The fullest of %d primaries, %s,", len(servers), s.Address)
	}
	text := fmt.Sprintf("%s uses %s and would use about %s", subject, formatBytes(s.Used), humanize.IBytes(uint64(s.UsedAfter)))
	if s.Fits == nil {
		return text + ". It has no maxmemory."
	}
	verdict := "fits"
	if !*s.Fits {
		verdict = "does not fit"
	}
	return fmt.Sprintf("%s, which %s maxmemory: %.0f%% of %s.", text, verdict, 100*fullness(s.UsedAfter, s.Max), formatBytes(s.Max))
}

func printTotal(w io.Writer, sum plan.Totals, streams []plan.Forecast) {
	var affected, archived, archivedBytes int64
	for _, s := range streams {
		archived, archivedBytes = archived+s.Archive, archivedBytes+s.ArchiveBytes
		if s.Remove > 0 || s.Expires {
			affected++
		}
	}
	fmt.Fprintf(w, "%s %s would go from %s. Nothing was changed.\n",
		formatCount(sum.Remove, sum.Estimated), english.PluralWord(int(sum.Remove), "entry", ""), display.Count(affected, "stream"))
	if archived > 0 {
		size := ""
		if archivedBytes > 0 {
			size = ", about " + formatBytes(archivedBytes) + " in Redis"
		}
		fmt.Fprintf(w, "%s of them would be archived first%s.\n", formatCount(archived, sum.Estimated), size)
	}
}
