package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"

	"weir/config"
)

type checkCmd struct {
	Connect bool `help:"Also ask Redis for what the rules need, and see if the journal and the archive can be written. Leaves no change."`
}

func (c *checkCmd) Run(ctx context.Context, g *globals) error {
	cfg, err := g.load(config.Serving)
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		fmt.Fprintf(os.Stderr, "%s\n\n", warning)
	}
	var found findings
	_, found.warnings = cfg.Warnings.Count()
	if c.Connect {
		found.checkJournal(cfg.Sweeper)
		err = errors.Join(checkArchive(ctx, cfg.Archive), found.checkRedis(ctx, cfg))
	}
	fmt.Printf("%s is valid: %s, %s\n", g.path,
		english.Plural(len(cfg.Rules.Rules()), "rule", ""), english.Plural(found.warnings, "warning", ""))
	if c.Connect && err == nil {
		fmt.Println("Redis has all that the rules need")
	}
	return err
}

// findings prints what the checks of --connect turn up, and counts it.
type findings struct{ errors, warnings int }

func (f *findings) fail(subject, problem string) {
	f.errors++
	fmt.Fprintf(os.Stderr, "error: %s: %s\n", subject, problem)
}

func (f *findings) warn(subject, problem string) {
	f.warnings++
	fmt.Fprintf(os.Stderr, "warning: %s: %s\n", subject, problem)
}

func (f *findings) report(serious bool, subject, problem string) {
	if serious {
		f.fail(subject, problem)
	} else {
		f.warn(subject, problem)
	}
}
