//go:build apps

package apptest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

// Applications log in and select a database, so that each client's own handshake crosses weir.
const (
	password = "apptest"
	database = 3
)

// TestClients runs one scenario in each client. It adds to streams singly, with a MAXLEN of its own, in a
// pipeline, in a transaction and with large binary values; wakes a blocked consumer; claims five pending entries,
// three of them trimmed; and publishes to a subscriber. The application checks the replies, and this test what Redis holds.
func TestClients(t *testing.T) {
	for _, app := range []app{
		{"node", "ioredis.js", 2},
		{"node", "ioredis.js", 3},
		{"node", "node-redis.js", 2},
		{"node", "node-redis.js", 3},
		{"/usr/bin/python3", "redis_py.py", 2}, // Debian's Python and its redis-py 4, which has no RESP3
	} {
		t.Run(app.String(), func(t *testing.T) {
			// There is no sweeper, so only rewritten XADDs can trim.
			s := start(t, `rule "orders" {
				match     = ["orders:*"]
				databases = [3]
				maxlen    = 10
				exact     = true
			}`)
			app.run(t, s.addr)

			for key, want := range map[string]int64{
				"orders:single": 10, "orders:capped": 10, "orders:pipeline": 10, "orders:multi": 10,
				"orders:large": 10, "orders:claimed": 10, "uncovered": 50,
			} {
				if got, err := s.direct.XLen(t.Context(), key).Result(); got != want {
					t.Errorf("XLEN %s = %d, %v; want %d", key, got, err, want)
				}
			}
			s.expect(t, 3*50+12+13, "weir_xadd_total", "action", "added")
			s.expect(t, 50, "weir_xadd_total", "action", "replaced")
			s.expect(t, 50, "weir_xadd_total", "action", "unmatched")
			s.expect(t, 2, "weir_xautoclaim_claimed_total", "group", "billing")
			if s.server.Has(t, "spublish") {
				s.expect(t, 3, "weir_xautoclaim_deleted_total", "group", "billing")
			} else {
				s.expect(t, 3, "weir_nil_entries_total", "group", "billing")
			}
			s.expect(t, 0, "weir_untracked_connections_total")
		})
	}
}

// TestClientsAtAFullStream has each client write to a stream that is full: singly, in a pipeline beside
// another stream, and in a transaction. The application checks the errors, and that it keeps its connection.
func TestClientsAtAFullStream(t *testing.T) {
	for _, app := range []app{{"node", "ioredis-full.js", 2}, {"node", "ioredis-full.js", 3}, {"/usr/bin/python3", "redis_py_full.py", 2}} {
		t.Run(app.String(), func(t *testing.T) {
			s := start(t, `sweeper { enabled = false }
			rule "payments" {
				match           = ["payments"]
				maxlen          = 1
				protect_unacked = true
				hard_maxlen     = 2
				on_full         = "refuse"
			}`)
			app.run(t, s.addr)

			for key, want := range map[string]int64{"payments": 2, "other": 2} {
				if got, err := s.direct.XLen(t.Context(), key).Result(); got != want {
					t.Errorf("XLEN %s = %d, %v; want %d", key, got, err, want)
				}
			}
			s.expect(t, 3, "weir_xadd_total", "action", "refused") // none was sent again
		})
	}
}

// BullMQ adds its events from Lua, where only the sweeper can reach them.
func TestBullMQ(t *testing.T) {
	for _, app := range []app{{"node", "bullmq.js", 2}, {"node", "bullmq.js", 3}} {
		t.Run(app.String(), func(t *testing.T) {
			s := start(t, `sweeper { interval = "1s" }
			rule "bullmq" {
				match  = ["bull:*"]
				maxlen = 50
				exact  = true
			}`)
			app.run(t, s.addr)

			const eventsAdded = 200 * 4 // at least: added, waiting, active and completed
			redistest.Eventually(t, "the sweeper to trim the events to 50", func() bool {
				return s.direct.XLen(t.Context(), "bull:mail:events").Val() == 50 &&
					s.metric(t, "weir_sweep_trimmed_entries_total", "rule", "bullmq") >= eventsAdded-50
			})
			// The rule's pattern also matches the queue's other keys, which are not streams.
			if got, err := s.direct.ZCard(t.Context(), "bull:mail:completed").Result(); got != 201 {
				t.Errorf("completed jobs = %d, %v; want 201", got, err)
			}
			s.expect(t, 0, "weir_xadd_total")
			s.expect(t, 0, "weir_sweep_errors_total")
		})
	}
}

type app struct {
	interpreter, script string
	protocol            int
}

func (a app) String() string { return fmt.Sprintf("%s/RESP%d", a.script, a.protocol) }

func (a app) run(t *testing.T, addr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, a.interpreter, filepath.Join("testdata", a.script))
	cmd.Env = append(os.Environ(),
		fmt.Sprintf("REDIS_URL=redis://:%s@%s/%d", password, addr, database),
		fmt.Sprintf("RESP=%d", a.protocol))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// A stack is a Redis with a weir in front of it.
type stack struct {
	server          *redistest.Server
	direct          *redis.Client
	addr, adminAddr string
}

func start(t *testing.T, policy string) stack {
	t.Helper()
	server := redistest.Start(t, "--requirepass", password)
	port, err := redistest.FreePorts(2)
	if err != nil {
		t.Fatal(err)
	}
	s := stack{
		server:    server,
		direct:    redis.NewClient(&redis.Options{Addr: server.Addr, Password: password, DB: database}),
		addr:      fmt.Sprint("127.0.0.1:", port),
		adminAddr: fmt.Sprint("127.0.0.1:", port+1),
	}
	t.Cleanup(func() { s.direct.Close() })
	redistest.StartWeir(t, fmt.Sprintf(`
		listen { address = %q }
		admin { address = %q }
		upstream {
			address  = %q
			password = %q
		}
		%s`, s.addr, s.adminAddr, server.Addr, password, policy))
	return s
}

func (s stack) metric(t *testing.T, name string, labels ...string) float64 {
	t.Helper()
	samples, err := redistest.Scrape(s.adminAddr)
	if err != nil {
		t.Fatal(err)
	}
	return samples.Sum(name, labels...)
}

func (s stack) expect(t *testing.T, want float64, name string, labels ...string) {
	t.Helper()
	if got := s.metric(t, name, labels...); got != want {
		t.Errorf("%s%v = %v, want %v", name, labels, got, want)
	}
}
