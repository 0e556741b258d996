package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/dustin/go-humanize/english"

	"weir/config"
)

// globals holds the flags that every command takes. A command's Run method may ask for it.
type globals struct {
	Config string `default:"proxy.hcl" placeholder:"FILE" help:"The configuration file (default: ${default})."`

	interrupted <-chan struct{} // nil while SIGINT and SIGTERM end the process by themselves
}

// interruptible provides the context of each command that asks for one.
// The first SIGINT or SIGTERM ends it, and the second ends the process.
func (g *globals) interruptible() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	g.interrupted = ctx.Done()
	return ctx
}

// load reads the configuration. If that fails it prints the diagnostics, and the error sums them up.
func (g *globals) load(scope config.Scope) (*config.Config, error) {
	var cfg *config.Config
	var err error
	loaded := make(chan struct{})
	go func() { // a read from a pipe or a hung mount cannot be cancelled
		defer close(loaded)
		cfg, err = config.Load(g.Config, scope)
	}()
	select {
	case <-loaded:
	case <-g.interrupted:
		return nil, errors.New("interrupted while reading the configuration")
	}
	diagnostics, ok := errors.AsType[config.Diagnostics](err)
	if !ok {
		return cfg, err
	}
	fmt.Fprintf(os.Stderr, "%s\n\n", diagnostics)
	failures, _ := diagnostics.Count()
	return nil, fmt.Errorf("the configuration has %s", english.Plural(failures, "error", ""))
}
