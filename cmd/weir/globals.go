package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"

	"weir/config"
)

// globals holds the flags that every command takes. A command's Run method may ask for it.
type globals struct {
	Config string `default:"proxy.hcl" placeholder:"FILE" help:"The configuration file (default: ${default})."`
}

// load reads the configuration. If that fails it prints the diagnostics, and the error sums them up.
func (g *globals) load(scope config.Scope) (*config.Config, error) {
	cfg, err := config.Load(g.Config, scope)
	diagnostics, ok := errors.AsType[config.Diagnostics](err)
	if !ok {
		return cfg, err
	}
	failures := 0
	for _, d := range diagnostics {
		fmt.Fprintf(os.Stderr, "%s\n\n", d)
		if !d.Warning {
			failures++
		}
	}
	return nil, fmt.Errorf("the configuration has %s", english.Plural(failures, "error", ""))
}
