package sweep

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

var keepOne = rules.Rule{MaxLen: 1, Exact: true}

// in returns the fixture with its client in another database.
func (f *fixture) in(db int) *fixture {
	other := *f
	other.redis = redis.NewClient(&redis.Options{Addr: f.server.Addr, DB: db})
	f.Cleanup(func() { other.redis.Close() })
	return &other
}

func TestRuleOrderAndDatabases(t *testing.T) {
	for _, permissions := range []string{"allkeys +@all", "allkeys +@all -@dangerous"} {
		f := start(t)
		f.login(permissions)
		binary := "s:\xff\x00\r\n name"
		databases := map[int]*fixture{0: f, 3: f.in(3), 15: f.in(15)}
		for _, db := range databases {
			for _, key := range []string{"s:exempt", "s:observed", binary, "", "other"} {
				db.fill(key, 1, 10, 1)
			}
			db.do("SET s:string v")
		}
		f.sweep(
			rules.Rule{Name: "exempt", Match: []string{"s:exempt"}, Exempt: true},
			rules.Rule{Name: "observed", Match: []string{"s:o*"}, MaxLen: 4, Mode: rules.Observe},
			rules.Rule{Name: "three", Match: []string{"s:*"}, Databases: []int{3}, MaxLen: 3, Exact: true},
			rules.Rule{Match: []string{"s:*", ""}, MaxLen: 5, Exact: true},
		)
		for index, db := range databases {
			want := []int64{10, 10, 5, 5, 10}
			if index == 3 {
				want[2] = 3
			}
			got := []int64{db.length("s:exempt"), db.length("s:observed"), db.length(binary), db.length(""), db.length("other")}
			equal(t, fmt.Sprintf("%s: lengths in db %d", permissions, index), got, want)
		}
		equal(t, "excess while observing", f.metric("weir_excess_entries", "observed"), 18)
		equal(t, "streams over limit while observing", f.metric("weir_streams_over_limit", "observe", "observed"), 3)
		equal(t, "streams with no rule", f.metric("weir_streams", ""), 3)
	}
}

func TestOneStreamDoesNotStopTheRest(t *testing.T) {
	for _, moment := range []string{"memory", "evalsha"} {
		f := start(t)
		for _, key := range []string{"ok:first", "ok:deleted", "ok:retyped", "ok:last", "denied", "uncovered"} {
			f.fill(key, 1, 10, 1)
		}
		f.login("~ok:* +@all")
		f.before(moment, func() { f.do("DEL ok:deleted"); f.do("SET ok:retyped v") })
		rule := keepOne
		rule.Match = []string{"ok:*", "denied"}
		report := f.try(rule)

		causes := make(map[keyspace.Name]keyspace.Cause)
		for _, failure := range report.Failures {
			causes[failure.Key] = failure.Cause
		}
		equal(t, "causes before "+moment, causes, map[keyspace.Name]keyspace.Cause{"ok:deleted": keyspace.Deleted, "ok:retyped": keyspace.Retyped, "denied": keyspace.Denied})
		equal(t, "failed and skipped", []int{report.Failed, report.Skipped}, []int{1, 2})
		equal(t, "the rest", []int64{f.length("ok:first"), f.length("ok:last")}, []int64{1, 1})
		equal(t, "errors", f.metric("weir_sweep_errors_total", "denied"), 1)
		equal(t, "over limit", f.overLimit(retention.Errored), 1)
		equal(t, "logged", f.logged("passed something over"), 3)
		equal(t, "suspended", len(f.Suspended()), 0)
	}
}

func TestPermissionLostInMidSweep(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	f.login("allkeys +@all")
	f.before("evalsha", func() { f.do("ACL SETUSER weir -xtrim") })
	equal(t, "cause", f.try(keepOne).Failures[0].Cause, keyspace.Denied)
}

func TestReplicaRefusesTrims(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	f.connect(upstream.Config{Address: redistest.StartReplica(t, f.server).Addr})
	equal(t, "cause", f.try(keepOne).Failures[0].Cause, keyspace.Refused)
	equal(t, "a plan works there", f.plan(keepOne).Streams[0].Remove, 9)
}

func TestCluster(t *testing.T) {
	cluster := redistest.StartCluster(t, 2)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()})
	defer client.Close()
	f := &fixture{TB: t}
	f.connect(upstream.Config{Seeds: cluster.Addrs()})
	const streams, moving = 20, "b"
	keys := []string{moving}
	for i := range streams - 1 {
		keys = append(keys, fmt.Sprint("s", i))
	}
	for _, key := range keys {
		for range 3 {
			f.must(client.XAdd(t.Context(), &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}}).Err())
		}
	}
	equal(t, "streams in the plan", len(f.plan(keepOne).Streams), streams)
	equal(t, "problems", keyspace.Check(t.Context(), f.Upstream, setOf(rules.Rule{MaxLen: 1, ExpireIdle: day})), nil)

	slot := int(client.ClusterKeySlot(t.Context(), moving).Val())
	cluster.MoveSlot(t, slot, cluster.Nodes[0], cluster.Nodes[1], func() {
		report := f.sweep(keepOne)
		equal(t, "trimmed while a slot moves", report.Rules[0].Trimmed, 2*(streams-1))
		equal(t, "cause", report.Failures[0].Cause, keyspace.Moved)
	})
	report, err := f.Once(t.Context(), setOf(keepOne), keyspace.Scope{Keys: []string{moving}}, nil)
	f.must(err)
	equal(t, "trimmed by name afterwards", []int64{report.Rules[0].Trimmed, int64(len(report.Failures))}, []int64{2, 0})

	cluster.Nodes[1].Kill()
	report = f.try(keepOne)
	equal(t, "complete with a primary down", report.Complete, false)
	within(t, "streams on the other", report.Rules[0].Streams, 1, streams-1)
}

func TestRunOutlastsAnOutage(t *testing.T) {
	f := start(t)
	set := setOf(keepOne)
	f.fill("s", 1, 10, 1)
	equal(t, "a report before the first sweep", f.Last(), nil)
	f.background(func(ctx context.Context) { f.Run(ctx, time.Millisecond, func() *rules.Set { return set }) })
	redistest.Eventually(t, "a sweep", func() bool { return f.metric("weir_sweep_last_success_timestamp_seconds") > 0 })

	f.server.Kill()
	redistest.Eventually(t, "a failed sweep", func() bool { return !f.Last().Complete })
	equal(t, "streams while they cannot be seen", f.metric("weir_streams", "r"), 1)
	within(t, "errors", f.metric("weir_sweep_errors_total", "unreachable"), 1, 1e9)

	f.must(f.server.Restart())
	f.fill("s", 1, 10, 1)
	redistest.Eventually(t, "another trim", func() bool { return f.length("s") == 1 })
}

func TestRefusedSweepLeavesTheGauges(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	f.login("allkeys +@all")
	f.sweep(keepOne)
	f.do("ACL SETUSER weir -scan")
	equal(t, "complete", f.try(keepOne).Complete, false)
	equal(t, "streams while they cannot be listed", f.metric("weir_streams", "r"), 1)

	f.do("ACL SETUSER weir +scan")
	f.do("DEL s")
	f.sweep(keepOne)
	equal(t, "streams once they are gone", f.metric("weir_streams", "r"), 0)
}

func TestReloadStopsACutInHand(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 45_000, 1)
	var current atomic.Pointer[rules.Set]
	current.Store(setOf(keepOne))
	f.before("evalsha", func() { current.Store(setOf(rules.Rule{Name: "new", Exempt: true})) })
	f.background(func(ctx context.Context) { f.Run(ctx, time.Hour, current.Load) })
	redistest.Eventually(t, "a sweep", func() bool { return f.Last() != nil })
	equal(t, "its rule", f.Last().Rules[0].Rule, "new")
	equal(t, "length after the one step that was under way", f.length("s"), 35_000)
}

func TestBudget(t *testing.T) {
	f := start(t)
	for i := range 20 {
		f.fill(fmt.Sprint("s", i), 1, 2, 1)
	}
	f.CommandsPerSecond = 200
	report := f.sweep(keepOne)
	const commands, burst = 4 * 20, 10
	within(t, "seconds", report.Finished.Sub(report.Started).Seconds(), float64(commands-burst)/200, 60)
}

func TestReportIsBounded(t *testing.T) {
	f := start(t)
	const streams = 600
	f.login("~ok:* +@all")
	pipe := f.redis.Pipeline()
	for i := range streams {
		for _, prefix := range []string{"ok:", "denied:"} {
			key := fmt.Sprint(prefix, i, strings.Repeat("x", 2000))
			pipe.XAdd(t.Context(), &redis.XAddArgs{Stream: key, ID: "1", Values: []string{"f", "v"}})
			pipe.XGroupCreate(t.Context(), key, "g", "0")
		}
	}
	_, err := pipe.Exec(t.Context())
	f.must(err)
	f.fill("ok:largest", 1, 1000, 100)

	report := f.try(rules.Rule{MaxLen: 1000, MaxAge: day})
	equal(t, "streams", report.Rules[0].Streams, 2*streams+1)
	equal(t, "failed", report.Failed, streams)
	equal(t, "largest", report.Largest[0].Key, "ok:largest")
	equal(t, "lists", []int{len(report.Largest), len(report.OverLimit), len(report.NearLoss), len(report.Failures)},
		[]int{maxRanked, maxRanked, maxRanked, maxFailures})
	equal(t, "a name's length", len(report.Largest[1].Key), 1024+len("…"))
}

func TestPayloadsAreNotKept(t *testing.T) {
	const size = 8 << 20
	f := start(t)
	f.fill("s", ago(2*day), 2, size)
	f.fill("s", ago(time.Hour), 1, size)
	f.group("s", "g", 0, 0)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	equal(t, "planned", f.plan(rules.Rule{MaxAge: day}).Streams[0].Remove, 2)
	equal(t, "trimmed", f.sweep(rules.Rule{MaxAge: day}).Rules[0].Trimmed, 2)
	runtime.ReadMemStats(&after)
	within(t, "bytes allocated", int64(after.TotalAlloc-before.TotalAlloc), 0, size/2)
}
