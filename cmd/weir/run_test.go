package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

// A process is `weir run` before a server of its own.
type process struct {
	*redistest.Weir
	server       *redistest.Server
	proxy, admin string
}

func startProcess(t *testing.T, env ...string) process {
	t.Helper()
	p := process{server: redistest.Start(t)}
	var proxyErr, adminErr, err error
	p.proxy, proxyErr = redistest.FreeAddr()
	p.admin, adminErr = redistest.FreeAddr()
	p.Weir, err = redistest.LaunchWeir("weir", fmt.Sprintf(`
		drain_timeout = "1h"
		listen { address = %q }
		upstream { address = %q }
		admin { address = %q }`, p.proxy, p.server.Addr, p.admin), env...) // TestMain puts weir on PATH
	if err := errors.Join(proxyErr, adminErr, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func (p process) signal(t *testing.T, signal os.Signal, logs string) {
	t.Helper()
	if err := p.Signal(signal); err != nil {
		t.Fatal(err)
	}
	redistest.Eventually(t, logs, func() bool { return strings.Contains(p.Log(), logs) })
}

func TestSignals(t *testing.T) {
	for _, stop := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		p := startProcess(t)
		p.signal(t, syscall.SIGHUP, "msg=reloaded")
		p.signal(t, stop, "msg=stopped")
		if err := p.Wait(); err != nil {
			t.Errorf("after %s: %v", stop, err)
		}
	}
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	p := startProcess(t)
	client := redis.NewClient(&redis.Options{Addr: p.proxy})
	defer client.Close()
	if err := client.Do(t.Context(), "MULTI").Err(); err != nil {
		t.Fatal(err)
	}
	p.signal(t, syscall.SIGTERM, "msg=draining")
	p.signal(t, os.Interrupt, "a second signal")
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); !ok || exit.ExitCode() != exitFailure {
		t.Errorf("got %v, want exit status 1", p.Wait())
	}
}

// A scrape is background work, so it sees the threads that such work gets.
func TestThreads(t *testing.T) {
	for variable, want := range map[string]float64{"GOMAXPROCS=": 4, "GOMAXPROCS=1": 1} {
		samples, err := redistest.Scrape(startProcess(t, variable).admin)
		if got := samples.Sum("go_sched_gomaxprocs_threads"); err != nil || got != want {
			t.Errorf("with %s: %v threads (%v), want %v", variable, got, err, want)
		}
	}
}

func TestLogFlags(t *testing.T) {
	var out strings.Builder
	log, err := (&runCmd{LogLevel: "warn", LogFormat: "json"}).logger(&out)
	if err != nil {
		t.Fatal(err)
	}
	log.Info("dropped")
	log.Warn("kept")
	var line struct{ Msg string }
	if err := json.Unmarshal([]byte(out.String()), &line); err != nil || line.Msg != "kept" {
		t.Errorf("got %q (%v), want one JSON line", &out, err)
	}
}
