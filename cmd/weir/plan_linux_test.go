package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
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
	for command, doing := range map[string]string{"plan": "reading", "sweep": "sweeping"} {
		terminal, screen := openTerminal(t)
		shown := make(chan []byte, 1)
		go func() {
			text, _ := io.ReadAll(screen) // ends in EIO once the terminal is closed
			shown <- text
		}()
		cmd := exec.Command("weir", command, "--json", "--config", keepOneConfig(t, server))
		cmd.Stderr = terminal
		out, err := cmd.Output()
		terminal.Close()

		countThenBlank := regexp.MustCompile(`^[^\n]*` + doing + ` streams \(1/[^\n]*\r +\r$`)
		if text := <-shown; !countThenBlank.Match(text) {
			t.Errorf("%s showed %q, want a count of streams that is then erased", command, text)
		}
		if err != nil || !json.Valid(out) {
			t.Errorf("%s: %v, with the output %q", command, err, out)
		}
	}
}
