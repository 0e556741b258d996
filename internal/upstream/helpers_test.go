package upstream

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A running Upstream has been probed once and lasts as long as the test.
type running struct {
	*Upstream
	stop func()

	mu     sync.Mutex
	logged strings.Builder
}

func run(t *testing.T, config Config) *running {
	t.Helper()
	r := &running{}
	r.Upstream = New(config, slog.New(slog.NewTextHandler(r, nil)))
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { r.Run(ctx) })
	r.stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(func() {
		r.stop()
		if t.Failed() {
			t.Log(r.logText())
		}
	})
	await(t, "the first probe", r.Probed())
	return r
}

func (r *running) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(p)
}

func (r *running) logText() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.String()
}

func (r *running) node() *Node { return r.Nodes()[0] }

func (r *running) wantLogged(t *testing.T, text string, times int) {
	t.Helper()
	if got := strings.Count(r.logText(), text); got != times {
		t.Errorf("logged %q %d times, want %d", text, got, times)
	}
}

// reprobe returns the outcome of a probe on a new connection.
func reprobe(t *testing.T, n *Node) Status {
	t.Helper()
	await(t, "a probe", n.current.Load().reprobe.request())
	return n.Status()
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(30 * time.Second):
		t.Fatalf("timed out waiting for %s", what)
	}
}

func dial(t *testing.T, n *Node) (net.Conn, context.Context) {
	t.Helper()
	conn, term, err := n.Dial(t.Context())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn, term
}

// wantReply sends an inline command and checks how the reply begins.
func wantReply(t *testing.T, conn net.Conn, command, want string) {
	t.Helper()
	_, err := io.WriteString(conn, command+"\r\n")
	must(t, err)
	if got, err := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(got, want) {
		t.Errorf("%s = %q, %v; want %q", command, got, err, want)
	}
}

func do(t *testing.T, s *redistest.Server, command ...any) {
	t.Helper()
	client := s.Client(t)
	defer client.Close()
	must(t, client.Do(t.Context(), command...).Err())
}

func fixed(config *tls.Config) func() *tls.Config { return func() *tls.Config { return config } }

func freeAddr(t *testing.T) string {
	t.Helper()
	addr, err := redistest.FreeAddr()
	must(t, err)
	return addr
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
