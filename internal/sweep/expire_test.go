package sweep

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/plan"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

// brief is the limit of the expiries in these tests. Redis cannot be told that a consumer is old, so they wait for it.
const brief = 100 * time.Millisecond

// outlive returns once all that has happened so far is older than d.
func outlive(d time.Duration) { time.Sleep(d + 5*time.Millisecond) }

func (f *fixture) seesPolls() bool { return f.hasNoTouch() }

// names returns those in the reply to XINFO GROUPS or CONSUMERS, or none if the key or the group has gone.
func (f *fixture) names(args ...any) (names []string) {
	list, _ := f.redis.Do(f.Context(), append([]any{"XINFO"}, args...)...).Slice()
	for _, fields := range list {
		names = append(names, fields.(map[any]any)["name"].(string))
	}
	return names
}

func (f *fixture) groups(key string) []string         { return f.names("GROUPS", key) }
func (f *fixture) members(key, group string) []string { return f.names("CONSUMERS", key, group) }
func (f *fixture) expired(kind string) float64        { return f.metric("weir_expired_total", kind, "r") }

// block starts a read with BLOCK 0, and returns once Redis holds it.
func (f *fixture) block(key, group string) *redis.Client {
	blocked := func() string { return f.redis.InfoMap(f.Context(), "clients").Item("Clients", "blocked_clients") }
	before, client := blocked(), f.server.Client(f)
	go client.XReadGroup(context.Background(), &redis.XReadGroupArgs{Group: group, Consumer: "c", Streams: []string{key, ">"}})
	redistest.Eventually(f, "the read to block", func() bool { return blocked() != before })
	return client
}

func (f *fixture) run(list ...rules.Rule) (stop func()) {
	set := setOf(list...)
	return f.background(func(ctx context.Context) { f.Run(ctx, 5*time.Millisecond, func() *rules.Set { return set }) })
}

// sweepsFor returns once a running sweeper has made a whole sweep that began after d.
func (f *fixture) sweepsFor(d time.Duration) {
	redistest.Eventually(f, "a sweep", func() bool { return f.Last() != nil })
	end := time.Now().Add(d)
	redistest.Eventually(f, "later sweeps", func() bool { return f.Last().Started.After(end) })
}

// journalled gives the fixture a sweeper with a journal, and returns a function that closes it and gives its lines, from the event on.
func (f *fixture) journalled() func() []string {
	path := filepath.Join(f.TempDir(), "journal.jsonl")
	f.Sweeper = New(Options{Upstream: f.Upstream, Metrics: metrics.New(), Log: f.Sweeper.Log, Journal: path, CommandsPerSecond: unpaced})
	return func() []string {
		f.must(f.Close())
		text, err := os.ReadFile(path)
		f.must(err)
		text = regexp.MustCompile(`(?m)^.*"event":|"db":0,"key":"s","rule":"r",|"from".*"below":"[^"]*",|}$`).ReplaceAll(text, nil)
		return strings.Fields(string(text))
	}
}

func TestADeadGroupGoesWithWhatItPinned(t *testing.T) {
	t.Parallel()
	f := start(t)
	lines := f.journalled()
	f.fill("s", ago(day), 500, 1)
	f.group("s", "dead\xff", 30, 10)
	rule := rules.Rule{MaxLen: 50, Exact: true, ProtectUnacked: true, ExpireGroups: brief}
	outlive(brief)

	forecast := f.plan(rule).Streams[0]
	equal(t, "planned", forecast.DeadGroups, []plan.DeadGroup{{GroupForecast: plan.GroupForecast{Group: "dead\xff", GroupBytes: []byte("dead\xff"), Unread: 470, Unacked: 20}}})
	equal(t, "planned removal", forecast.Remove, 450)

	observed := rule
	observed.Mode = rules.Observe
	f.sweep(observed)
	equal(t, "groups while observing", len(f.groups("s")), 1)
	equal(t, "scripts while observing", strings.Contains(f.redis.Info(t.Context(), "commandstats").Val(), "cmdstat_evalsha"), false)

	f.do("CONFIG SET maxmemory 1")
	report := f.sweep(rule)
	f.sweep(rule)
	equal(t, "groups", f.groups("s"), nil)
	equal(t, "length", f.length("s"), 50)
	equal(t, "reported and counted", []float64{float64(report.Rules[0].ExpiredGroups), f.expired("group")}, []float64{1, 1})
	equal(t, "vanished", f.metric("weir_vanished_streams_total", "r"), -1)
	equal(t, "logged", []int{f.logged("has expired with entries that it had not read"), f.logged("by=sweeper limit=expire_groups")}, []int{1, 2})
	const by = `"group":"\"dead\\xff\"","group_base64":"ZGVhZP8=","by":"sweeper","limit":"expire_groups",`
	equal(t, "journal", lines(), []string{
		`"unread",` + by + `"count":470`, `"pending",` + by + `"count":20`, `"group_expiry",` + by + `"count":1`,
		`"trim","by":"sweeper","limit":"maxlen","count":450`,
	})

	f.do("CONFIG SET maxmemory 0")
	f.do("XADD s * f v")
	equal(t, "from then on", f.sweep(rule).OverLimit[0].Obstacle, retention.NoGroups)
}

func TestEntriesAddedAsAGroupGoesAreCounted(t *testing.T) {
	t.Parallel()
	for _, trim := range []string{"", "MAXLEN 90"} {
		f := start(t)
		f.fill("s", ago(day), 100, 1)
		f.group("s", "g", 5, 5)
		f.do("XTRIM s MAXLEN 95")
		outlive(brief)
		f.beforeDestroy(func() { f.do("XADD s %s * f v", trim) })
		f.sweep(rules.Rule{ExpireGroups: brief})
		if f.hasCounters() || trim == "" {
			equal(t, "lost, with "+trim, f.lost("g"), 96)
		} else {
			equal(t, "lost and unbounded", []float64{f.lost("g"), f.metric("weir_unbounded_findings_total", "r")}, []float64{90, 1})
		}
	}
}

// wakes returns how many a sweep that stands alone sends for a dead group.
func (f *fixture) wakes() int64 {
	if f.seesPolls() {
		return 2
	}
	return 1
}

// beforeDestroy runs act just ahead of the step that follows the wakes.
func (f *fixture) beforeDestroy(act func()) {
	var count atomic.Int64
	n := f.wakes() + 1
	f.beforeEach(func(name string) {
		if name == "evalsha" && count.Add(1) == n {
			act()
		}
	})
}

func TestBlockedGroupsOutliveTheDead(t *testing.T) {
	t.Parallel()
	f := start(t)
	for _, key := range []string{"finished", "poison", "moved", "shared", "abandoned"} {
		f.fill(key, ago(2*day), 5, 1)
	}
	f.group("finished", "g", 5, 5)
	f.group("poison", "g", 5, 4)
	f.group("moved", "g", 5, 5)
	f.group("shared", "g", 5, 5)
	f.do("XGROUP CREATE unwritten g $ MKSTREAM")
	live := []string{"finished", "poison", "moved", "shared", "unwritten"}
	for _, key := range live {
		f.block(key, "g")
	}
	f.do("XGROUP SETID moved g 0") // which wakes no one
	f.group("shared", "dead", 2, 1)
	f.group("shared", "unused", 0, 0)
	f.group("abandoned", "g", 5, 5)
	rule := rules.Rule{ExpireGroups: brief, ExpireConsumers: brief / 2, ExpireIdle: brief}
	outlive(brief)

	for _, s := range f.plan(rule).Streams {
		equal(t, "the plan is sure that this goes: "+string(s.Key), s.Expires && s.Key != "moved", false)
		if s.Key == "shared" {
			equal(t, "conditions", []retention.Condition{s.DeadGroups[0].If, s.DeadGroups[1].If}, []retention.Condition{retention.Proven, retention.Watched})
		}
	}
	report := f.sweep(rule)
	for _, key := range live {
		equal(t, "groups of "+key, f.groups(key), []string{"g"})
	}
	redistest.Eventually(t, "all but the one that was moved back to be blocked still", func() bool {
		return f.redis.InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == "4"
	})
	equal(t, "the abandoned stream is left", f.exists("abandoned"), !f.seesPolls())
	equal(t, "that is reported", slices.ContainsFunc(report.OverLimit, func(s Stream) bool {
		return s.Key == "abandoned" && s.Obstacle == retention.ReadersUnseen
	}), !f.seesPolls())
}

// Each consumer has been blocked for longer than expire_groups when its connection breaks.
func TestAGroupThatWasJustBlockedIsNotDead(t *testing.T) {
	t.Parallel()
	const limit = 2 * brief
	f := start(t)
	keys, clients := []string{"a", "b", "c", "d"}, []*redis.Client{}
	for _, key := range keys {
		f.fill(key, 1, 1, 1)
		f.group(key, "g", 1, 0)
		clients = append(clients, f.block(key, "g"))
	}
	f.run(rules.Rule{ExpireGroups: limit})
	f.sweepsFor(limit)
	var wg sync.WaitGroup
	for i, key := range keys {
		outlive(limit / 4)
		left := time.Now()
		f.must(clients[i].Close())
		wg.Go(func() {
			redistest.Eventually(t, "the group to go", func() bool { return len(f.groups(key)) == 0 })
			equal(t, "the consumer had time to come back", time.Since(left) >= limit/2, true)
		})
	}
	wg.Wait()
}

// The polls keep step with the sweeper's commands, so a slow machine cannot starve them.
func TestPollingGroupsAreSpared(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("finished", ago(2*day), 5, 1)
	f.fill("poison", ago(2*day), 5, 1)
	f.fill("counters", 1, 5, 1)
	f.group("finished", "g", 5, 5)
	f.group("poison", "g", 5, 4)
	f.group("counters", "g", 5, 5)
	f.beforeEach(func(string) {
		for _, key := range []string{"finished", "poison", "counters"} {
			f.redis.Do(t.Context(), "XREADGROUP", "GROUP", "g", "c", "NOACK", "STREAMS", key, ">")
		}
	})
	outlive(brief)
	f.sweep(rules.Rule{ExpireGroups: brief, ExpireConsumers: brief, ExpireIdle: day})
	equal(t, "groups", slices.Concat(f.groups("finished"), f.groups("poison"), f.groups("counters")), []string{"g", "g", "g"})
}

// The consumer is long idle and the entry is long old, but a running weir has seen that it has only just come.
func TestAnOldEntryThatHasJustArrivedStartsTheWait(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("s", ago(2*day), 5, 1)
	f.group("s", "g", 4, 4)
	f.do("XDEL s %s", f.ids("s")[4]) // so it has finished, short of the last ID
	f.run(rules.Rule{ExpireGroups: 4 * brief})
	f.sweepsFor(4 * brief)
	added := time.Now()
	f.add("s", ago(day))
	redistest.Eventually(t, "the group to go", func() bool { return len(f.groups("s")) == 0 })
	equal(t, "it had all of expire_groups", time.Since(added) >= 4*brief, true)
}

func TestAGroupThatStirsAtTheLastMomentIsSpared(t *testing.T) {
	t.Parallel()
	f := start(t)
	for _, c := range []struct {
		read, acknowledged int64
		act                string
	}{
		{2, 1, "XREADGROUP GROUP g c NOACK COUNT 1 STREAMS s >"},
		{2, 1, "XREADGROUP GROUP g c STREAMS s 0"},
		{2, 1, "XACK s g 2-0"},
		{2, 1, "XGROUP SETID s g 0"},
		{2, 1, "XGROUP CREATECONSUMER s g new"},
		{5, 4, "XREADGROUP GROUP g c STREAMS s >"},
	} {
		f.do("FLUSHALL")
		f.connect(upstream.Config{Address: f.server.Addr})
		f.fill("s", 1, 5, 1)
		f.group("s", "g", c.read, c.acknowledged)
		outlive(brief / 5)
		var stirred bool
		f.beforeDestroy(func() { f.do("%s", c.act); stirred = true })
		f.sweep(rules.Rule{ExpireGroups: brief / 5})
		equal(t, c.act+": stirred, and is left", []bool{stirred, len(f.groups("s")) == 1}, []bool{true, true})
	}
}

func TestAStreamThatStirsAtTheLastMomentIsSpared(t *testing.T) {
	t.Parallel()
	f := start(t)
	for act, spared := range map[string]bool{"PING": false, "XADD s * f v": true, "XGROUP CREATE s new 0": true, "XREADGROUP GROUP g c STREAMS s 0": true} {
		f.do("FLUSHALL")
		f.connect(upstream.Config{Address: f.server.Addr})
		f.fill("s", ago(2*day), 5, 1)
		f.group("s", "g", 5, 5)
		outlive(brief / 5)
		f.beforeDestroy(func() { f.do("%s", act) })
		f.sweep(rules.Rule{ExpireGroups: brief / 5, ExpireIdle: day})
		equal(t, "left after "+act, f.exists("s"), spared)
	}
}

func TestAGroupWhoseWorkGoesAtTheLastMomentIsSpared(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("s", 1, 3, 1)
	f.group("s", "g", 2, 2)
	outlive(brief / 5)
	f.beforeDestroy(func() { f.do("XDEL s 3-0") })
	f.sweep(rules.Rule{ExpireGroups: brief / 5})
	equal(t, "groups", f.groups("s"), []string{"g"})
}

func TestAConsumerThatTakesWorkAtTheLastMomentIsSpared(t *testing.T) {
	t.Parallel()
	for _, others := range []float64{9, retention.MostConsumers} {
		f := start(t)
		f.fill("s", 1, 1, 1)
		f.do("XGROUP CREATE s g 0")
		f.must(f.redis.Eval(t.Context(), `for i = 0, ARGV[1] do redis.call('XGROUP', 'CREATECONSUMER', 's', 'g', i) end return 0`, nil, others).Err())
		outlive(brief)
		f.before("evalsha", func() {
			f.do("XREADGROUP GROUP g other STREAMS s >")
			f.do("XCLAIM s g 7 0 1-0")
		})
		f.sweep(rules.Rule{ExpireConsumers: brief})
		equal(t, "consumers", f.members("s", "g"), []string{"7", "other"})
		equal(t, "counted", f.expired("consumer"), others)
	}
}

// Deleted unseen, it would take with it the only sign that its group is alive.
func TestAConsumerThatComesBackToASilentCrowdIsSpared(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("s", 1, 1, 1)
	f.do("XGROUP CREATE s g $")
	f.must(f.redis.Eval(t.Context(), `for i = 0, ARGV[1] do redis.call('XGROUP', 'CREATECONSUMER', 's', 'g', i) end return 0`, nil, retention.MostConsumers).Err())
	outlive(brief)
	f.before("evalsha", func() { f.do("XREADGROUP GROUP g 1000 STREAMS s 0") })
	f.sweep(rules.Rule{ExpireConsumers: brief, ExpireGroups: brief})
	left := f.members("s", "g")
	equal(t, "it is left, beside the last one seen before", slices.Contains(left, "1000") && len(left) <= 2, true)
}

// The producer's entries come and go, as in a queue that another group empties.
func TestOthersWorkIsNoSignOfLife(t *testing.T) {
	t.Parallel()
	f := start(t)
	if !f.seesPolls() {
		t.Skip("the server does not show polls")
	}
	f.fill("s", 1, 1, 1)
	f.group("s", "pending", 1, 0)
	f.run(rules.Rule{ExpireGroups: 3 * brief})
	redistest.Eventually(t, "the group to go", func() bool {
		id := f.do("XADD s * f v").Val()
		f.sweepsFor(0)
		f.do("XDEL s %s", id)
		f.sweepsFor(0)
		return len(f.groups("s")) == 0
	})
}

// Empty polls reach no replica, so there the consumer seems long idle.
func TestAPromotedReplicasIdleTimesProveNothing(t *testing.T) {
	t.Parallel()
	f := start(t)
	replica := redistest.StartReplica(t, f.server)
	f.fill("s", 1, 5, 1)
	f.group("s", "g", 5, 4)
	rule := rules.Rule{ExpireGroups: brief}
	outlive(brief)
	equal(t, "on the primary", f.plan(rule).Streams[0].DeadGroups[0].If == retention.Proven, f.seesPolls())
	f.promote(replica)()
	outlive(brief) // it may only just have been sent the read
	equal(t, "on the replica", f.plan(rule).Streams[0].DeadGroups[0].If == retention.Proven, false)
}

func TestAnOutageDoesNotEndAWatch(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("s", ago(day), 5, 1)
	f.group("s", "g", 2, 2)
	f.do("SAVE")
	const limit = 30 * brief // half of it is more than weir takes to reconnect
	stop := f.run(rules.Rule{ExpireGroups: limit})
	defer stop()
	f.sweepsFor(0)
	f.server.Kill()
	for range forgetAfter + 1 {
		f.sweepsFor(0)
	}
	back := time.Now()
	f.must(f.server.Restart())
	redistest.Eventually(t, "the group to go", func() bool { return f.expired("group") == 1 })
	equal(t, "it had all of expire_groups", time.Since(back) >= limit, true)
}

func TestWhatNeedsALongWatchIsReported(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("unused", ago(2*day), 5, 1)
	f.group("unused", "g", 0, 0)
	f.fill("counters", 1, 5, 1)
	f.group("counters", "g", 5, 5)
	got := f.sweep(rules.Rule{ExpireGroups: time.Hour, ExpireIdle: day}).Rules[0].OverLimit
	equal(t, "reasons", got, map[retention.Obstacle]int64{retention.Watching: 1, retention.IDsNotTime: 1})
}

func TestAReloadStopsAnExpiry(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("s", ago(day), 5, 1)
	f.group("s", "g", 2, 1)
	var set atomic.Pointer[rules.Set]
	set.Store(setOf(rules.Rule{ExpireGroups: brief}))
	longer := setOf(rules.Rule{ExpireGroups: day})
	f.before("evalsha", func() { set.Store(longer) })
	f.background(func(ctx context.Context) { f.Run(ctx, time.Millisecond, set.Load) })
	redistest.Eventually(t, "the reload", func() bool { return set.Load() == longer })
	f.sweepsFor(0)
	equal(t, "groups", f.groups("s"), []string{"g"})
}

func TestExpireIdleAndGroups(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("s", ago(2*day), 5, 1)
	f.group("s", "finished", 5, 5)
	f.group("s", "dead", 2, 2)
	f.do("XADD fresh * f v")
	f.group("fresh", "finished", 1, 1)

	rule := rules.Rule{ExpireIdle: day}
	equal(t, "reported", f.sweep(rule).Rules[0].OverLimit, map[retention.Obstacle]int64{retention.HasGroups: 1})
	equal(t, "planned", f.plan(rule).Streams[1].Obstacle, retention.HasGroups)

	rule.ExpireGroups = brief
	outlive(brief)
	equal(t, "planned to expire", f.plan(rule).Streams[0].Expires, f.seesPolls())
	f.sweep(rule)
	equal(t, "left", f.redis.Keys(t.Context(), "*").Val(), []string{"fresh"})
	equal(t, "groups of the fresh stream", f.groups("fresh"), []string{"finished"})
	equal(t, "streams, groups and entries", []float64{f.expired("stream"), f.expired("group"), f.lost("dead")}, []float64{1, 1, 3})
	equal(t, "vanished", f.metric("weir_vanished_streams_total", "r"), -1)
}

func TestAStreamThatWasNeverWrittenExpires(t *testing.T) {
	t.Parallel()
	f := start(t)
	for _, key := range []string{"young", "old", "grouped"} {
		f.do("XGROUP CREATE %s g $ MKSTREAM", key)
	}
	f.do("XGROUP DESTROY young g")
	f.do("XGROUP DESTROY old g")
	list := []rules.Rule{{Name: "patient", Match: []string{"young"}, ExpireIdle: day}, {ExpireIdle: brief}}
	equal(t, "planned", f.plan(list...).Streams[1].ExpiresIf, retention.Watched)
	f.run(list...)
	redistest.Eventually(t, "the expiry", func() bool { return !f.exists("old") })
	f.sweepsFor(brief)
	equal(t, "left", []bool{f.exists("young"), f.exists("grouped")}, []bool{true, true})
	equal(t, "reported", f.overLimit(retention.HasGroups), 1)
}

func TestIdleConsumersGo(t *testing.T) {
	t.Parallel()
	f := start(t)
	lines := f.journalled()
	f.fill("s", 1, 1, 1)
	f.group("s", "g", 1, 0)
	f.do("XTRIM s MAXLEN 0") // the record stays
	f.must(f.redis.Eval(t.Context(), `for i = 1, 20000 do redis.call('XGROUP', 'CREATECONSUMER', KEYS[1], 'g', '\255\0' .. i) end return 0`, []string{"s"}).Err())
	rule := rules.Rule{ExpireConsumers: brief}
	outlive(brief)
	equal(t, "planned", f.plan(rule).Streams[0].IdleConsumers[0].Count, 20_000)

	f.do("CONFIG SET maxmemory 1")
	f.do("CONFIG RESETSTAT")
	f.sweep(rule)
	equal(t, "consumers", f.members("s", "g"), []string{"c"})
	equal(t, "counted", f.expired("consumer"), 20_000)
	journal := lines()
	equal(t, "journal", journal[len(journal)-1], `"consumer_expiry","group":"g","by":"sweeper","limit":"expire_consumers","count":20000`)
	equal(t, "steps, and one probe", strings.Contains(f.redis.Info(t.Context(), "commandstats").Val(), "cmdstat_evalsha:calls=21,"), true)
}

// Its reads around weir would pass for losses, if the consumer were not there to show them.
func TestADeletedConsumerLeavesNoFalseLoss(t *testing.T) {
	t.Parallel()
	f := start(t)
	rule := rules.Rule{MaxLen: 1000, ExpireConsumers: brief}
	f.fill("s", 1, 100, 1)
	f.group("s", "g", 0, 0)
	f.sweep(rule)
	f.read("s", "g", 60, true)
	f.do("XTRIM s MAXLEN 50")
	outlive(brief)
	f.sweep(rule)
	equal(t, "consumers", f.members("s", "g"), nil)
	equal(t, "lost", f.lost("g"), 0)
	equal(t, "the doubt is other readers", f.logged("do not read through this weir") > 0, f.hasCounters())
}

func TestThousandsOfGroupsExpireInACluster(t *testing.T) {
	t.Parallel()
	const groups = 2000
	cluster := redistest.StartCluster(t, 1)
	f := &fixture{TB: t, server: cluster.Nodes[0], redis: cluster.Nodes[0].Client(t)}
	f.connect(upstream.Config{Seeds: cluster.Addrs()})
	f.fill("s", 1, 10, 1)
	f.must(f.redis.Eval(t.Context(), `for i = 1, ARGV[1] do redis.call('XGROUP', 'CREATE', KEYS[1], i, i % 10) end return 0`, []string{"s"}, groups).Err())
	f.do("CONFIG RESETSTAT")
	var unread int64
	_, err := f.Once(t.Context(), setOf(rules.Rule{ExpireGroups: brief}), keyspace.Scope{}, func(s Stream) {
		for _, g := range s.Groups {
			unread += g.Unread
		}
	})
	f.must(err)
	equal(t, "groups left", f.groups("s"), nil)
	equal(t, "unread", unread, groups*55/10)
	equal(t, "steps, wakes and a probe", strings.Contains(f.redis.Info(t.Context(), "commandstats").Val(), fmt.Sprintf("cmdstat_evalsha:calls=%d,", 9+f.wakes())), true)
}

func TestPermissionsOfTheExpiries(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("s", ago(day), 5, 1)
	f.group("s", "dead", 2, 1)
	f.group("s", "finished", 5, 5)
	f.do("XGROUP CREATECONSUMER s finished other")
	list := []rules.Rule{{ExpireGroups: brief, ExpireConsumers: brief}}
	outlive(brief)

	f.login(strings.Join(documentedACL(f, "weir-plan"), " "))
	equal(t, "planned", len(f.plan(list...).Streams[0].DeadGroups), 1)
	acl := documentedACL(f, "weir")
	for _, permission := range []string{"+xinfo|consumers", "+xgroup|create", "+xgroup|destroy", "+xgroup|delconsumer", "+xpending", "+eval"} {
		f.login(strings.Join(slices.DeleteFunc(slices.Clone(acl), func(word string) bool { return word == permission }), " "))
		problems := keyspace.Check(t.Context(), f.Upstream, setOf(list...))
		equal(t, "named: "+permission, len(problems) == 1 && strings.HasSuffix(problems[0].Fix, permission), true)
		equal(t, "needed by other rules", len(keyspace.Check(t.Context(), f.Upstream, setOf(everyLimit()...))) > 0, !strings.Contains(permission, "|"))
	}
	f.do("ACL LOG RESET")
	f.login(strings.Join(acl, " "))
	f.sweep(list...)
	equal(t, "left", fmt.Sprint(f.groups("s"), len(f.members("s", "finished"))), "[finished] 1")
	equal(t, "ACL LOG", f.do("ACL LOG").Val(), any([]any{}))
}
