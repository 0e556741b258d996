package daemon

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"weir/config"
	"weir/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A running is a daemon in the test's own process.
type running struct {
	t            *testing.T
	path         string
	reload, stop chan os.Signal
	wait         func() error
	proxy, admin string

	mu  sync.Mutex
	log bytes.Buffer
}

// configFor returns a file for a server, up to its rules.
func configFor(redisAddr string) string {
	return fmt.Sprintf(`
		listen { address = "127.0.0.1:0" }
		upstream {
			address = %q
		}
		admin {
			address      = "127.0.0.1:0"
			allow_reload = true
		}
	`, redisAddr)
}

// asUser has weir log in as the user that addUser makes.
func asUser(text string) string {
	return strings.Replace(text, "upstream {", "upstream {\nusername = \"weir\"\npassword = \"hunter2\"", 1)
}

func addUser(t *testing.T, server *redistest.Server, permissions ...string) {
	t.Helper()
	must(t, server.Client(t).ACLSetUser(t.Context(), "weir", append([]string{"on", ">hunter2", "~*"}, permissions...)...).Err())
}

// rule returns a rule for the keys that start with its name.
func rule(name string, settings ...string) string {
	return fmt.Sprintf("rule %q {\nmatch = \"%s*\"\nexact = true\n%s\n}\n", name, name, strings.Join(settings, "\n"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// launch starts a daemon and waits for nothing.
func launch(t *testing.T, text string) *running {
	t.Helper()
	r := &running{t: t, path: filepath.Join(t.TempDir(), "proxy.hcl"), reload: make(chan os.Signal), stop: make(chan os.Signal, 2)}
	r.rewrite(text)
	cfg, err := config.Load(r.path, config.Serving)
	must(t, err)
	outcome := make(chan error, 1)
	go func() {
		outcome <- Run(Options{Config: cfg, Path: r.path, Log: slog.New(slog.NewTextHandler(r, nil)), Reload: r.reload, Stop: r.stop})
	}()
	r.wait = sync.OnceValue(func() error { return <-outcome })
	t.Cleanup(func() {
		r.stop <- syscall.SIGTERM
		_ = r.wait()
		http.DefaultClient.CloseIdleConnections()
		if log := r.logged(); t.Failed() || strings.Contains(log, "hunter2") {
			t.Errorf("the log, which must hold no password:\n%s", log)
		}
	})
	return r
}

func listening(t *testing.T, text string) *running {
	t.Helper()
	r := launch(t, text)
	r.admin = r.awaitLog(`msg="admin listening" address=(\S+)`)[1]
	r.proxy = r.awaitLog(`msg=listening address=(\S+)`)[1]
	return r
}

func start(t *testing.T, text string) *running {
	t.Helper()
	r := listening(t, text)
	r.awaitLog(`msg=ready`)
	return r
}

func (r *running) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *running) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *running) awaitLog(pattern string) (match []string) {
	r.t.Helper()
	redistest.Eventually(r.t, "a log line like "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(r.logged())
		return match != nil
	})
	return match
}

func (r *running) rewrite(text string) {
	r.t.Helper()
	must(r.t, os.WriteFile(r.path, []byte(text), 0o600))
}

func (r *running) request(method, path string) (status int, body string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.admin+path, nil)
	must(r.t, err)
	response, err := http.DefaultClient.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(r.t, err)
	return response.StatusCode, string(text)
}

func (r *running) readiness() int {
	r.t.Helper()
	status, _ := r.request(http.MethodGet, "/-/ready")
	return status
}

func (r *running) status() string {
	r.t.Helper()
	_, body := r.request(http.MethodGet, "/api/v1/status")
	return body
}

func (r *running) metric(name string, labelPairs ...string) float64 {
	r.t.Helper()
	samples, err := redistest.Scrape(r.admin)
	must(r.t, err)
	return samples.Sum(name, labelPairs...)
}

func (r *running) awaitMetric(want float64, name string, labelPairs ...string) {
	r.t.Helper()
	redistest.Eventually(r.t, fmt.Sprint(name, labelPairs, " to be ", want), func() bool { return r.metric(name, labelPairs...) == want })
}

// client returns a single connection to the proxy, which is never replaced.
func (r *running) client() *redis.Conn {
	client := redis.NewClient(&redis.Options{Addr: r.proxy, MaxRetries: -1})
	conn := client.Conn()
	r.t.Cleanup(func() {
		conn.Close()
		client.Close()
	})
	return conn
}

// fill adds 20 entries to a stream and returns its length.
func fill(t *testing.T, client redis.Cmdable, key string) int64 {
	t.Helper()
	for range 20 {
		must(t, client.XAdd(t.Context(), &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}}).Err())
	}
	length, err := client.XLen(t.Context(), key).Result()
	must(t, err)
	return length
}

func TestReadyOnceTheFirstProbeEnds(t *testing.T) {
	server := redistest.Start(t)
	server.Freeze()
	r := listening(t, configFor(server.Addr))
	equal(t, "readiness during the first probe", r.readiness(), http.StatusServiceUnavailable)
	server.Thaw()
	r.awaitLog("msg=ready")
	equal(t, "readiness", r.readiness(), http.StatusOK)
	equal(t, "weir_upstream_up", r.metric("weir_upstream_up"), 1)
}

func TestReadyWithoutRedis(t *testing.T) {
	server := redistest.Start(t)
	server.Kill()
	r := start(t, configFor(server.Addr)+rule("s", "maxlen = 5")+rule("t", `max_age = "1h"`))
	equal(t, "readiness", r.readiness(), http.StatusOK)
	equal(t, "weir_upstream_up", r.metric("weir_upstream_up"), 0)
	r.awaitLog(`rule suspended.* rule=t fix=".* does not answer`)

	must(t, server.Restart())
	r.awaitMetric(1, "weir_upstream_up")
	r.awaitMetric(2, "weir_rule_active")
	equal(t, "length", fill(t, r.client(), "s"), 5)
}

func TestAddressInUse(t *testing.T) {
	server := redistest.Start(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for _, setting := range []string{`address = `, `address      = `} { // the listener's, then the admin port's
		text := strings.Replace(configFor(server.Addr), setting+`"127.0.0.1:0"`, fmt.Sprintf("address = %q", taken.Addr()), 1)
		contains(t, fmt.Sprint(launch(t, text).wait()), taken.Addr().String(), "address already in use")
	}
}

func TestSuspendedRuleLetsTrafficFlowAndResumes(t *testing.T) {
	server := redistest.Start(t, "--stream-node-max-entries", "1") // on 6.2, an age removes only whole nodes
	addUser(t, server, "+@all", "-time")
	r := start(t, asUser(configFor(server.Addr))+rule("aged", `max_age = "1h"`)+rule("capped", "maxlen = 5"))
	r.awaitLog(`level=ERROR msg="rule suspended.* rule=aged fix=".*\+time`)
	equal(t, "the aged rule's gauge", r.metric("weir_rule_active", "rule", "aged"), 0)
	equal(t, "the capped rule's gauge", r.metric("weir_rule_active", "rule", "capped"), 1)

	must(t, server.Client(t).XAdd(t.Context(), &redis.XAddArgs{Stream: "aged", ID: "1500000000000-0", Values: []string{"f", "v"}}).Err())
	client := r.client()
	equal(t, "length while suspended", fill(t, client, "aged"), 21)
	equal(t, "length under the other rule", fill(t, client, "capped"), 5)
	r.awaitMetric(20, "weir_xadd_total", "rule", "aged", "action", "skipped")

	addUser(t, server, "+time")
	r.awaitLog(`msg="rule active again" rule=aged`)
	r.awaitMetric(1, "weir_rule_active", "rule", "aged")
	equal(t, "length without the old entry", fill(t, client, "aged"), 40)
	equal(t, "errors logged", strings.Count(r.logged(), `msg="rule suspended`), 1)
}

func TestSweeperSuspendsAndResumes(t *testing.T) {
	server := redistest.Start(t)
	addUser(t, server, "+@all", "-xtrim")
	direct := server.Client(t)
	fill(t, direct, "idle")
	r := start(t, asUser(configFor(server.Addr))+"sweeper { interval = \"20ms\" }\n"+rule("idle", "maxlen = 5"))
	r.awaitLog(`rule suspended.* rule=idle fix=".*\+xtrim`)
	r.awaitMetric(0, "weir_rule_active")

	addUser(t, server, "+xtrim")
	r.awaitMetric(1, "weir_rule_active")
	redistest.Eventually(t, "the sweep", func() bool { return direct.XLen(t.Context(), "idle").Val() == 5 })
}

func TestDisabledSweeperDoesNotRun(t *testing.T) {
	r := start(t, configFor(redistest.Start(t).Addr)+"sweeper { enabled = false }\n"+rule("s", `max_bytes = "1MiB"`))
	if _, metrics := r.request(http.MethodGet, "/metrics"); strings.Contains(metrics, "weir_sweep_") {
		t.Error("a weir that does not sweep has the sweeper's metrics")
	}
}

func TestSentinelAndClusterAreWired(t *testing.T) {
	t.Run("sentinel", func(t *testing.T) {
		primary := redistest.Start(t)
		sentinels := redistest.StartSentinels(t, 1, primary)
		block := fmt.Sprintf("sentinel {\nmaster = %q\naddresses = %q\n}", redistest.MasterName, sentinels[0].Addr)
		r := start(t, strings.Replace(configFor("x"), `address = "x"`, block, 1)+rule("s", "maxlen = 5"))
		equal(t, "length", fill(t, r.client(), "s"), 5)

		// The server that Sentinel names goes on answering, but as a replica it gets no clients.
		must(t, primary.Client(t).Do(t.Context(), "REPLICAOF", "127.0.0.1", redistest.Start(t).Port).Err())
		r.awaitMetric(0, "weir_upstream_up")
		contains(t, r.status(), "Clients are turned away")
	})
	t.Run("cluster", func(t *testing.T) {
		seed := redistest.StartCluster(t, 1).Nodes[0]
		port, err := redistest.FreePorts(2)
		must(t, err)
		block := fmt.Sprintf("cluster {\nseeds = %q\nadvertise_host = \"127.0.0.1\"\nports = \"%d-%d\"\n}", seed.Addr, port, port+1)
		r := start(t, strings.Replace(configFor("x"), `address = "x"`, block, 1)+rule("s", "maxlen = 5"))
		client := r.client()
		equal(t, "length", fill(t, client, "s"), 5)
		contains(t, client.ClusterNodes(t.Context()).Val(), fmt.Sprintf("127.0.0.1:%d@", port))
	})
}
