package sweep

import (
	"testing"
	"time"

	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

// roomy trims nothing, so that the sweeper only looks at what others have trimmed.
var roomy = rules.Rule{MaxLen: 1_000_000}

func TestOwnLossIsExact(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 25_000, 1)
	f.group("s", "new", 0, 0)
	f.group("s", "slow", 12_345, 12_000)
	f.group("s", "close", 24_899, 24_899)
	f.group("s", "safe", 24_900, 0)
	f.do("XGROUP CREATE s placed 20000-0")
	f.do("XDEL s 20001-0")

	for range 2 {
		f.sweep(rules.Rule{MaxLen: 100, Exact: true})
		equal(t, "lost", []float64{f.lost("new"), f.lost("slow"), f.lost("close"), f.lost("placed")}, []float64{24_899, 12_554, 1, 4899})
		within(t, "lost by safe", f.lost("safe"), -1, 0)
	}
	equal(t, "log events", f.logged("trimmed before a group read them"), 4)
	equal(t, "the event of slow", f.logged("rule=r db=0 stream=s group=slow count=12554"), 1)
	var recorded int64
	for _, loss := range f.Metrics.Activity.Losses() {
		if loss.Kind == metrics.Unread && loss.Stream == "s" && loss.Group == "slow" {
			recorded += loss.Count
		}
	}
	equal(t, "recorded for the status page", recorded, 12_554)
}

func TestLossToOtherTrimsIsCountedOnce(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.group("s", "g", 2, 2)
	for _, step := range []struct {
		what    string
		act     func()
		want    float64
		without float64 // on a server with no counters, which can tell only of the sweeper's trims
	}{
		{"a trim of what was read", func() { f.do("XTRIM s MAXLEN 98") }, 0, 0},
		{"a trim past the group", func() { f.do("XTRIM s MAXLEN 90") }, 8, 0},
		{"nothing", func() {}, 8, 0},
		{"another", func() { f.do("XTRIM s MAXLEN 85") }, 13, 0},
		{"the group reads on", func() { f.read("s", "g", 5, true) }, 13, 0},
		{"a trim of what it read", func() { f.do("XTRIM s MAXLEN 80") }, 13, 0},
		{"it reads, and is passed again", func() { f.read("s", "g", 5, true); f.do("XTRIM s MAXLEN 72") }, 16, 0},
		{"the sweeper's own trim", func() { f.sweep(rules.Rule{MaxLen: 70, Exact: true}) }, 18, 2},
		{"it catches up, and all goes", func() { f.read("s", "g", 100, true); f.do("XTRIM s MAXLEN 0") }, 18, 2},
		{"the key is recreated", func() { f.do("DEL s"); f.fill("s", 1, 10, 1); f.group("s", "g", 1, 1) }, 18, 2},
		{"a trim of the new stream", func() { f.do("XTRIM s MAXLEN 5") }, 22, 2},
	} {
		step.act()
		f.sweep(roomy)
		if !f.hasCounters() {
			step.want = step.without
		}
		equal(t, "lost after "+step.what, f.lost("g"), step.want)
	}
}

// promote cuts a replica off once it has all that was written so far. The function
// that it returns moves the fixture there, and keeps the sweeper's memory and metrics.
func (f *fixture) promote(replica *redistest.Server) (follow func()) {
	f.Helper()
	client := replica.Client(f)
	f.do("SET replicated yes")
	redistest.Eventually(f, "the replica to catch up", func() bool { return client.Exists(f.Context(), "replicated").Val() == 1 })
	f.must(client.Do(f.Context(), "REPLICAOF", "NO", "ONE").Err())
	return func() {
		promoted := &fixture{TB: f.TB}
		promoted.connect(upstream.Config{Address: replica.Addr})
		f.server, f.redis, f.Upstream = replica, client, promoted.Upstream
	}
}

func TestLossThatAStepIsFirstToSeeIsCounted(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server has no counters")
	}
	f.fill("s", 1, 200, 1) // two nodes, so the visit has a step, which removes nothing
	f.group("s", "dead", 1, 1)
	f.before("evalsha", func() { f.do("XTRIM s MAXLEN 50") })
	for range 2 {
		f.sweep(roomy)
		equal(t, "lost", f.lost("dead"), 149)
	}
}

func TestFailoverCountsNoLossAgain(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.group("s", "still", 2, 2)
	f.group("s", "moving", 2, 2)
	replica := redistest.StartReplica(t, f.server)
	lost := func() []float64 { return []float64{f.lost("still"), f.lost("moving")} }
	f.sweep(rules.Rule{MaxLen: 90, Exact: true})
	follow := f.promote(replica)
	f.fill("s", 101, 5, 1) // these never reach the replica
	f.sweep(roomy)

	follow()
	f.read("s", "moving", 3, true)
	f.sweep(roomy)
	equal(t, "lost", lost(), []float64{8, 8})
	f.sweep(rules.Rule{MaxLen: 80, Exact: true})
	equal(t, "lost after another trim", lost(), []float64{18, 15})
}

// A replica of Redis 7.0 follows a group's position, and not its entries-read.
func TestProtectedGroupLosesNothingAfterAFailover(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.group("s", "g", 2, 2)
	replica := redistest.StartReplica(t, f.server)
	f.read("s", "g", 3, false)
	f.do("XACK s g 3-0 4-0 5-0")
	f.promote(replica)()
	for range 2 {
		f.sweep(rules.Rule{MaxLen: 1, Exact: true, ProtectUnacked: true})
		equal(t, "length", f.length("s"), 95)
		within(t, "lost", f.lost("g"), -1, 0)
	}
}

func TestLossBeforeTheFirstLookIsNotGuessed(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.do("XTRIM s MAXLEN 50")
	f.group("s", "late", 0, 0)
	f.fill("deleted", 1, 10, 1)
	f.group("deleted", "tidy", 1, 1)
	f.do("XDEL deleted 1-0 2-0 5-0")
	f.sweep(roomy)
	equal(t, "lost", []float64{f.lost("late"), f.lost("tidy")}, []float64{0, 0})

	if f.hasCounters() {
		f.do("XTRIM s MAXLEN 45")
		f.sweep(roomy)
		equal(t, "lost since the group was first seen", f.lost("late"), 5)
	}
}

func TestLedgerForgetsStreamsThatAreGone(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	f.group("s", "g", 0, 0)
	f.sweep(roomy)
	equal(t, "remembered", len(f.ledger.accounts), 1)
	f.do("DEL s")
	for range forgetAfter {
		f.sweep(roomy)
	}
	equal(t, "remembered afterwards", len(f.ledger.accounts), 0)
}

func TestBacklogRatio(t *testing.T) {
	f := start(t)
	ratio := func(group string) float64 { return f.metric("weir_group_backlog_ratio", group, "r") }
	f.fill("a", ago(6*time.Hour), 40, 1)
	f.fill("a", ago(3*time.Hour), 40, 1)
	f.group("a", "new", 0, 0)
	f.group("a", "half", 40, 40)
	f.group("a", "done", 80, 80)
	f.do("XGROUP CREATE a placed %d-0", ago(4*time.Hour))
	f.fill("b", ago(time.Minute), 10, 1)
	f.group("b", "half", 0, 0)

	report := f.sweep(rules.Rule{MaxLen: 100})
	equal(t, "by length", []float64{ratio("new"), ratio("half"), ratio("placed"), ratio("done")}, []float64{0.8, 0.4, 0.4, 0})
	equal(t, "nearest to loss", report.NearLoss[0], Backlog{Ref: keyspace.Ref{Key: "a", Rule: "r"}, Group: "new", Unread: 80, Ratio: 0.8})
	equal(t, "fullness", report.Largest[0].Fullness, 0.8)

	f.sweep(rules.Rule{MaxAge: 12 * time.Hour})
	within(t, "new, by age", ratio("new"), 0.49, 0.51)
	within(t, "half, by age", ratio("half"), 0.24, 0.26)
	within(t, "oldest", f.metric("weir_oldest_entry_age_seconds", "r"), 6*3600-1, 6*3600+60)

	f.fill("c", 1, 40, 1000)
	f.group("c", "large", 0, 0)
	f.sweep(rules.Rule{MaxBytes: 4 * f.memory("c")})
	within(t, "by size", ratio("large"), 0.24, 0.25)

	f.sweep(rules.Rule{MaxLen: 10, ProtectUnacked: true, HardMaxLen: 160})
	equal(t, "only hard_maxlen threatens a protected group", ratio("new"), 0.5)

	f.do("XGROUP DESTROY a new")
	f.sweep(roomy)
	equal(t, "a group that is gone", ratio("new"), -1)
}

// Redis 7.0 leaves entries-read short when a group reads over an entry that XDEL removed.
func TestDeletedEntryIsNoLoss(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	f.group("s", "g", 2, 2)
	f.do("XDEL s 3-0")
	f.read("s", "g", 3, true)
	f.sweep(rules.Rule{MaxLen: 1, ProtectUnacked: true, Exact: true})
	equal(t, "length", f.length("s"), 4)
	within(t, "lost", f.lost("g"), -1, 0)
}
