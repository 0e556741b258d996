package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func TestSignalEndsAStuckLoad(t *testing.T) {
	for _, command := range [][]string{{"run"}, {"check"}, {"explain", "key"}, {"plan"}, {"sweep"}} {
		for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
			t.Run(command[0]+" "+signal.String(), func(t *testing.T) {
				pipe := filepath.Join(t.TempDir(), "proxy.hcl")
				if err := syscall.Mkfifo(pipe, 0o600); err != nil {
					t.Fatal(err)
				}
				weir := exec.CommandContext(t.Context(), "weir", append([]string{"--config", pipe}, command...)...)
				if err := weir.Start(); err != nil {
					t.Fatal(err)
				}
				writer, err := os.OpenFile(pipe, os.O_WRONLY, 0) // returns once weir has opened its end
				if err != nil {
					t.Fatal(err)
				}
				defer writer.Close()
				if err := weir.Process.Signal(signal); err != nil {
					t.Fatal(err)
				}
				if _, failed := errors.AsType[*exec.ExitError](weir.Wait()); !failed {
					t.Error("weir reported success")
				}
			})
		}
	}
}
