package admin

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/sweep"
	"weir/internal/upstream"
	"weir/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var testRules = rules.NewSet([]rules.Rule{
	{Name: "audit", Match: []string{"orders:audit"}, Exempt: true},
	{Name: "orders", Match: []string{"orders:*"}, MaxLen: 100},
	{Name: "jobs", Match: []string{"jobs:*"}, MaxLen: 10, ProtectUnacked: true},
	{Name: "trial", Match: []string{"trial:*"}, MaxLen: 5, Mode: rules.Observe},
	{Name: "events", Match: []string{"events:*"}, Databases: []int{2}, MaxAge: 36 * time.Hour},
})

// archiving gives the options testRules, with archive = true on the one named.
func archiving(o *Options, name string) {
	list := convert(testRules.Rules(), func(r *rules.Rule) rules.Rule { return *r })
	for i := range list {
		list[i].Archive = list[i].Name == name
	}
	set := rules.NewSet(list)
	o.Rules = func() *rules.Set { return set }
}

// cleanSweep returns the report of a sweep of testRules that has just found nothing wrong.
func cleanSweep() *sweep.Report {
	report := &sweep.Report{Started: time.Now(), Finished: time.Now(), Complete: true}
	for _, rule := range testRules.Rules() {
		report.Rules = append(report.Rules, &sweep.Totals{Rule: rule.Name, Streams: 1})
	}
	return report
}

// probed returns an upstream whose first probe has ended.
func probed(t *testing.T, config upstream.Config) *upstream.Upstream {
	t.Helper()
	u := upstream.New(config, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { u.Run(t.Context()) })
	t.Cleanup(running.Wait)
	<-u.Probed()
	return u
}

func startUpstream(t *testing.T) *upstream.Upstream {
	t.Helper()
	return probed(t, upstream.Config{Address: redistest.Start(t).Addr})
}

// healthyOptions describes a weir with nothing wrong.
func healthyOptions(u *upstream.Upstream) Options {
	m := metrics.New()
	m.ReloadSuccessful.Set(1)
	return Options{
		Address:       "127.0.0.1:0",
		Version:       "v-test",
		Metrics:       m,
		Upstream:      u,
		Log:           slog.New(slog.DiscardHandler),
		Rules:         func() *rules.Set { return testRules },
		RulesSince:    func() time.Time { return time.Time{} },
		Suspended:     func() map[string]string { return nil },
		LastSweep:     cleanSweep,
		Ready:         func() bool { return true },
		Reload:        func(bool) error { return nil },
		SweepInterval: 30 * time.Second,
	}
}

func listen(t *testing.T, opts Options) *Server {
	t.Helper()
	s, err := Listen(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.Shutdown(ctx) // reports the connections that it had to close
	})
	return s
}

// hostPort reaches s over loopback, whatever it is bound to.
func hostPort(s *Server) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.Addr().(*net.TCPAddr).Port))
}

type response struct {
	code   int
	header http.Header
	body   string
}

// call sends a request given as "GET /path", after any edits.
func call(t *testing.T, s *Server, request string, edits ...func(*http.Request)) response {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+hostPort(s)+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, edit := range edits {
		edit(req)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response{resp.StatusCode, resp.Header, string(body)}
}

func (r response) want(t *testing.T, code int, text string) {
	t.Helper()
	if r.code != code || !strings.Contains(r.body, text) {
		t.Errorf("got %d %q, want %d with %q", r.code, r.body, code, text)
	}
}

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}
