package main

import (
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"weir/config"
	"weir/internal/daemon"
	"weir/internal/threads"
)

type runCmd struct {
	LogLevel  string `default:"info" enum:"debug,info,warn,error" help:"The least that is logged: ${enum}."`
	LogFormat string `default:"text" enum:"text,json" help:"The form of log lines: ${enum}."`
}

func (c *runCmd) Run(g *globals) error {
	// Before anything slow: until it is caught, SIGHUP kills.
	reload, stop := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(reload, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log collector that goes away must not take the proxy along

	cfg, err := g.read(g.locate(), config.Serving) // the log's first line names the file, in the log's format
	if err != nil {
		return err
	}
	log, err := c.logger(os.Stderr)
	if err != nil {
		return err
	}
	if os.Getenv("GOMAXPROCS") == "" {
		threads.Manage()
	}
	// A large heap is mostly the sweeper's records of a great many streams, and need not double between collections.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// Usually the heap is so small that the collector would run for every few hundred connections.
	// It goes by the heap's size, and this adds to that without ever being touched.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	return daemon.Run(daemon.Options{Config: cfg, Path: g.path, Version: currentVersion(), Log: log, Reload: reload, Stop: stop})
}

func (c *runCmd) logger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.LogLevel)); err != nil {
		return nil, err
	}
	options := &slog.HandlerOptions{Level: level}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return slog.New(slog.NewTextHandler(w, options)), nil
}
