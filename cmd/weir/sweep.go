package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"weir/config"
	"weir/internal/archive"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/internal/sweep"
)

type sweepCmd struct {
	walkFlags
}

// Validate is called by kong.
func (c *sweepCmd) Validate() error { return c.validate() }

// A sweepResult is what weir sweep prints.
type sweepResult struct {
	*sweep.Report
	Streams []sweep.Stream `json:"streams"` // those that were changed, lost entries or are left over their limit

	ExpiredSegments int64 `json:"expired_segments,omitempty"`
}

func (c *sweepCmd) Run(ctx context.Context, g *globals) error {
	job, err := c.open(ctx, g, config.Sweeping)
	if err != nil {
		return err
	}
	defer job.close()

	sweeper := sweep.New(sweep.Options{
		Upstream: job.upstream, Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler),
		Journal: job.journal, Archive: job.archive, CommandsPerSecond: job.commandsPerSecond,
	})
	result := sweepResult{Streams: []sweep.Stream{}}
	pruned := func() (int64, error) { return 0, nil }
	if job.archive != nil && len(c.Rule)+len(c.Key)+len(c.DB) == 0 {
		pruned = startPruning(ctx, job.archive)
	}
	advance, finish := startProgress("sweeping streams", -1)
	var unarchived int64
	var storeFailure error
	result.Report, err = sweeper.Once(ctx, job.rules, job.scope, func(s sweep.Stream) {
		advance()
		if s.Obstacle == retention.Unarchived {
			unarchived, storeFailure = unarchived+1, cmp.Or(job.archive.Err(), storeFailure)
		}
		// The table has only totals for the streams that were simply trimmed.
		if s.Obstacle != "" || len(s.Lost) > 0 || len(s.Groups) > 0 || c.JSON && (s.Trimmed > 0 || s.Expired || s.Consumers > 0) {
			result.Streams = append(result.Streams, s)
		}
	})
	finish()
	if err != nil {
		err = errors.New("interrupted; what is shown has been removed")
	}
	if unarchived > 0 {
		err = errors.Join(err, fmt.Errorf("%s could not be archived in full", display.Count(unarchived, "stream")), storeFailure)
	}
	var unpruned error
	result.ExpiredSegments, unpruned = pruned()
	err = errors.Join(err, unpruned, sweeper.Close())
	if c.JSON {
		return errors.Join(err, printJSON(result), errFailures(result.Failed))
	}
	return errors.Join(err, result.print(), errFailures(result.Failed))
}

// startPruning gets a head start, since it may make room in the store, and then goes on beside the sweep.
func startPruning(ctx context.Context, a *archive.Archive) (wait func() (int64, error)) {
	var expired int64
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		expired, err = a.Prune(ctx)
	}()
	select {
	case <-done:
	case <-time.After(a.Patience):
	}
	return func() (int64, error) {
		<-done
		return expired, err
	}
}

func (r sweepResult) print() error {
	out := bufio.NewWriter(os.Stdout)
	table := newTable(out, "RULE", "STREAMS", "TRIMMED", "EXPIRED STREAMS", "ENTRIES LEFT", "OVER LIMIT")
	for _, t := range r.Rules {
		table.row(keyspace.Name(t.Rule).String(), humanize.Comma(t.Streams), humanize.Comma(t.Trimmed),
			humanize.Comma(t.Expired), formatLength(t.Entries, t.Unopened), humanize.Comma(t.Excess))
	}
	table.end()
	printCleared(out, r)
	printArchived(out, r.Rules)
	if r.ExpiredSegments > 0 {
		fmt.Fprintf(out, "\nDeleted %s older than keep.\n", display.Count(r.ExpiredSegments, "segment"))
	}

	var lost []string
	over := describeOverruns(r.OverBudget)
	for _, s := range r.Streams {
		for _, loss := range s.Lost {
			line := fmt.Sprintf("%s: group %s lost %s", describeStream(s.Ref), loss.Group, humanize.Comma(loss.Entries))
			if s.Archived > 0 {
				line += "; weir archive restore --group gets back those that were archived"
			}
			lost = append(lost, line)
		}
		switch {
		case s.Obstacle.IsRecords():
			over = append(over, fmt.Sprintf("%s takes %s: %s", describeStream(s.Ref), humanize.IBytes(uint64(s.Bytes)), s.Obstacle.Explain(string(s.Blocker))))
		case s.Obstacle != "" && s.Obstacle != retention.Errored:
			over = append(over, describeStream(s.Ref)+": "+s.Obstacle.Explain(string(s.Blocker)))
		}
	}
	printList(out, "Entries trimmed before they were read, by this sweep or earlier:", lost)
	printList(out, "Limits not met:", over)
	printSome(out, "Passed over:", describeFailures(r.Failures), r.Failed+r.Skipped)
	fmt.Fprintf(out, "\nTook %s.\n", r.Finished.Sub(r.Started).Round(time.Millisecond))
	return out.Flush()
}

func printArchived(w io.Writer, totals []*sweep.Totals) {
	var rows [][]string
	for _, t := range totals {
		if t.Archived+t.Unarchived > 0 {
			rows = append(rows, []string{keyspace.Name(t.Rule).String(), humanize.Comma(t.Archived), humanize.Comma(t.Unarchived)})
		}
	}
	printRows(w, "The archive:", rows, "RULE", "ARCHIVED", "DROPPED WITH NO COPY")
}
