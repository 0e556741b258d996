package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"weir/config"
	"weir/internal/archive"
	"weir/internal/keyspace"
	"weir/internal/upstream"
	"weir/rules"
)

// walkFlags are the flags that plan and sweep share.
type walkFlags struct {
	Rule []string `placeholder:"NAME" sep:"none" help:"Only streams for which this rule wins. May be repeated."`
	Key  []rawKey `placeholder:"KEY" sep:"none" help:"Only this stream; a name, not a pattern. May be repeated."`
	DB   []int    `placeholder:"N" name:"db" help:"Only this database. May be repeated."`
	JSON bool     `name:"json" help:"Print JSON."`
}

// A rawKey keeps its bytes, which kong would make valid UTF-8 in a list of strings.
type rawKey string

// Decode implements [kong.MapperValue].
func (k *rawKey) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("key")
	*k = rawKey(token.String())
	return err
}

func (f *walkFlags) validate() error {
	if slices.ContainsFunc(f.DB, func(db int) bool { return db < 0 }) {
		return errors.New("--db must not be negative")
	}
	return nil
}

func (f *walkFlags) scope(set *rules.Set) (keyspace.Scope, error) {
	scope := keyspace.Scope{Rules: f.Rule, Databases: f.DB}
	for _, key := range f.Key {
		scope.Keys = append(scope.Keys, string(key))
	}
	for _, name := range f.Rule {
		if !slices.ContainsFunc(set.Rules(), func(r *rules.Rule) bool { return r.Name == name }) {
			return scope, fmt.Errorf("the configuration has no rule %q", name)
		}
	}
	return scope, nil
}

// A walkJob is what plan and sweep work on.
type walkJob struct {
	rules             *rules.Set
	scope             keyspace.Scope
	commandsPerSecond int
	journal           string
	archive           *archive.Archive // nil if the file, or the scope, has none
	upstream          *upstream.Upstream
	close             func()
}

// open reads the configuration and connects. The caller closes the job.
func (f *walkFlags) open(ctx context.Context, g *globals, scope config.Scope) (*walkJob, error) {
	cfg, err := g.load(scope)
	if err != nil {
		return nil, err
	}
	job := &walkJob{rules: cfg.Rules}
	if cfg.Sweeper != nil {
		job.commandsPerSecond, job.journal = cfg.Sweeper.CommandsPerSecond, cfg.Sweeper.Journal
	}
	if cfg.Archive != nil {
		if job.archive, err = archive.Open(cfg.Archive); err != nil {
			return nil, err
		}
	}
	if job.scope, err = f.scope(cfg.Rules); err != nil {
		return nil, err
	}
	job.upstream, job.close, err = connect(ctx, cfg)
	return job, err
}

// startProgress counts up to a total, or without end if that is -1, on standard error if that is a terminal.
func startProgress(doing string, total int) (advance, finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}, func() {}
	}
	bar := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(doing),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionSetRenderBlankState(total > 0),
	)
	return func() { _ = bar.Add(1) }, func() { _ = bar.Finish() }
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func describeFailures(failures []keyspace.Failure) (lines []string) {
	for _, f := range failures {
		subject := describeStream(f.Ref)
		switch {
		case f.Cause == keyspace.Missing:
			subject = f.Key.String()
		case f.Rule == "" && f.Key == "":
			subject = fmt.Sprintf("db %d on %s", f.DB, f.Server)
		}
		lines = append(lines, fmt.Sprintf("%s: %s: %s", subject, f.Cause, f.Error))
	}
	return lines
}

func describeStream(ref keyspace.Ref) string { return fmt.Sprintf("%s (db %d)", ref.Key, ref.DB) }

func errFailures(n int) error {
	if n == 0 {
		return nil
	}
	return errors.New("finished with " + english.Plural(n, "failure", ""))
}
