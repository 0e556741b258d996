package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"weir/config"
	"weir/internal/archive"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/rules"
)

type archiveCmd struct {
	List    archiveListCmd    `cmd:"" help:"Show the streams in the archive, or one stream's segments."`
	Cat     archiveCatCmd     `cmd:"" help:"Print a stream's archived entries as JSON lines, in order."`
	Restore archiveRestoreCmd `cmd:"" help:"Put a stream's archived entries into another, under their own IDs."`
}

func openArchive(g *globals) (*archive.Archive, error) {
	cfg, err := g.load(config.ArchiveOnly)
	if err != nil {
		return nil, err
	}
	return archive.Open(cfg.Archive)
}

// selectionFlags are what cat and restore share.
type selectionFlags struct {
	Key   rawKey  `arg:"" help:"The stream; a name, not a pattern. Put -- before one that starts with a dash."`
	DB    int     `name:"db" placeholder:"N" help:"The database number (default: 0)."`
	From  *period `placeholder:"ID|TIME" help:"Only from this ID or time on, such as 1700000000000-0, 2026-03-01 or 2026-03-01T14:30Z. Without a zone it is UTC."`
	To    *period `placeholder:"ID|TIME" help:"Only up to this one, and including it."`
	Group *rawKey `placeholder:"NAME" help:"Only what this group had not read or not acknowledged."`
}

func (f *selectionFlags) validate() error {
	switch s := f.selection(); {
	case f.DB < 0:
		return errors.New("--db must be 0 or more")
	case s.From.Compare(s.To) > 0:
		return errors.New("--from lies after --to")
	}
	return nil
}

func (f *selectionFlags) stream() archive.Stream { return archive.Stream{DB: f.DB, Key: string(f.Key)} }

func (f *selectionFlags) selection() archive.Selection {
	s := archive.Everything
	s.Group = (*string)(f.Group)
	if f.From != nil {
		s.From = f.From.first
	}
	if f.To != nil {
		s.To = f.To.last
	}
	return s
}

// A period is the IDs that a text stands for: one, or those of a millisecond or a day.
type period struct{ first, last rules.ID }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *period) UnmarshalText(raw []byte) error {
	text := strings.TrimSpace(string(raw))
	if id, err := rules.ParseID(text); err == nil {
		if *p = (period{id, id}); !strings.Contains(text, "-") {
			p.last.Seq = math.MaxUint64
		}
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		t, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1))
		if err != nil || t.UnixMilli() < 0 {
			continue
		}
		end := t
		if layout == time.DateOnly {
			end = t.AddDate(0, 0, 1).Add(-time.Millisecond)
		}
		*p = period{rules.ID{Ms: uint64(t.UnixMilli())}, rules.ID{Ms: uint64(end.UnixMilli()), Seq: math.MaxUint64}}
		return nil
	}
	return fmt.Errorf("%q is neither a stream ID nor a time such as 2026-03-01T14:30:00Z", text)
}

// An archivedStream is some of a stream's entries in the archive, and what has been found wrong with them.
type archivedStream struct {
	archive *archive.Archive
	archive.Reading
	faults []error
	quiet  bool // shows no progress
}

func findArchived(ctx context.Context, a *archive.Archive, stream archive.Stream, selection archive.Selection) (*archivedStream, error) {
	segments, err := a.Segments(ctx, stream)
	if err != nil {
		return nil, err
	}
	if len(segments) == 0 {
		return nil, fmt.Errorf("the archive in %s has nothing of %s; weir archive list shows what it has",
			display.Printable(a.Store.String()), describeStream(keyspace.NewRef(stream.DB, stream.Key, nil).Clipped()))
	}
	return &archivedStream{archive: a, Reading: archive.Reading{Selection: selection, Segments: selection.Needs(segments)}}, nil
}

// entries reads them afresh for each loop, and shows its progress.
func (s *archivedStream) entries(ctx context.Context, doing string) iter.Seq[archive.Entry] {
	return func(yield func(archive.Entry) bool) {
		advance, finish := func() {}, func() {}
		if !s.quiet && len(s.Segments) > 0 {
			advance, finish = startProgress(doing+" segments", len(s.Segments))
		}
		defer finish()
		s.faults = nil
		r := s.Reading
		r.Report = func(fault error) { s.faults = append(s.faults, fault) }
		r.Opened = func(segment archive.Segment, entries int) {
			if advance(); s.Opened != nil {
				s.Opened(segment, entries)
			}
		}
		s.archive.Read(ctx, r)(yield)
	}
}

// reportFaults names each, and returns the error that sums them up.
func reportFaults(ctx context.Context, faults []error) error {
	for _, fault := range faults {
		fmt.Fprintln(os.Stderr, "error:", fault)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case len(faults) > 0:
		return fmt.Errorf("finished, but for %s", display.Count(int64(len(faults)), "problem"))
	}
	return nil
}

// noteNothing explains an empty result, which is no error.
func (f *selectionFlags) noteNothing() {
	if f.Group != nil {
		fmt.Fprintf(os.Stderr, "No selected entry is marked as unfinished by group %s.\n", keyspace.Name(*f.Group).Clipped())
	} else {
		fmt.Fprintln(os.Stderr, "No entry is selected.")
	}
}

type archiveCatCmd struct{ selectionFlags }

// Validate is called by kong.
func (c *archiveCatCmd) Validate() error { return c.validate() }

func (c *archiveCatCmd) Run(ctx context.Context, g *globals) error {
	a, err := openArchive(g)
	if err != nil {
		return err
	}
	s, err := findArchived(ctx, a, c.stream(), c.selection())
	if err != nil {
		return err
	}
	s.quiet = term.IsTerminal(int(os.Stdout.Fd())) // a bar would land among the lines
	out := bufio.NewWriter(os.Stdout)
	encoder, empty := archive.NewEncoder(printableJSON{out}, string(c.Key)), true
	for e := range s.entries(ctx, "reading") {
		if err := encoder.Encode(e); err != nil {
			return err
		}
		empty = false
	}
	if empty && ctx.Err() == nil {
		c.noteNothing()
	}
	return cmp.Or(out.Flush(), reportFaults(ctx, s.faults))
}

// printableJSON must be written whole lines.
type printableJSON struct{ io.Writer }

func (w printableJSON) Write(line []byte) (int, error) {
	_, err := w.Writer.Write(display.JSON(line))
	return len(line), err
}
