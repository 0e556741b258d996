package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// A table aligns cells, which must hold no tab or line end. Errors are left to the writer under it.
type table struct{ writer *tabwriter.Writer }

func newTable(w io.Writer, headings ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...string) { fmt.Fprintln(t.writer, strings.Join(cells, "\t")) }

func (t table) end() { _ = t.writer.Flush() }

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

func printList(w io.Writer, heading string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s\n  %s\n", heading, strings.Join(lines, "\n  "))
	}
}

// printSome is printList for the first of so many lines.
func printSome(w io.Writer, heading string, lines []string, total int) {
	printList(w, heading, lines)
	if more := total - len(lines); more > 0 {
		fmt.Fprintf(w, "  and %s more\n", humanize.Comma(int64(more)))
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

// formatEntries gives the entries of so many streams, of which some were left unopened.
func formatEntries(n, unopened, streams int64) string {
	if 0 < unopened && unopened < streams {
		return humanize.Comma(n) + "+"
	}
	return formatLength(n, unopened > 0)
}

func formatBytes(n int64) string {
	if n == 0 {
		return "unknown"
	}
	return humanize.IBytes(uint64(n))
}
