package main

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"weir/internal/redistest"
)

const pollEvery = 100 * time.Millisecond

// A daemon is a `weir run` in front of a lab's Redis.
type daemon struct {
	*redistest.Weir
	addr, adminAddr string
	endpoints       string // the blocks of its configuration that a reload leaves alone
}

// startDaemon runs weir until the lab closes. hcl is its sweeper and rule blocks.
func (l *lab) startDaemon(b build, lanes bool, hcl string) (d *daemon, err error) {
	d = new(daemon)
	if d.addr, err = redistest.FreeAddr(); err != nil {
		return nil, err
	}
	if d.adminAddr, err = redistest.FreeAddr(); err != nil {
		return nil, err
	}
	d.endpoints = fmt.Sprintf("listen { address = %q }\nadmin { address = %q }\nupstream {\naddress = %q\nlanes = %t\n}\n",
		d.addr, d.adminAddr, l.redis.Addr, lanes)
	if d.Weir, err = redistest.LaunchWeir(b.binary, d.endpoints+hcl); err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, d.Close)
	return d, nil
}

const defaultSweeper = "sweeper {}\n"

// rule returns a rule for the keys that start with name and a colon.
func rule(name, limits string) string {
	return fmt.Sprintf("rule %q {\nmatch = \"%[1]s:*\"\n%s\n}\n", name, limits)
}

// reload replaces the blocks that startDaemon was given. It does not wait for the outcome.
func (d *daemon) reload(hcl string) error {
	if err := os.WriteFile(d.ConfigPath, []byte(d.endpoints+hcl), 0o600); err != nil {
		return err
	}
	return d.Signal(syscall.SIGHUP)
}

// sweepSeconds returns how long the last whole sweep took, or 0 if none has ended.
func (d *daemon) sweepSeconds() (float64, error) {
	metrics, err := redistest.Scrape(d.adminAddr)
	if err != nil || metrics.Sum("weir_sweep_last_success_timestamp_seconds") == 0 {
		return 0, err
	}
	return metrics.Sum("weir_sweep_duration_seconds"), nil
}

// awaitSweep waits for the first whole sweep, and returns how long it took.
func (l *lab) awaitSweep(d *daemon) (seconds float64, err error) {
	err = l.poll(pollEvery, func() (bool, error) {
		seconds, err = d.sweepSeconds()
		return seconds > 0, err
	})
	return seconds, err
}
