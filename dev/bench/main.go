// Command bench measures weir's proxy, beside direct Redis and HAProxy, and its sweeper, and prints
// Markdown tables. It starts every server itself, on loopback, and needs Linux's /proc.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"
)

// options are the command's flags.
type options struct {
	only            *regexp.Regexp
	long, list      bool
	baseline        string
	runs, sweepRuns int
	window, timeout time.Duration
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.Func("only", "run only the rows whose names match this `regexp`", func(text string) (err error) {
		o.only, err = regexp.Compile(text)
		return err
	})
	flag.BoolVar(&o.long, "long", false, "include the rows that take five minutes or more")
	flag.BoolVar(&o.list, "list", false, "print the names of the chosen rows, and run none")
	flag.StringVar(&o.baseline, "baseline", "", "also measure this weir binary or git revision, in turns with the working tree")
	flag.IntVar(&o.runs, "runs", 9, "runs of each of the proxy's loads on each target; the median is reported")
	flag.IntVar(&o.sweepRuns, "sweep-runs", 1, "runs of each of the sweeper's rows; the median is reported")
	flag.DurationVar(&o.window, "window", 35*time.Second, "how long a steady writer writes")
	flag.DurationVar(&o.timeout, "timeout", 15*time.Minute, "when to give up one run of a sweeper's row")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	names := o.chosenNames()
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag; a regexp with spaces needs quotes", flag.Arg(0))
	case o.runs < 1 || o.sweepRuns < 1:
		return errors.New("-runs and -sweep-runs must be at least 1")
	case o.window < minWindow:
		return fmt.Errorf("-window must be at least %s, for the stream to reach its limit", minWindow)
	case len(names) == 0:
		return fmt.Errorf("no row matches %q; -list -long names them all", o.only)
	case o.list:
		for _, name := range names {
			fmt.Println(name)
		}
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "weir-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	builds, err := makeBuilds(ctx, dir, o.baseline)
	if err != nil {
		return err
	}
	if err := measureProxy(ctx, dir, builds, o); err != nil {
		return err
	}
	return measureSweeper(ctx, dir, builds, o)
}

func measureProxy(ctx context.Context, dir string, builds []build, o options) error {
	l, err := newLab(ctx, dir)
	if err != nil {
		return err
	}
	defer l.close()
	hello, err := l.client.Do(ctx, "HELLO").Result()
	if err != nil {
		return err
	}
	if fields, ok := hello.(map[any]any); ok {
		fmt.Printf("Server: %v %v\n\n", fields["server"], fields["version"])
	}
	if err := l.measureSpeed(builds, o.only, o.runs); err != nil {
		return err
	}
	if err := l.measureReads(builds, o.only, o.runs); err != nil {
		return err
	}
	return l.measureMemory(builds, o.only)
}

func (o options) chosenNames() (names []string) {
	add := func(name string) {
		if o.only.MatchString(name) {
			names = append(names, name)
		}
	}
	for _, ld := range loads {
		add(ld.name)
	}
	for _, ld := range readLoads {
		add(ld.name)
	}
	for _, m := range ordeals {
		add(m.name)
	}
	add(idleName)
	for _, t := range sweeperTables {
		for _, r := range t.chosen(o) {
			add(r.name)
		}
	}
	return names
}
