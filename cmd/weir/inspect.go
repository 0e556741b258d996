package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/config"
	"weir/internal/keyspace"
	"weir/internal/plan"
	"weir/rules"
)

type inspectCmd struct {
	DB   int    `name:"db" placeholder:"N" help:"The database number (default: 0)."`
	JSON bool   `name:"json" help:"Print JSON."`
	Key  rawKey `arg:"" help:"The stream; a name, not a pattern. Put -- before one that starts with a dash."`
}

// Validate is called by kong.
func (c *inspectCmd) Validate() error {
	if c.DB < 0 {
		return errors.New("--db must be 0 or more")
	}
	return nil
}

func (c *inspectCmd) Run(ctx context.Context, g *globals) error {
	job, err := new(walkFlags).open(ctx, g, config.Planning)
	if err != nil {
		return err
	}
	defer job.close()

	in, err := plan.Inspect(ctx, job.upstream, job.rules, keyspace.NewPacer(job.commandsPerSecond), nil, c.DB, string(c.Key))
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	case c.JSON:
		return printJSON(in)
	}
	out := bufio.NewWriter(os.Stdout)
	printInspection(out, in, job.rules.Match([]byte(c.Key), c.DB))
	return out.Flush()
}

func printInspection(w io.Writer, in *plan.Inspection, rule *rules.Rule) {
	estimated := in.BytesEstimated
	memory := "unknown"
	if in.Bytes > 0 {
		memory = markEstimate(humanize.IBytes(uint64(in.Bytes)), in.BytesEstimated)
	}
	printLine(w, "stream", fmt.Sprintf("%s in database %d on %s", in.Key, in.DB, in.Server))
	printLine(w, "rule", describeRule(rule))
	printLine(w, "length", humanize.Comma(in.Length))
	printLine(w, "memory", memory)
	if in.Share > 0 {
		share := "up to " + humanize.IBytes(uint64(in.Share))
		if in.Share == keyspace.LowestLevel {
			share = "only its newest node, and what is held"
		}
		printLine(w, "share", "total_bytes leaves it "+share)
	}
	if in.Oldest != nil {
		printLine(w, "oldest", in.Oldest.Describe())
	}
	printLine(w, "last ID", in.LastID)
	for _, note := range in.Notes {
		printLine(w, "note", note)
	}
	fmt.Fprintf(w, "\n%s\n\n", in.Summary)

	if len(in.Groups) == 0 {
		fmt.Fprintln(w, "The stream has no consumer groups.")
	} else {
		t := newTable(w, "GROUP", "CONSUMERS", "UNREAD", "PENDING", "NEAR LOSS", "LAST READ", "OLDEST PENDING")
		for _, g := range in.Groups {
			t.row(g.Group, humanize.Comma(g.Consumers), formatCount(g.Unread, g.UnreadEstimated), formatPending(g),
				formatRisk(g), formatLastRead(g), describePending(g.OldestPending))
			estimated = estimated || g.UnreadEstimated || g.LastReadEstimated
		}
		t.end()
	}
	if estimated {
		fmt.Fprintln(w, "\n~ marks an estimate.")
	}
}

func markEstimate(text string, estimated bool) string {
	if estimated {
		return "~" + text
	}
	return text
}

func describeRule(r *rules.Rule) string {
	if r == nil {
		return "none"
	}
	return fmt.Sprintf("%s (%s)", keyspace.Name(r.Name), describeSettings(r))
}

func formatPending(g plan.Group) string {
	switch {
	case g.Trimmed == 0:
		return humanize.Comma(g.Pending)
	case g.TrimmedEstimated:
		return fmt.Sprintf("%s (at least %s trimmed)", humanize.Comma(g.Pending), humanize.Comma(g.Trimmed))
	}
	return fmt.Sprintf("%s (%s trimmed)", humanize.Comma(g.Pending), humanize.Comma(g.Trimmed))
}

func formatRisk(g plan.Group) string {
	var shares []string
	if g.Ratio > 0 {
		shares = append(shares, plan.Percent(g.Ratio)+" unread")
	}
	if g.PendingRatio > 0 {
		shares = append(shares, plan.Percent(g.PendingRatio)+" pending")
	}
	return cmp.Or(strings.Join(shares, ", "), "-")
}

func formatLastRead(g plan.Group) string {
	switch {
	case g.NeverRead:
		return "never"
	case g.LastRead == nil:
		return "unknown"
	}
	return markEstimate(plan.Span(*g.LastRead), g.LastReadEstimated) + " ago"
}

func describePending(p *plan.Pending) string {
	if p == nil {
		return "-"
	}
	return fmt.Sprintf("%s with %s for %s, delivery %d", p.Describe(), p.Consumer, plan.Span(p.Idle), p.Deliveries)
}
