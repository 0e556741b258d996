package admin

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/sweep"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	noLists  = `"largest":null,"over_limit":null,"near_loss":null`
	noTotals = `"last_sweep":null`
)

func TestVerdictsFollowInfo(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	do := func(command string) {
		t.Helper()
		if err := server.Client(t).Do(t.Context(), convert(strings.Fields(command), func(word string) any { return word })...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	look := func(config upstream.Config) *Server { return listen(t, healthyOptions(probed(t, config))) }
	plain := upstream.Config{Address: server.Addr}

	s := look(upstream.Config{Address: server.Disguise(t, "\nloading:0", "\nloading:1")})
	wantVerdicts(t, s, "unknown unknown critical", "answers LOADING")
	call(t, s, "GET /api/v1/status").want(t, http.StatusOK, `"loading":true`)
	call(t, s, "GET /api/v1/status").want(t, http.StatusOK, noLists)

	wantVerdicts(t, look(upstream.Config{Address: server.Disguise(t, "\nmaxmemory:", "\nmaxmemorx:")}), "ok ok unknown", "how full Redis is: INFO does not say")
	do("ACL SETUSER serving on >secret +time +command")
	wantVerdicts(t, look(upstream.Config{Address: server.Addr, Username: "serving", Password: "secret"}), "unknown ok unknown", "+info")

	do("CONFIG SET maxmemory-policy allkeys-lru")
	wantVerdicts(t, look(plain), "ok ok ok", "No maxmemory is set")
	do("CONFIG SET maxmemory 100mb")
	s = look(plain)
	wantVerdicts(t, s, "warning ok ok", "allkeys-lru, can delete any stream")
	call(t, s, "GET /api/v1/status").want(t, http.StatusOK, `"memory_ratio":0.0`)
	call(t, s, "GET /api/v1/status").want(t, http.StatusOK, `"eviction_policy":"allkeys-lru"`)
	do("CONFIG SET maxmemory-policy volatile-lru")
	wantVerdicts(t, look(plain), "ok ok ok", "a stream that has a TTL")

	do("CONFIG SET maxmemory-policy noeviction")
	do("SETRANGE ballast 20000000 x")
	var used int
	if _, err := fmt.Sscan(server.Client(t).InfoMap(t.Context(), "memory").Item("Memory", "used_memory"), &used); err != nil {
		t.Fatal(err)
	}
	do(fmt.Sprint("CONFIG SET maxmemory ", used*10/9))
	wantVerdicts(t, look(plain), "ok ok warning", "% of maxmemory")
	do("CONFIG SET maxmemory 10mb")
	wantVerdicts(t, look(plain), "ok ok critical", "of 10 MiB), and refuses writes")
}

func TestFiguresGoWithTheRedisThatTheyWereOf(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	u := probed(t, upstream.Config{Address: server.Addr})
	var report atomic.Pointer[sweep.Report]
	opts := healthyOptions(u)
	opts.LastSweep = report.Load
	s := listen(t, opts)
	wantUnknown := func(levels, text string) {
		t.Helper()
		wantVerdicts(t, s, levels, text)
		r := call(t, s, "GET /api/v1/status")
		r.want(t, http.StatusOK, noLists)
		r.want(t, http.StatusOK, noTotals)
	}
	await := func(up bool) {
		u.Nodes()[0].Suspect()
		redistest.Eventually(t, "the probe", func() bool { return u.Up() == up })
	}

	before := cleanSweep()
	report.Store(before)
	server.Kill()
	await(false)
	wantUnknown("unknown unknown critical", "Redis is unreachable")
	report.Store(&sweep.Report{Started: time.Now(), Finished: time.Now(), Partial: true, Rules: []*sweep.Totals{{Rule: "orders"}}})
	wantUnknown("unknown unknown critical", "did not reach")

	report.Store(before)
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	await(true)
	wantUnknown("unknown unknown ok", "Redis has restarted")
	report.Store(cleanSweep())
	wantVerdicts(t, s, "ok ok ok", "")
}

func TestALiftedCapNamesItsProducer(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	s := listen(t, opts)
	lift := func(rule int, n int, name string) {
		r := testRules.Rules()[rule]
		opts.Metrics.XAdds(r).Add(rules.Loosened, n, 0)
		opts.Metrics.Activity.RecordOverridden(metrics.Producer{Address: "10.0.0.7", Name: name, Rule: r.Name, Loosened: true}, int64(n), time.Now())
	}
	lift(3, 5, "observed")
	opts.Metrics.XAdds(testRules.Rules()[4]).Add(rules.Replaced, 5, 0)
	wantVerdicts(t, s, "ok ok ok", "")
	lift(4, 3000, "mail\x1b")
	wantVerdicts(t, s, "warning ok ok", `Rule events replaced the cap on 3,000 XADDs from producer "mail\x1b" at 10.0.0.7 in`)
	for _, name := range []string{"", "b", "c", "d"} {
		lift(4, 1, name)
	}
	wantVerdicts(t, s, "warning ok ok", "the producer at 10.0.0.7, producer b at 10.0.0.7, and 2 more")

	for i := range maxSamples {
		s.history.add(sample{opts.Metrics.Snapshot(), time.Now().Add(time.Duration(i+1) * sampleEvery)})
	}
	wantVerdicts(t, s, "ok ok ok", "")
}

func TestEachObstacleGivesItsFigures(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	for _, obstacle := range retention.Obstacles {
		if obstacle.IsQuiet() || obstacle == retention.OverBudget {
			continue
		}
		report := cleanSweep()
		report.Rules[1].OverLimit = map[retention.Obstacle]int64{obstacle: 1}
		report.OverLimit = []sweep.Stream{{Ref: keyspace.Ref{Key: "orders:1", Rule: "orders"}, Bytes: 14 << 20, Excess: 1402, Obstacle: obstacle, Blocker: "g"}}
		opts.LastSweep = func() *sweep.Report { return report }
		want := "orders:1 has 1,402 entries too many: "
		if obstacle.IsRecords() {
			want = "orders:1 takes 14 MiB: "
		}
		if v := listen(t, opts).status(time.Now()).Verdicts.Retention; v.Level < warning || !strings.Contains(v.Findings[0].Text, want+obstacle.Explain("g")) {
			t.Errorf("%s: got %v, want %q", obstacle, v, want)
		}
	}
}

func TestABudgetThatIsNotMetNamesItsStreams(t *testing.T) {
	opts, report := healthyOptions(startUpstream(t)), cleanSweep()
	report.Rules[1].OverLimit = map[retention.Obstacle]int64{retention.OverBudget: 2}
	report.OverBudget = []budget.Overrun{{
		Rule: "orders", Server: "a:1", Budget: 1 << 20, Bytes: 3 << 20, Streams: 2, Cause: budget.Held, Enforced: true,
		Largest: []budget.Filler{{Ref: keyspace.Ref{Key: "orders:1"}, Bytes: 2 << 20}},
	}}
	opts.LastSweep = func() *sweep.Report { return report }
	s := listen(t, opts)
	wantVerdicts(t, s, "warning ok ok", "The largest: orders:1 (2.0 MiB)")
	call(t, s, "GET /api/v1/status").want(t, http.StatusOK, `"total_bytes":1048576,"bytes":3145728,"streams":2,"cause":"held"`)
}

func TestFindingsThatAreLeftOutAreCounted(t *testing.T) {
	var f findings
	for i := range maxFindings + 5 {
		f.add(warning, "Trouble", "%d", i)
	}
	if got := f.verdict("", "").Findings; len(got) != maxFindings || got[maxFindings-1].Text != "There are 6 more findings." {
		t.Errorf("got %v", got)
	}
}
