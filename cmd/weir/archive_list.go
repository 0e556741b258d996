package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"weir/internal/archive"
	"weir/internal/display"
	"weir/internal/keyspace"
)

type archiveListCmd struct {
	Key *rawKey `arg:"" optional:"" help:"A stream, whose segments are all read and checked."`
	DB  *int    `name:"db" placeholder:"N" help:"Only this database (default: all, or 0 with a key)."`
	quotedFlag
}

// Validate is called by kong.
func (c *archiveListCmd) Validate() error {
	if c.DB != nil && *c.DB < 0 {
		return errors.New("--db must be 0 or more")
	}
	return c.unquote(c.Key)
}

func (c *archiveListCmd) Run(ctx context.Context, g *globals) error {
	a, err := openArchive(g)
	if err != nil {
		return err
	}
	list := c.listStreams
	if c.Key != nil {
		list = c.listSegments
	}
	out := bufio.NewWriter(os.Stdout)
	var found faults
	err = list(ctx, out, a, &found)
	return found.report(ctx, cmp.Or(out.Flush(), err))
}

func (c *archiveListCmd) listStreams(ctx context.Context, w io.Writer, a *archive.Archive, found *faults) error {
	advance, finish := startProgress("listing segments", -1)
	holdings, err := a.Holdings(ctx, advance, found.add)
	finish()
	if err != nil {
		return err
	}
	holdings = slices.DeleteFunc(holdings, func(h *archive.Holding) bool { return c.DB != nil && h.DB != *c.DB })
	if len(holdings) == 0 {
		where := ""
		if c.DB != nil {
			where = fmt.Sprint(" of database ", *c.DB)
		}
		fmt.Fprintf(w, "The archive in %s has no streams%s.\n", display.Printable(a.Store.String()), where)
		return nil
	}
	table := newTable(w, "SEGMENTS", "SIZE", "FIRST", "LAST", "LAST WRITTEN", "DB", "STREAM") // last, so that a long key widens no other row
	for _, h := range holdings {
		table.row(humanize.Comma(h.Segments), humanize.IBytes(uint64(h.Bytes)),
			h.First.String(), h.Last.String(), h.Written.UTC().Format(time.RFC3339), strconv.Itoa(h.DB), keyspace.Name(h.Key).String())
	}
	table.end()
	return nil
}

func (c *archiveListCmd) listSegments(ctx context.Context, w io.Writer, a *archive.Archive, found *faults) error {
	s, err := findArchived(ctx, a, &selectionFlags{DB: *cmp.Or(c.DB, new(0)), Key: *c.Key})
	if err != nil {
		return err
	}
	var entries, bytes int64
	table := newTable(w, "FIRST", "LAST", "ENTRIES", "SIZE", "WRITTEN")
	opened := func(segment archive.Segment, n int) {
		count := humanize.Comma(int64(n))
		if n == 0 {
			count = "damaged"
		}
		bytes += segment.Bytes
		table.row(segment.First.String(), segment.Last.String(), count, humanize.IBytes(uint64(segment.Bytes)), segment.Written.UTC().Format(time.RFC3339))
	}
	for _, err := range s.entries(ctx, "reading", found, opened) {
		if err != nil {
			return err
		}
		entries++
	}
	table.end()
	fmt.Fprintf(w, "\n%s, each counted once, in %s of %s.\n",
		display.Count(entries, "entry"), display.Count(int64(s.needed()), "segment"), humanize.IBytes(uint64(bytes)))
	return nil
}
