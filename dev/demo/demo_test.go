package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"weir/internal/redistest"
)

// watchTempDir fails the test if the demo leaves a file behind.
func watchTempDir(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
			t.Errorf("left behind: %v, %v", left, err)
		}
	})
}

func TestReport(t *testing.T) {
	watchTempDir(t)
	var out strings.Builder
	if err := run(t.Context(), &out, false); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		`stream length +20,050 +1,000`,
		`orders that XAUTOCLAIM recovered +50 +0`,
		`orders that billing took and lost +0 +50`,
		`orders that shipping never got +0 +17,550`,
		`weir_xadd_total{action="added"} +20,050 +20,050`,
		`weir_archived_entries_total{rule="orders"} +19,050 +19,050`,
		`weir_pending_trimmed_entries_total{group="billing"} +50 +50`,
		`weir_unread_trimmed_entries_total{group="shipping"} +17,550 +17,550`,
		`\$ weir archive restore orders:eu --group billing --to \d+-\d+ --into recovered:orders:eu`,
		`Restored 50 entries into recovered:orders:eu \(db 0\)\.`,
		`All 50 orders .* byte for byte\.`,
	} {
		if !regexp.MustCompile(`(?m)^ *` + line + `$`).MatchString(out.String()) {
			t.Errorf("no line matches %q in:\n%s", line, &out)
		}
	}
}

func TestKeep(t *testing.T) {
	watchTempDir(t)
	ctx, interrupt := context.WithCancel(t.Context())
	out, w := io.Pipe()
	ended := make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = run(ctx, w, true)
		w.Close()
	}()
	stop := func() { interrupt(); <-ended }
	defer stop()

	printed := map[string]string{}
	for lines := bufio.NewScanner(out); lines.Scan() && !strings.HasPrefix(lines.Text(), "Ctrl-C"); {
		name, value, _ := strings.Cut(lines.Text(), ": ")
		printed[name] = value
	}
	if printed["status"] == "" {
		stop()
		t.Fatalf("the demo printed no status address, and ended with: %v", err)
	}
	admin := strings.TrimSuffix(strings.TrimPrefix(printed["status"], "http://"), "/")

	for _, series := range [][]string{
		{"weir_xadd_total", "rule", "clicks", "action", "added"},
		{"weir_xadd_total", "rule", "logs", "action", "replaced"},
		{"weir_xadd_total", "rule", "telemetry", "mode", "observe"},
		{"weir_xadd_total", "action", "exempt"},
		{"weir_xadd_total", "action", "unmatched"},
		{"weir_xadd_errors_total"},
		{"weir_xautoclaim_claimed_total", "group", billing},
		{"weir_streams", "rule", "payments"},
		{"weir_group_backlog_ratio", "group", "shipping"},
	} {
		redistest.Eventually(t, strings.Join(series, " "), func() bool {
			samples, err := redistest.Scrape(admin)
			return err == nil && samples.Sum(series[0], series[1:]...) > 0
		})
	}

	stop()
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the demo ended with %v, want it to run until interrupted", err)
	}
	for _, addr := range []string{printed["redis"], printed["weir"], admin} {
		l, err := net.Listen("tcp", addr)
		if err != nil || l.Addr().String() != addr {
			t.Fatalf("%q is not a port that the demo has given up: %v", addr, err)
		}
		l.Close()
	}
}
