package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"weir/internal/redistest"
)

// openTerminal returns a pseudo-terminal, and the file that reads what is written to it.
func openTerminal(t *testing.T) (terminal, screen *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { screen.Close() })
	if err := unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	if terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		t.Fatal(err)
	}
	return terminal, screen
}

func TestProgressOnATerminal(t *testing.T) {
	server := redistest.Start(t)
	if err := server.Client(t).Do(t.Context(), "XADD", "s", "*", "f", "v").Err(); err != nil {
		t.Fatal(err)
	}
	for command, doing := range map[string]string{"plan": "reading", "sweep": "sweeping", "survey": "finding"} {
		out, text := onTerminal(t, command, "--json", "--config", keepOneConfig(t, server))
		countThenBlank := regexp.MustCompile(`^[^\n]*` + doing + ` streams \(1/[^\n]*\r +\r$`)
		if !countThenBlank.Match(text) {
			t.Errorf("%s showed %q, want a count of streams that is then erased", command, text)
		}
		if !json.Valid(out) {
			t.Errorf("%s gave %q", command, out)
		}
	}
}

func TestTheArchivesProgressOnATerminal(t *testing.T) {
	server, dir := redistest.Start(t), t.TempDir()
	config := filepath.Join(dir, "proxy.hcl")
	hcl := fmt.Sprintf("upstream { address = %q }\narchive { dir = \"a\" }\nrule \"r\" {\nmatch = \"s\"\nminid = \"9\"\narchive = true\n}", server.Addr)
	err := errors.Join(os.WriteFile(config, []byte(hcl), 0o600), server.Client(t).Do(t.Context(), "XADD", "s", 1, "f", "v").Err())
	if err := errors.Join(err, exec.Command("weir", "sweep", "--config", config).Run()); err != nil {
		t.Fatal(err)
	}
	for command, doing := range map[string]string{"list": "listing", "list s": "reading", "cat s": "reading", "restore s --into t": "restoring"} {
		if _, shown := onTerminal(t, append([]string{"archive", "--config", config}, strings.Fields(command)...)...); !strings.Contains(string(shown), doing+" segments") {
			t.Errorf("%s showed %q", command, shown)
		}
	}
}

// onTerminal runs weir, and returns its output and what its standard error has shown.
func onTerminal(t *testing.T, args ...string) (out, shown []byte) {
	terminal, screen := openTerminal(t)
	read := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(screen) // ends in EIO once the terminal is closed
		read <- text
	}()
	cmd := exec.Command("weir", args...)
	cmd.Stderr = terminal
	out, err := cmd.Output()
	terminal.Close()
	if shown = <-read; err != nil {
		t.Errorf("%q: %v, after %q", args, err, shown)
	}
	return out, shown
}
