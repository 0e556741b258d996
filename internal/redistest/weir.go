package redistest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// BuildWeir builds the weir command into dir, with the product's own go.mod.
// The working directory must be inside the product's module or dev/.
func BuildWeir(dir string) (path string, err error) { return buildWeir(dir) }

func buildWeir(dir string, flags ...string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, "weir"))
	if err != nil {
		return "", err
	}
	root, err := ProductDir()
	if err != nil {
		return "", err
	}
	args := slices.Concat([]string{"-C", root, "build", "-buildvcs=false", "-o", path}, flags, []string{"./cmd/weir"})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building weir: %w\n%s", err, out)
	}
	return path, nil
}

// ProductDir returns the directory of the product's go.mod, from inside either module.
func ProductDir() (string, error) {
	var complaint strings.Builder
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "weir")
	list.Stderr = &complaint
	out, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("looking for weir's source: %w\n%s", err, &complaint)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

// testBinary is built beside the running test, where `go test` cleans up,
// and has the race detector if the test does.
var testBinary = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return buildWeir(filepath.Dir(self), "-race")
	}
	return buildWeir(filepath.Dir(self))
})

// WeirBinary returns the path of the weir command, built once for all of a package's tests.
func WeirBinary(t testing.TB) string {
	t.Helper()
	path, err := testBinary()
	must(t, err)
	return path
}

// A Weir is a `weir run` process.
type Weir struct {
	ConfigPath string // rewrite it, then send SIGHUP

	process *process
}

// LaunchWeir runs binary with the configuration hcl and extra NAME=value variables.
// It returns once weir has announced that it is ready, as it would to systemd. The caller closes it.
func LaunchWeir(binary, hcl string, env ...string) (*Weir, error) {
	dir, err := os.MkdirTemp("", "weir")
	if err != nil {
		return nil, err
	}
	w := &Weir{ConfigPath: filepath.Join(dir, "proxy.hcl")}
	if err = os.WriteFile(w.ConfigPath, []byte(hcl), 0o600); err == nil {
		err = w.run(binary, filepath.Join(dir, "notify"), env)
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}
	return w, nil
}

func (w *Weir) run(binary, socket string, env []string) error {
	notices, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		return err
	}

	cmd := exec.Command(binary, "run", "--config", w.ConfigPath)
	cmd.Env = slices.Concat(os.Environ(), []string{"GORACE=atexit_sleep_ms=0", "NOTIFY_SOCKET=" + socket}, env)
	if w.process, err = startProcess(cmd); err != nil {
		notices.Close()
		return err
	}
	var ready atomic.Bool
	go readNotices(notices, &ready)
	go func() {
		<-w.process.exited
		notices.Close()
	}()
	return w.process.await(ready.Load)
}

// readNotices reads on after weir is ready, so that its later notices neither fail nor block.
func readNotices(notices net.PacketConn, ready *atomic.Bool) {
	notice := make([]byte, 4096)
	for {
		n, _, err := notices.ReadFrom(notice)
		if err != nil {
			return
		}
		if strings.Contains(string(notice[:n]), "READY=1") {
			ready.Store(true)
		}
	}
}

// StartWeir launches a weir that lasts as long as the test. A panic or a data race in it
// fails the test, and a failed test shows its log.
func StartWeir(t testing.TB, hcl string, env ...string) *Weir {
	t.Helper()
	w, err := LaunchWeir(WeirBinary(t), hcl, env...)
	must(t, err)
	t.Cleanup(func() {
		w.Close()
		log := w.Log()
		for _, crash := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: "} {
			if strings.Contains(log, crash) {
				t.Errorf("weir reported %q", crash)
			}
		}
		if t.Failed() {
			t.Logf("weir's log:\n%s", log)
		}
	})
	return w
}

// PID returns weir's process ID.
func (w *Weir) PID() int { return w.process.cmd.Process.Pid }

// Signal sends weir a signal.
func (w *Weir) Signal(sig os.Signal) error { return w.process.cmd.Process.Signal(sig) }

// Wait waits for weir to exit, and returns nil if its status was 0.
func (w *Weir) Wait() error {
	select {
	case <-w.process.exited:
		return w.process.err
	case <-time.After(patience):
		return fmt.Errorf("weir is still running after %s", patience)
	}
}

// Log returns what weir has printed so far.
func (w *Weir) Log() string { return w.process.output.String() }

// Close kills weir if it is running, and removes its files.
func (w *Weir) Close() {
	w.process.kill()
	_ = os.RemoveAll(filepath.Dir(w.ConfigPath))
}
