package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"

	"weir/config"
	"weir/internal/archive"
	"weir/internal/display"
	"weir/internal/keyspace"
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

// An archivedStream is some of a stream's entries in the archive.
type archivedStream struct {
	archive   *archive.Archive
	selection archive.Selection
	segments  []archive.Segment // all the stream's
}

func findArchived(ctx context.Context, a *archive.Archive, f *selectionFlags) (*archivedStream, error) {
	segments, err := a.Segments(ctx, archive.Stream{DB: f.DB, Key: string(f.Key)})
	if err != nil {
		return nil, err
	}
	if len(segments) == 0 {
		return nil, fmt.Errorf("the archive in %s has nothing of %s; weir archive list shows what it has",
			display.Printable(a.Store.String()), describeStream(keyspace.NewRef(f.DB, string(f.Key), nil).Clipped()))
	}
	return &archivedStream{a, f.selection(), segments}, f.checkUnit(segments[0].First)
}

func (s *archivedStream) needed() int { return len(s.selection.Needs(s.segments)) }

// entries adds to found as it reads. It shows its progress, unless doing is empty. opened may be nil.
func (s *archivedStream) entries(ctx context.Context, doing string, found *faults, opened func(archive.Segment, int)) iter.Seq2[archive.Entry, error] {
	return func(yield func(archive.Entry, error) bool) {
		advance, finish := func() {}, func() {}
		if doing != "" {
			advance, finish = startProgress(doing+" segments", s.needed())
		}
		defer finish()
		s.archive.Read(ctx, archive.Reading{
			Selection: s.selection, Segments: s.segments, Report: found.add,
			Opened: func(segment archive.Segment, entries int) {
				advance()
				if opened != nil {
					opened(segment, entries)
				}
			},
		})(yield)
	}
}

// faults do not stop a command.
type faults []error

func (f *faults) add(fault error) { *f = append(*f, fault) }

// report names each, and returns what the command ends with. err is what stopped it, if anything.
func (f faults) report(ctx context.Context, err error) error {
	for _, fault := range f {
		fmt.Fprintln(os.Stderr, "error:", fault)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err == nil && len(f) > 0:
		return fmt.Errorf("finished, but for %s", display.Count(int64(len(f)), "problem"))
	}
	return err
}
