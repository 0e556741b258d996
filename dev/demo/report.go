package main

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"weir/internal/redistest"
)

const story = `weir has this rule:

    rule "orders" {
      match  = ["orders:*"]
      maxlen = 1000
      exact  = true
    }

The same application ran twice, straight to Redis and then through weir:

    1. A consumer took %d orders and died before acknowledging them.
    2. A producer added %s more, with a plain XADD and no MAXLEN.
    3. Another consumer asked for the dead one's orders with XAUTOCLAIM.

`

const moral = `
The stream stayed at its limit with no change to the producer. Any trimming can remove entries
that a consumer still needs; weir counts them, and protect_unacked = true in the rule keeps them.
`

func report(out io.Writer, without, with outcome, samples redistest.Samples) {
	fmt.Fprintf(out, story, abandoned, humanize.Comma(flood))

	const row = "%-42s%14s%12s\n"
	fmt.Fprintf(out, row, "Read from Redis:", "without weir", "with weir")
	fmt.Fprintf(out, row, "    stream length", humanize.Comma(without.length), humanize.Comma(with.length))
	fmt.Fprintf(out, row, "    memory", humanize.Bytes(uint64(without.bytes)), humanize.Bytes(uint64(with.bytes)))
	fmt.Fprintf(out, row, "    orders recovered", humanize.Comma(without.recovered), humanize.Comma(with.recovered))
	fmt.Fprintf(out, row, "    deleted references (trimmed, unacked)", humanize.Comma(without.lost()), humanize.Comma(with.lost()))

	lossMetric := "weir_xautoclaim_deleted_total"
	if with.bodiless > 0 {
		lossMetric = "weir_nil_entries_total"
	}
	const metric = "%-56s%12s\n"
	count := func(name string, labels ...string) string { return humanize.Commaf(samples.Sum(name, labels...)) }
	fmt.Fprintln(out, "\nRead from weir's /metrics:")
	fmt.Fprintf(out, metric, `    weir_xadd_total{action="added"}`, count("weir_xadd_total", "action", "added"))
	fmt.Fprintf(out, metric, fmt.Sprintf("    %s{group=%q}", lossMetric, billing), count(lossMetric, "group", billing))
	fmt.Fprint(out, moral)
}
