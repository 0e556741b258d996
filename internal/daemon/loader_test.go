package daemon

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"weir/internal/redistest"
)

// awaitReader returns the writing end of a pipe once somebody reads from it. Closing it ends the read.
func awaitReader(t *testing.T, pipe string) *os.File {
	t.Helper()
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	must(t, err)
	t.Cleanup(func() { writer.Close() })
	return writer
}

func TestStuckReloadHoldsUpNothing(t *testing.T) {
	server := redistest.Start(t)
	r := start(t, configFor(server.Addr))
	must(t, os.Remove(r.path))
	must(t, syscall.Mkfifo(r.path, 0o600))
	answered := make(chan string, 1)
	go func() {
		status, body := r.request(http.MethodPost, "/-/reload")
		answered <- fmt.Sprint(status, " ", body)
	}()
	awaitReader(t, r.path)

	server.Kill()
	r.awaitMetric(0, "weir_upstream_up")
	r.stop <- syscall.SIGTERM
	must(t, r.wait())
	contains(t, <-answered, "500", "weir is draining")
}

func TestStuckLoadsAreBounded(t *testing.T) {
	dir := t.TempDir()
	l := newLoader("")
	var writers []*os.File
	for i := range maxStuckLoads {
		l = &loader{path: filepath.Join(dir, fmt.Sprint(i)), timeout: time.Millisecond, reading: l.reading}
		must(t, syscall.Mkfifo(l.path, 0o600))
		_, err := l.load(t.Context())
		contains(t, fmt.Sprint(err), "took more than 1ms")
		writers = append(writers, awaitReader(t, l.path))
	}
	l = &loader{path: filepath.Join(dir, "proxy.hcl"), timeout: time.Hour, reading: l.reading}
	must(t, os.WriteFile(l.path, []byte(configFor("redis.internal:1")), 0o600))
	_, err := l.load(t.Context())
	contains(t, fmt.Sprint(err), "3 earlier reloads are still reading")

	must(t, writers[0].Close())
	redistest.Eventually(t, "a load beside two stuck ones", func() bool {
		_, err := l.load(t.Context())
		return err == nil
	})
}
