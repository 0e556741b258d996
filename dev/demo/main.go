// Demo shows weir at work in front of a private Redis, both on free loopback ports.
// With -keep it leaves them running, under varied traffic, until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"weir/internal/redistest"
)

func main() {
	keep := flag.Bool("keep", false, "keep Redis, weir and some traffic running until interrupted")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Stdout, *keep)
	interrupted := ctx.Err() != nil // the usual way to end, whatever it cuts short
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, keep bool) error {
	fmt.Fprint(out, "Starting a private Redis, and weir in front of it...\n\n")
	server, err := redistest.Launch()
	if err != nil {
		return err
	}
	defer server.Close()

	// This comes before weir starts, since its sweeper would trim the stream.
	without, err := rehearse(ctx, server.Addr)
	if err != nil {
		return fmt.Errorf("without weir: %w", err)
	}

	weir, err := launchWeir(server.Addr)
	if err != nil {
		return err
	}
	defer weir.Close()

	with, err := play(ctx, weir.addr, maxLen)
	if err != nil {
		return fmt.Errorf("through weir: %w", err)
	}
	samples, err := weir.awaitCounts(ctx, with)
	if err != nil {
		return err
	}
	report(out, without, with, samples)
	if err := restore(ctx, out, weir, with); err != nil {
		return err
	}

	if !keep {
		fmt.Fprintln(out, "\nTo keep it running, with live traffic and the status page: make demo KEEP=1")
		return nil
	}
	fmt.Fprintf(out, "\nredis: %s\nweir: %s\nstatus: http://%s/\nconfig: %s\n\n", server.Addr, weir.addr, weir.adminAddr, weir.ConfigPath)
	fmt.Fprintf(out, "Traffic is flowing. Open the status page, or point any Redis client at weir.\n"+
		"To try another policy, edit the config and run: kill -HUP %d\nCtrl-C stops everything and cleans up.\n", weir.PID())
	return keepBusy(ctx, weir.addr)
}
