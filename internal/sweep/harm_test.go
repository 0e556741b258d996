package sweep

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

func (f *fixture) nodes(key string) int64 {
	return f.redis.XInfoStream(f.Context(), key).Val().RadixTreeKeys
}

// fillWithGap fills one node, whose last entry is deleted, and goes on into the next.
func (f *fixture) fillWithGap(key string, ms, more int64) {
	f.fill(key, ms-99, 100+more, 1)
	f.do("XDEL %s %d-0", key, ms)
}

func TestExactCutLeavesNoEmptyNode(t *testing.T) {
	f := start(t)
	floor := rules.ID{Ms: 1000}
	for _, references := range []rules.References{rules.ProducerRefs, rules.DelRef, rules.Acked} {
		for _, permissions := range []string{"allkeys +@all", "allkeys +@all -@scripting"} {
			scripts := !strings.Contains(permissions, "scripting")
			if references.NeedsExact() && (!scripts || !f.hasReferences()) {
				continue
			}
			f.login(permissions)
			f.do("DEL s")
			f.fillWithGap("s", 1000, 5)
			f.sweep(rules.Rule{MinID: floor, Exact: true, References: references})
			f.restorable("s")
			if scripts {
				equal(t, "entries and nodes", []int64{f.length("s"), f.nodes("s")}, []int64{5, 1})
			}
		}
	}
}

func TestSweepDropsAnEmptyNode(t *testing.T) {
	f := start(t)
	for _, rule := range []rules.Rule{{MaxLen: 1000}, {MaxAge: day}, {ExpireIdle: day}, {MaxBytes: 1 << 20}, {MaxLen: 1, ProtectUnacked: true}} {
		for key, more := range map[string]int64{"entries": 5, "none": 0} {
			now := ago(time.Minute)
			f.do("FLUSHALL")
			f.fillWithGap(key, now, more)
			f.do("XTRIM %s MINID %d", key, now)
			equal(t, key+": nodes before", f.nodes(key), 1+min(more, 1))
			f.sweep(rule)
			equal(t, key+": entries and nodes", []int64{f.length(key), f.nodes(key)}, []int64{more, min(more, 1)})
			f.restorable(key)
		}
	}
}

func TestEmptyNodeThatNoCounterHintsAt(t *testing.T) {
	f := start(t)
	if !f.hasReferences() {
		t.Skip("the server has no ACKED")
	}
	f.fill("s", 1, 200, 1)
	f.group("s", "g", 1, 0)
	f.read("s", "g", 199, true)
	f.do("XTRIM s MAXLEN 101 ACKED")
	f.do("XGROUP DESTROY s g")
	f.do("XTRIM s MINID 2")
	equal(t, "nodes before", f.nodes("s"), 2)
	f.sweep(rules.Rule{MaxLen: 1000})
	equal(t, "entries and nodes", []int64{f.length("s"), f.nodes("s")}, []int64{100, 1})
}

func TestStreamWithinItsLimitsNeedsNoWrite(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 300, 1)
	f.do("CONFIG SET min-replicas-to-write 1")
	equal(t, "failed", f.try(rules.Rule{MaxLen: 1000}).Failed, 0)
}

func TestOneSweepComesToRest(t *testing.T) {
	counterThenTimes := func(f *fixture) { f.fill("s", 1, 1, 1); f.fill("s", ago(2*day), 1000, 1) }
	for name, c := range map[string]struct {
		fill    func(*fixture)
		rule    rules.Rule
		remove  int64
		expires bool
	}{
		"maxlen lets max_age apply":    {counterThenTimes, rules.Rule{MaxLen: 1000, MaxAge: day}, 1001, false},
		"minid lets expire_idle apply": {counterThenTimes, rules.Rule{MinID: rules.ID{Ms: 2}, ExpireIdle: day}, 1001, true},
		"hard_maxlen lets expire_idle apply": {
			counterThenTimes, rules.Rule{ProtectUnacked: true, HardMaxLen: 900, ExpireIdle: day}, 1001, true,
		},
		"a counter ID stays": {
			func(f *fixture) { f.fill("s", 1, 2, 1); f.fill("s", ago(2*day), 999, 1) }, rules.Rule{MaxLen: 1000, MaxAge: day}, 1, false,
		},
		"hard_maxlen takes a stuck entry": {
			func(f *fixture) { f.fill("s", 1, 1001, 1); f.group("s", "g", 1, 0); f.read("s", "g", 1000, true) },
			rules.Rule{MaxLen: 10, ProtectUnacked: true, HardMaxLen: 1000}, 991, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			c.fill(f)
			c.rule.Exact = true
			forecast := f.plan(c.rule).Streams[0]
			equal(t, "planned", []any{forecast.Remove, forecast.Estimated, forecast.Expires}, []any{c.remove, false, c.expires})
			equal(t, "trimmed", f.sweep(c.rule).Rules[0].Trimmed, c.remove)
			equal(t, "exists", f.exists("s"), !c.expires)
			equal(t, "trimmed by a second sweep", f.sweep(c.rule).Rules[0].Trimmed, 0)
		})
	}
}

func TestObservedExcessIsThatAtRest(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 1, 1)
	f.fill("s", ago(2*day), 500, 1)
	equal(t, "excess", f.sweep(rules.Rule{MaxLen: 500, MaxAge: day, Mode: rules.Observe}).Rules[0].Excess, 501)
}

func TestStreamAheadOfTheClock(t *testing.T) {
	f := start(t)
	rule := rules.Rule{MaxAge: time.Hour}
	for ahead, want := range map[time.Duration]retention.Obstacle{48 * time.Hour: retention.AheadOfClock, 20 * time.Hour: retention.AheadOfClock, time.Second: ""} {
		f.do("DEL s")
		f.fill("s", ago(2*time.Hour), 300, 1)
		f.fill("s", ago(-ahead), 1, 1)
		forecast := f.plan(rule).Streams[0]
		equal(t, "planned", []any{forecast.Remove, forecast.Obstacle}, []any{int64(300), want})
		for range 2 {
			f.sweep(rule)
			equal(t, "length", f.length("s"), 1)
			equal(t, fmt.Sprint("reported at ", ahead), f.overLimit(retention.AheadOfClock) == 1, want != "")
		}
	}
	equal(t, "logged", f.logged("ahead of the clock") > 0, true)
}

func TestRunningSweeperSparesAReplay(t *testing.T) {
	f := start(t)
	old, set := ago(3*day), setOf(rules.Rule{ExpireIdle: day})
	f.background(func(ctx context.Context) { f.Run(ctx, time.Millisecond, func() *rules.Set { return set }) })
	const entries = 50
	pace := time.NewTicker(20 * time.Millisecond)
	defer pace.Stop()
	for i := range int64(entries) {
		f.add("replay", old+i)
		<-pace.C
	}
	// By the time that this one expires, the replay has stood still for longer.
	f.fill("abandoned", old, 1, 1)
	redistest.Eventually(t, "the abandoned stream to expire", func() bool { return !f.exists("abandoned") })
	last := f.Last()
	redistest.Eventually(t, "another sweep", func() bool { return f.Last().Started.After(last.Finished) })
	equal(t, "length", f.length("replay"), entries)
}

func TestIdleWatch(t *testing.T) {
	w, s := newIdleWatch(), &keyspace.Stream{DB: new(keyspace.Database), Key: "s", Rule: &rules.Rule{ExpireIdle: day}}
	at := func(elapsed time.Duration) bool {
		w.beginSweep()
		w.active(s, w.started.Add(elapsed)) // a visit asks again if the rule changes
		return w.active(s, w.started.Add(elapsed))
	}
	equal(t, "seen once, and then unchanged", []bool{at(time.Hour), at(time.Hour + settleTime)}, []bool{true, false})
	s.Last.Seq++
	equal(t, "seen to grow", []bool{at(2 * time.Hour), at(day), at(day + 2*time.Hour)}, []bool{true, true, false})
	for range forgetAfter + 1 {
		equal(t, "records", len(w.streams), 1)
		w.endSweep()
	}
	equal(t, "records once the stream is gone", len(w.streams), 0)

	at(2 * day)
	s.Last.Seq++
	w.active(s, w.started.Add(2*day))
	equal(t, "seen to grow within its first visit", at(2*day+time.Hour), true)
}

func TestExpireIdleSparesAStreamThatGrowsAfterTheLook(t *testing.T) {
	f := start(t)
	old := ago(3 * day)
	f.fill("s", old, 1, 1)
	f.before("evalsha", func() { f.add("s", old+1) })
	f.sweep(rules.Rule{ExpireIdle: day})
	equal(t, "length", f.length("s"), 2)
}

// With a log factor of 0, each use of a key raises its LFU counter by one.
func TestLookingIsNoUseOfAKey(t *testing.T) {
	f := start(t, "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0")
	list := []rules.Rule{{Match: []string{"limited"}, MaxLen: 10, MaxBytes: 1 << 20}, {Name: "exempt", Match: []string{"exempt"}, Exempt: true}}
	for _, permissions := range []string{"allkeys +@all", "allkeys +@all -client", "allkeys +@all -client -info"} {
		f.do("FLUSHALL")
		db := f.in(3)
		keys, uses := []string{"limited", "exempt", "unruled"}, map[string]int64{}
		for _, key := range keys {
			db.fill(key, 1, 150, 1)
			uses[key] = db.redis.ObjectFreq(t.Context(), key).Val()
		}
		f.login(permissions)
		unseen := f.hasNoTouch() && !strings.Contains(permissions, "client")
		plan, report := f.plan(list...), f.sweep(list...)
		for _, key := range keys {
			used := db.redis.ObjectFreq(t.Context(), key).Val() > uses[key]
			equal(t, permissions+": "+key+" seems used", used, key == "limited" && !unseen)
		}
		equal(t, "trimmed", db.length("limited"), 50)
		equal(t, "streams with no rule", []int64{plan.Unmatched, report.Uncovered.Streams}, []int64{1, 1})
		equal(t, "their size is known", plan.Uncovered[0].Bytes > 0, true)
		equal(t, "their length is not", []bool{plan.Uncovered[0].Unopened, f.metric("weir_stream_entries", "") < 0}, []bool{!unseen, !unseen})

		exposure, err := keyspace.ExposureOf(t.Context(), f.Upstream.Primaries()[0])
		f.must(err)
		equal(t, "exposed", exposure != nil, !unseen)
		if f.hasNoTouch() && !unseen {
			equal(t, "the fix is named", strings.HasSuffix(exposure.String(), "+client|no-touch"), true)
		}
	}
}

func TestNoTouchGrantedToARunningSweeper(t *testing.T) {
	f := start(t, "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0")
	db := f.in(1)
	db.fill("unruled", 1, 1, 1)
	uses, rule := db.redis.ObjectFreq(t.Context(), "unruled").Val(), rules.Rule{Match: []string{"other"}, MaxLen: 1}
	f.login("allkeys +@all -client")
	f.sweep(rule)
	f.do("ACL SETUSER weir +client")
	f.sweep(rule)
	equal(t, "uses", db.redis.ObjectFreq(t.Context(), "unruled").Val(), uses)
}

func TestAbandonedStreamStaysIdle(t *testing.T) {
	f := start(t, "--maxmemory-policy", "allkeys-lru")
	f.fill("abandoned", 1, 10, 1)
	idle := func() time.Duration { return f.redis.ObjectIdleTime(t.Context(), "abandoned").Val() }
	redistest.Eventually(t, "the stream to be idle", func() bool { return idle() >= 2*time.Second })
	rule := rules.Rule{Match: []string{"other"}, MaxLen: 1}
	f.plan(rule)
	f.sweep(rule)
	equal(t, "it is idle still", idle() >= 2*time.Second, true)
}

func TestCountersThatCannotBeTrue(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server has no counters")
	}
	const most, streams = "9223372036854775807", 30
	for _, spoil := range []string{
		"XGROUP CREATE %s g 0 ENTRIESREAD " + most,
		"XGROUP CREATE %s g 5 ENTRIESREAD 4000",
		"XSETID %s 300-0 ENTRIESADDED " + most,
		"XSETID %s 300-0 ENTRIESADDED 9007199254740993",
	} {
		f.do("FLUSHALL")
		f = f.another()
		for i := range streams {
			key := fmt.Sprint("s", i)
			f.fill(key, 1, 300, 1)
			if i%10 == 0 {
				f.do(spoil, key)
				f.add(key, 301)
				f.group(key, "honest", 0, 0)
			}
		}
		rule := rules.Rule{MaxLen: 100, Exact: true}
		equal(t, spoil+": planned", len(f.plan(rule).Streams), streams)
		equal(t, spoil+": entries left", f.sweep(rule).Rules[0].Entries, streams*100)
		equal(t, spoil+": loss", f.lost("honest"), 3*201)
		within(t, spoil+": loss of the odd group", f.lost("g"), -1, 3*201)
	}
}

func TestReplyOverTheOutputLimit(t *testing.T) {
	f := start(t)
	const streams = 30
	for i := range streams {
		f.fill(fmt.Sprint("s", i), 1, 2, 1)
	}
	f.fill("huge", 1, 2, 1<<20)
	f.must(f.redis.ConfigSet(t.Context(), "client-output-buffer-limit", "normal 1mb 0 0").Err())
	report := f.try(keepOne)
	equal(t, "trimmed", report.Rules[0].Trimmed, streams)
	equal(t, "failure", []any{report.Failed, report.Failures[0].Key, report.Failures[0].Cause}, []any{1, keyspace.Name("huge"), keyspace.Refused})
}

func TestUnreadableReplyIsOneStreamsFailure(t *testing.T) {
	f := start(t)
	for i := range 10 {
		f.fill(fmt.Sprint("s", i), 1, 2, 1)
	}
	f.fill("odd", 777_776, 2, 1)
	f.connect(upstream.Config{Address: f.server.Disguise(t, "777777-0", "what-now")})
	report := f.try(keepOne)
	equal(t, "trimmed", report.Rules[0].Trimmed, 10)
	equal(t, "failure", []any{report.Failed, report.Failures[0].Cause}, []any{1, keyspace.Refused})
}

func TestInfoThatListsNoDatabase(t *testing.T) {
	f := start(t)
	five := f.in(5)
	f.fill("s", 1, 10, 1)
	five.fill("s", 1, 10, 1)
	f.connect(upstream.Config{Address: f.server.Disguise(t, "\ndb", "\n##")})
	f.sweep(rules.Rule{Name: "named", Databases: []int{5, 99}, MaxLen: 2, Exact: true}, keepOne)
	equal(t, "lengths", []int64{f.length("s"), five.length("s")}, []int64{1, 2})
}

func TestAckedIsRefusedWhereItCanCrash(t *testing.T) {
	f := start(t)
	if !f.hasReferences() {
		t.Skip("the server has no ACKED")
	}
	f.fill("s", 1, 10, 1)
	f.connect(upstream.Config{Address: f.server.Disguise(t, f.Upstream.Primaries()[0].Status().Version, "8.2.0")})
	failure := f.try(rules.Rule{MaxLen: 1, References: rules.Acked}).Failures[0]
	equal(t, "failure", []any{failure.Cause, strings.Contains(failure.Error, "8.2.1")}, []any{keyspace.Suspended, true})
	equal(t, "length", f.length("s"), 10)
	f.sweep(rules.Rule{MaxLen: 1, References: rules.DelRef})
	equal(t, "length under delref", f.length("s"), 1)
}
