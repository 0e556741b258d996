package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"weir/internal/redistest"
)

func wantNoStart(t *testing.T, s setup) {
	t.Helper()
	s.admin = ""
	w, err := redistest.LaunchWeir(redistest.WeirBinary(t), s.withDefaults(t).hcl())
	if err == nil {
		w.Close()
		t.Fatalf("weir took over %s", s.addr)
	}
	if !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(err.Error(), strings.TrimPrefix(s.addr, "unix:")) {
		t.Errorf("want exit status 1 and the path, got: %v", err)
	}
}

func TestUnixSocketsOnBothSides(t *testing.T) {
	t.Parallel()
	dir := redistest.SocketDir(t)
	front, back := filepath.Join(dir, "weir"), filepath.Join(dir, "redis")
	redistest.Start(t, "--unixsocket", back)
	w := startWeir(t, setup{addr: "unix:" + front, upstream: address("unix:" + back)})
	dial(t, w.addr).wantCapped(t, "capped:1")

	wantNoStart(t, w.setup) // the socket is in use
	dial(t, w.addr).wantCapped(t, "capped:2")

	w.Close()
	_, err := os.Stat(front)
	must(t, err) // a crash leaves the file behind
	w = startWeir(t, w.setup)
	dial(t, w.addr).wantCapped(t, "capped:3")

	must(t, w.Signal(syscall.SIGTERM))
	must(t, w.Wait())
	if _, err := os.Stat(front); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after a drain the socket is still there: %v", err)
	}

	must(t, os.WriteFile(front, []byte("precious"), 0o600))
	wantNoStart(t, w.setup)
	if text, err := os.ReadFile(front); string(text) != "precious" {
		t.Errorf("a file in the socket's place now holds %q, %v", text, err)
	}
}
