package main

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"weir/internal/redistest"
)

const (
	archived       = "weir_archived_entries_total"
	unreadTrimmed  = "weir_unread_trimmed_entries_total"
	unaccounted    = "weir_unaccounted_entries_total"
	pendingTrimmed = "weir_pending_trimmed_entries_total"
)

const story = `weir has this rule:

    rule "orders" {
      match       = ["orders:*"]
      maxlen      = 1000
      exact       = true
      archive     = true
      hard_maxlen = 100000
    }

The same application ran twice, straight to Redis and then through weir:

    1. A billing consumer took %d orders and died before acknowledging them.
    2. A producer added %s more, with a plain XADD and no MAXLEN.
    3. Shipping, slow but alive, read %d for every %s added, and caught up at the end.
    4. Another billing consumer asked for the dead one's orders with XAUTOCLAIM.

`

const moral = `
weir kept the stream short with no change to the producer. Any trimming can remove entries that a
consumer still needs. weir counts them; protect_unacked would keep them, and the archive has a copy:
`

func report(out io.Writer, without, with outcome, samples redistest.Samples) {
	fmt.Fprintf(out, story, abandoned, humanize.Comma(flood), slowBatch, humanize.Comma(floodBatch))

	const row = "%-52s%14s%12s\n"
	fmt.Fprintf(out, row, "Seen by the application:", "without weir", "with weir")
	fmt.Fprintf(out, row, "    stream length", humanize.Comma(without.length), humanize.Comma(with.length))
	fmt.Fprintf(out, row, "    memory", humanize.Bytes(uint64(without.bytes)), humanize.Bytes(uint64(with.bytes)))
	fmt.Fprintf(out, row, "    orders that XAUTOCLAIM recovered", humanize.Comma(without.recovered), humanize.Comma(with.recovered))
	fmt.Fprintf(out, row, "    orders that billing took and lost", humanize.Comma(without.lost), humanize.Comma(with.lost))
	fmt.Fprintf(out, row, "    orders that shipping never got", humanize.Comma(without.missed), humanize.Comma(with.missed))

	const metricRow = "%-58s%10s%10s\n"
	metric := func(name, label, value, truth string) {
		series := fmt.Sprintf("    %s{%s=%q}", name, label, value)
		fmt.Fprintf(out, metricRow, series, humanize.Commaf(samples.Sum(name, label, value)), truth)
	}
	fmt.Fprintf(out, "\n"+metricRow, "Read from weir's /metrics:", "counted", "true")
	metric("weir_xadd_total", "action", "added", humanize.Comma(abandoned+flood))
	metric(archived, "rule", "orders", humanize.Comma(abandoned+flood-with.length))
	metric(pendingTrimmed, "group", billing, humanize.Comma(with.lost))
	metric(unreadTrimmed, "group", shipping, humanize.Comma(with.missed))
	if samples.Sum(unaccounted, "group", shipping) > 0 {
		metric(unaccounted, "group", shipping, "-")
		fmt.Fprintln(out, "    Unaccounted entries may have been lost. Before Redis 7.0, weir cannot always tell.")
	}
	fmt.Fprint(out, moral)
}
