package daemon

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir/internal/redistest"
)

// block has a client wait for an element of the list "jobs", and returns how that ends.
func (r *running) block(server *redistest.Server) <-chan error {
	r.t.Helper()
	client, direct, outcome := r.client(), server.Client(r.t), make(chan error, 1)
	go func() { outcome <- client.BLPop(r.t.Context(), 0, "jobs").Err() }()
	redistest.Eventually(r.t, "the client to block", func() bool {
		return strings.Contains(direct.Info(r.t.Context(), "clients").Val(), "blocked_clients:1")
	})
	return outcome
}

func TestDrainDeliversWhatIsOwed(t *testing.T) {
	server := redistest.Start(t)
	r := start(t, configFor(server.Addr)+`drain_timeout = "1h"`)
	idle := r.client()
	must(t, idle.Ping(t.Context()).Err())
	busy := r.client()
	must(t, busy.Do(t.Context(), "MULTI").Err())
	equal(t, "readiness", r.readiness(), http.StatusOK) // which leaves a connection open

	r.stop <- syscall.SIGTERM
	r.awaitLog("msg=draining")
	for _, address := range []string{r.proxy, r.admin} {
		redistest.Eventually(t, address+" to be free", func() bool {
			next, err := net.Listen("tcp", address)
			return err == nil && next.Close() == nil
		})
	}
	equal(t, "readiness", r.readiness(), http.StatusServiceUnavailable)
	redistest.Eventually(t, "the idle client to be closed", func() bool {
		_, metrics := r.request(http.MethodGet, "/metrics")
		return strings.Contains(metrics, "\nweir_client_connections 1\n")
	})
	_, body := r.request(http.MethodPost, "/-/reload")
	contains(t, body, "weir is draining")

	must(t, busy.Do(t.Context(), "EXEC").Err())
	must(t, r.wait())
}

func TestDrainEndsAtTheReloadedTimeout(t *testing.T) {
	server := redistest.Start(t)
	head := configFor(server.Addr) + "sweeper { interval = \"1ms\" }\n" + rule("s", "maxlen = 5")
	r := start(t, head+`drain_timeout = "1h"`)
	r.reloads(head+`drain_timeout = "50ms"`, "")
	blocked := r.block(server)
	server.Freeze()
	defer server.Thaw()

	r.stop <- syscall.SIGTERM
	r.awaitLog("msg=stopped")
	must(t, r.wait())
	contains(t, r.logged(), "still busy after drain_timeout")
	if <-blocked == nil {
		t.Error("the blocked client got a reply that Redis never sent")
	}
}

func TestStopBeforeReady(t *testing.T) {
	server := redistest.Start(t)
	server.Freeze()
	defer server.Thaw()
	r := listening(t, configFor(server.Addr))
	r.stop <- syscall.SIGTERM
	must(t, r.wait())
	if strings.Contains(r.logged(), "msg=ready") {
		t.Error("weir turned ready while it drained")
	}
}

func TestSystemdHearsOfEachStage(t *testing.T) {
	dir, err := os.MkdirTemp("", "notify") // t.TempDir can be too long for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	must(t, err)
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", socket.LocalAddr().String())
	hears := func(pattern string) {
		t.Helper()
		notice := make([]byte, 1024)
		must(t, socket.SetReadDeadline(time.Now().Add(30*time.Second)))
		n, _, err := socket.ReadFrom(notice)
		must(t, err)
		if !regexp.MustCompile(fmt.Sprintf("^%s$", pattern)).Match(notice[:n]) {
			t.Fatalf("systemd heard %q, want %q", notice[:n], pattern)
		}
	}
	const reloading = "RELOADING=1\nMONOTONIC_USEC=[1-9][0-9]*\n"

	r := listening(t, configFor(redistest.Start(t).Addr))
	hears("READY=1\nSTATUS=Serving")
	equal(t, "readiness", r.readiness(), http.StatusOK)

	r.reload <- syscall.SIGHUP
	hears(reloading)
	hears("READY=1\nSTATUS=Serving")

	r.refuses("nonsense", "")
	hears(reloading)
	hears("READY=1\nSTATUS=.*refused")

	r.stop <- syscall.SIGTERM
	hears("STOPPING=1")
	must(t, r.wait())
}
