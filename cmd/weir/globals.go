package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/dustin/go-humanize/english"

	"weir/config"
)

const localConfig = "proxy.hcl"

// packagedConfig is where the packages put the file. Tests move it.
var packagedConfig = "/etc/weir/proxy.hcl"

// globals holds the flags that every command takes. A command's Run method may ask for it.
type globals struct {
	// It is a pointer so that --config "$UNSET" fails, and does not trim by another file's rules.
	Config *string `placeholder:"FILE" help:"The configuration file (default: proxy.hcl, or else /etc/weir/proxy.hcl)."`

	path        string          // of the file that load has read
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

// locate returns the path of the configuration file, which need not exist.
func (g *globals) locate() string {
	switch {
	case g.Config != nil:
		return *g.Config
	case !exists(localConfig) && exists(packagedConfig):
		return packagedConfig
	}
	return localConfig
}

// exists takes a broken link, and a file that is out of reach, to be there: reading it then says what is wrong.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// load is read, and says once if it has fallen back on the packaged file.
func (g *globals) load(scope config.Scope) (*config.Config, error) {
	path := g.locate()
	if g.Config == nil && path == packagedConfig && g.path != path {
		note("there is no ./%s, so using %s", localConfig, path)
	}
	return g.read(path, scope)
}

// note tells the user something beside a command's output.
func note(format string, args ...any) { fmt.Fprintf(os.Stderr, "note: "+format+"\n", args...) }

// read reads a configuration file. If that fails it prints the diagnostics, and the error sums them up.
func (g *globals) read(path string, scope config.Scope) (*config.Config, error) {
	if withLogin.MatchString(path) && !exists(path) { // the diagnostics would repeat it
		return nil, errors.New("--config takes a file, and there is none by that name (hidden, as it may hold a password)")
	}
	g.path = path
	var cfg *config.Config
	var err error
	loaded := make(chan struct{})
	go func() { // a read from a pipe or a hung mount cannot be cancelled
		defer close(loaded)
		cfg, err = config.Load(path, scope)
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
