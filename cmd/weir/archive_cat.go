package main

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"

	"golang.org/x/term"

	"weir/internal/archive"
	"weir/internal/display"
)

type archiveCatCmd struct{ selectionFlags }

// Validate is called by kong.
func (c *archiveCatCmd) Validate() error { return c.validate() }

func (c *archiveCatCmd) Run(ctx context.Context, g *globals) error {
	a, err := openArchive(g)
	if err != nil {
		return err
	}
	s, err := findArchived(ctx, a, &c.selectionFlags)
	if err != nil {
		return err
	}
	doing := "reading"
	if term.IsTerminal(int(os.Stdout.Fd())) { // a bar would land among the lines
		doing = ""
	}
	var found faults
	out := bufio.NewWriter(os.Stdout)
	encoder, empty := archive.NewEncoder(printableJSON{out}, string(c.Key)), true
	for e, err := range s.entries(ctx, doing, &found, nil) {
		if err == nil {
			err = encoder.Encode(e)
		}
		if err != nil {
			return found.report(ctx, cmp.Or(out.Flush(), err))
		}
		empty = false
	}
	if empty {
		c.noteNothing()
	}
	return found.report(ctx, out.Flush())
}

// printableJSON must be written whole lines.
type printableJSON struct{ io.Writer }

func (w printableJSON) Write(line []byte) (int, error) {
	_, err := w.Writer.Write(display.JSON(line))
	return len(line), err
}
