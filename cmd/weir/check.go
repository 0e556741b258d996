package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"

	"weir/config"
)

type checkCmd struct{}

func (c *checkCmd) Run(g *globals) error {
	cfg, err := g.load(config.Serving)
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		fmt.Fprintf(os.Stderr, "%s\n\n", warning)
	}
	fmt.Printf("%s is valid: %s, %s\n", g.Config,
		english.Plural(len(cfg.Rules.Rules()), "rule", ""), english.Plural(len(cfg.Warnings), "warning", ""))
	return nil
}
