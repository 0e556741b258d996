package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"go.uber.org/goleak"

	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

const patience = 60 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	capped = rules.Rule{Name: "r", Match: []string{"s*"}, MaxLen: 100}
	three  = rules.Rule{Name: "r", Match: []string{"s*"}, MaxLen: 3, Exact: true}
)

// A rig is a proxy in front of a real server.
type rig struct {
	*Server
	t     *testing.T
	redis *redistest.Server
	addr  string
	logs  lockedBuffer
}

func newRig(t *testing.T, list ...rules.Rule) *rig {
	return newRigWith(t, redistest.Start(t), nil, list...)
}

// newReplicatedRig returns a rig whose server has one replica.
func newReplicatedRig(t *testing.T) (r *rig, replica *redistest.Server) {
	primary := redistest.Start(t)
	replica = redistest.StartReplica(t, primary)
	return newRigWith(t, primary, nil, capped), replica
}

// newRigWith lets adjust, unless nil, change the options.
func newRigWith(t *testing.T, redis *redistest.Server, adjust func(*Options, *upstream.Config), list ...rules.Rule) *rig {
	t.Helper()
	r := &rig{t: t, redis: redis}
	config := upstream.Config{Address: redis.Addr}
	o := Options{
		Metrics: metrics.New(), Log: slog.New(slog.NewTextHandler(&r.logs, nil)), Rules: rules.NewSet(list),
		Lanes: true, Listeners: []Listener{{Address: "127.0.0.1:0"}},
	}
	if adjust != nil {
		adjust(&o, &config)
	}
	o.Upstream = upstream.New(config, o.Log)
	ctx, stop := context.WithCancel(context.Background())
	var probing sync.WaitGroup
	probing.Go(func() { o.Upstream.Run(ctx) })
	t.Cleanup(probing.Wait)
	t.Cleanup(stop)

	var err error
	if r.Server, err = Listen(o); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		_ = r.Shutdown(ctx)
	})
	r.addr = r.Addrs()[0].String()
	<-o.Upstream.Probed()
	return r
}

func (r *rig) dial() *wire   { return dial(r.t, r.addr) }
func (r *rig) direct() *wire { return dial(r.t, r.redis.Addr) }

// metric sums the series of a name that have the given labels.
func (r *rig) metric(name string, labelPairs ...string) int {
	r.t.Helper()
	families, err := r.metrics.Registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families...)
	if err != nil {
		r.t.Fatal(err)
	}
	return int(redistest.Samples(samples).Sum(name, labelPairs...))
}

func (r *rig) wantMetric(want int, name string, labelPairs ...string) {
	r.t.Helper()
	if got := r.metric(name, labelPairs...); got != want {
		r.t.Errorf("%s%q = %d, want %d", name, labelPairs, got, want)
	}
}

func (r *rig) awaitMetric(want int, name string, labelPairs ...string) {
	r.t.Helper()
	redistest.Eventually(r.t, fmt.Sprintf("%s%q = %d", name, labelPairs, want), func() bool { return r.metric(name, labelPairs...) == want })
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// A wire is a raw connection. It shares no parsing with the proxy, and shows
// replies as in "+OK", ":1", "text", "nil" and "[a b]".
type wire struct {
	net.Conn
	t        *testing.T
	r        *bufio.Reader
	observer *wire // a direct connection, for usesLane
}

func dial(t *testing.T, addr string) *wire {
	t.Helper()
	network := "tcp"
	if strings.HasPrefix(addr, "/") {
		network = "unix"
	}
	conn, err := net.Dial(network, addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(patience))
	return &wire{Conn: conn, t: t, r: bufio.NewReader(conn)}
}

// encode turns commands, whose arguments are separated by spaces, into multibulk form.
func encode(commands ...string) string {
	var b strings.Builder
	for _, command := range commands {
		b.WriteString(encodeArgs(strings.Split(command, " ")...))
	}
	return b.String()
}

func encodeArgs(args ...string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(&b, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return b.String()
}

func (w *wire) write(raw string) {
	w.t.Helper()
	if _, err := io.WriteString(w, raw); err != nil {
		w.t.Fatal(err)
	}
}

func (w *wire) send(commands ...string) { w.t.Helper(); w.write(encode(commands...)) }

// do sends commands in one write, and returns their replies with " | " between.
func (w *wire) do(commands ...string) string {
	w.t.Helper()
	w.send(commands...)
	replies := make([]string, len(commands))
	for i := range replies {
		replies[i] = w.read()
	}
	return strings.Join(replies, " | ")
}

// want checks that the reply to command starts with prefix.
func (w *wire) want(command, prefix string) {
	w.t.Helper()
	if got := w.do(command); !strings.HasPrefix(got, prefix) {
		w.t.Fatalf("%.100s: got %.200q, want %q", command, got, prefix)
	}
}

// wantNext checks that the next replies start with the prefixes.
func (w *wire) wantNext(prefixes ...string) {
	w.t.Helper()
	for _, prefix := range prefixes {
		if got := w.read(); !strings.HasPrefix(got, prefix) {
			w.t.Fatalf("got %.200q, want %q", got, prefix)
		}
	}
}

func (w *wire) read() string {
	w.t.Helper()
	reply, err := w.tryRead()
	if err != nil {
		w.t.Fatal(err)
	}
	return reply
}

func (w *wire) tryRead() (string, error) {
	line, err := w.r.ReadString('\n')
	if err != nil {
		return "", err
	}
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch kind := line[0]; {
	case line == "_" || line == "$-1" || line == "*-1":
		return "nil", nil
	case kind == '$' || kind == '=':
		body := make([]byte, n+2)
		_, err := io.ReadFull(w.r, body)
		return string(body[:n]), err
	case strings.IndexByte("*~>%|", kind) >= 0:
		if kind == '%' || kind == '|' {
			n *= 2
		}
		elements := make([]string, n)
		for i := range elements {
			if elements[i], err = w.tryRead(); err != nil {
				return "", err
			}
		}
		return strings.TrimPrefix(line[:1], "*") + "[" + strings.Join(elements, " ") + "]", nil
	}
	return line, nil
}

// rest returns all that comes until the connection closes.
func (w *wire) rest() string {
	w.t.Helper()
	rest, err := io.ReadAll(w.r)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the connection stays open after %.200q", rest)
	}
	return string(rest)
}

func (w *wire) wantClosed() {
	w.t.Helper()
	if rest := w.rest(); rest != "" {
		w.t.Fatalf("got %.200q before the close", rest)
	}
}

func (w *wire) closeWrite() { w.Conn.(*net.TCPConn).CloseWrite() }

// await repeats a command until its reply contains text.
func (w *wire) await(command, text string) {
	w.t.Helper()
	redistest.Eventually(w.t, command+" to show "+text, func() bool { return strings.Contains(w.do(command), text) })
}
