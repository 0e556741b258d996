// Command bench measures weir beside direct Redis and HAProxy, and prints Markdown
// tables. It starts every server itself, on loopback, and needs Linux's /proc.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
)

func main() {
	runs := flag.Int("runs", 9, "runs of each load on each target; the median is reported")
	only := flag.String("only", "", "run only the loads whose names match this regular expression")
	flag.Parse()
	if err := run(*runs, *only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(runs int, only string) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if runs < 1 {
		return fmt.Errorf("-runs must be at least 1, not %d", runs)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := newLab(ctx)
	if err != nil {
		return err
	}
	defer l.close()
	if err := l.measureSpeed(wanted, runs); err != nil {
		return err
	}
	return l.measureMemory(wanted)
}
