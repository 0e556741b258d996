package main

import (
	"cmp"
	"context"
	"fmt"

	"weir/config"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/restore"
)

type archiveRestoreCmd struct {
	selectionFlags
	Into rawKey `required:"" placeholder:"KEY" help:"The stream to write, in the same database: a new key, or that of a restore which broke off."`
}

// Validate is called by kong.
func (c *archiveRestoreCmd) Validate() error { return cmp.Or(c.validate(), c.unquote(&c.Into)) }

func (c *archiveRestoreCmd) Run(ctx context.Context, g *globals) error {
	a, err := openArchive(g)
	if err != nil {
		return err
	}
	s, err := findArchived(ctx, a, &c.selectionFlags)
	if err != nil {
		return err
	}
	job, err := new(walkFlags).open(ctx, g, config.Planning)
	if err != nil {
		return err
	}
	defer job.close()

	into := describeStream(keyspace.NewRef(c.DB, string(c.Into), nil).Clipped())
	target, err := keyspace.LocateToWrite(ctx, job.upstream, keyspace.NewPacer(job.commandsPerSecond), job.rules, c.DB, string(c.Into))
	if err != nil {
		return fmt.Errorf("%s: %s", into, display.Printable(err.Error()))
	}
	if err := restore.Vet(target, s.entries(ctx, "checking", new(faults), nil)); err != nil {
		return faults{}.report(ctx, err)
	}
	var found faults
	r, err := restore.Run(ctx, target, s.entries(ctx, "restoring", &found, nil))
	if err != nil && r.Added == 0 {
		return found.report(ctx, err)
	}

	fmt.Printf("Restored %s into %s.\n", display.Count(r.Added, "entry"), into)
	if r.Present > 0 {
		fmt.Printf("It had %s already.\n", display.Count(r.Present, "entry"))
	}
	if r == (restore.Result{}) {
		c.noteNothing()
	}
	if r.Passed.Count > 0 {
		found.add(fmt.Errorf("%s from %s on cannot be added below the stream's last ID, %s; restore into a new key",
			display.Count(r.Passed.Count, "entry"), r.Passed.First, target.Last))
	}
	if r.Outdated.Count > 0 {
		found.add(fmt.Errorf("left out %s from %s on: the stream was made again, and entries that were archived later have the same IDs; weir archive cat gives all",
			display.Count(r.Outdated.Count, "entry"), r.Outdated.First))
	}
	return found.report(ctx, err)
}
