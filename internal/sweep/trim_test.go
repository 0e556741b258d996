package sweep

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/rules"
)

func TestLimits(t *testing.T) {
	// The stream has 1,000 entries that are two days old, then 250 from an hour ago.
	old, young := ago(2*day), ago(time.Hour)
	for name, c := range map[string]struct {
		rule        rules.Rule
		least, most int64
	}{
		"exact maxlen":           {rules.Rule{MaxLen: 333, Exact: true}, 333, 333},
		"maxlen in whole nodes":  {rules.Rule{MaxLen: 333}, 350, 350},
		"maxlen already met":     {rules.Rule{MaxLen: 1250, Exact: true}, 1250, 1250},
		"the highest maxlen":     {rules.Rule{MaxLen: math.MaxInt64}, 1250, 1250},
		"max_age":                {rules.Rule{MaxAge: day}, 250, 250},
		"max_age takes all":      {rules.Rule{MaxAge: time.Minute}, 0, 0},
		"minid inside a node":    {rules.Rule{MinID: rules.ID{Ms: uint64(old + 17)}}, 1233, 1233},
		"maxlen before max_age":  {rules.Rule{MaxLen: 10, MaxAge: day, Exact: true}, 10, 10},
		"max_age before maxlen":  {rules.Rule{MaxLen: 500, MaxAge: day}, 250, 250},
		"maxlen and minid":       {rules.Rule{MaxLen: 1000, MinID: rules.ID{Ms: uint64(young + 1)}}, 249, 249},
		"keepref, on any server": {rules.Rule{MaxLen: 5, Exact: true, References: rules.KeepRef}, 5, 5},
		"observe":                {rules.Rule{MaxLen: 5, ExpireIdle: time.Minute, Mode: rules.Observe}, 1250, 1250},
		"exempt":                 {rules.Rule{Exempt: true}, 1250, 1250},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			users := []string{"allkeys +@all"}
			plain := !c.rule.Enforced() || c.rule.MaxAge == 0
			if plain && (c.rule.MinID.IsZero() || f.server.TakesExactMinID(t)) {
				users = append(users, "allkeys +@all -@scripting")
			}
			for _, permissions := range users {
				f.login(permissions)
				f.do("DEL s")
				f.fill("s", old, 1000, 1)
				f.fill("s", young, 250, 1)
				all := f.ids("s")
				report := f.sweep(c.rule)

				left := f.ids("s")
				within(t, permissions+": length", int64(len(left)), c.least, c.most)
				equal(t, "the newest remain", fmt.Sprint(left), fmt.Sprint(all[len(all)-len(left):]))
				equal(t, "reported as trimmed", report.Rules[0].Trimmed, int64(len(all)-len(left)))
				equal(t, "weir_stream_entries", f.metric("weir_stream_entries", "r"), float64(len(left)))
			}
		})
	}
}

func TestLongCutsTakeShortSteps(t *testing.T) {
	for _, permissions := range []string{"allkeys +@all", "allkeys +@all -@scripting"} {
		for _, rule := range []rules.Rule{{MaxLen: 100, Exact: true}, {MinID: rules.ID{Ms: 44_901}}} {
			f := start(t)
			f.fill("s", 1, 45_000, 1)
			f.login(permissions)
			lengths := []int64{45_000}
			f.beforeEach(func(string) { lengths = append(lengths, f.length("s")) })
			f.sweep(rule)

			equal(t, "length", f.length("s"), 100)
			for i, length := range append(lengths[1:], 100) {
				within(t, "removed between two commands", lengths[i]-length, 0, 10_000)
			}
		}
	}
}

func TestUnusualNodeSizes(t *testing.T) {
	for _, entries := range []string{"0", "1", "7", "30000"} {
		f := start(t, "--stream-node-max-entries", entries, "--stream-node-max-bytes", "0")
		f.fill("s", 1, 2500, 1)
		f.sweep(rules.Rule{MaxLen: 100})
		within(t, "length with nodes of "+entries, f.length("s"), 100, 199)
	}
}

func TestIDsBeyondLuaNumbers(t *testing.T) {
	const top = "18446744073709551615"
	f := start(t)
	ids := []string{"9007199254740992-0", "9007199254740993-9", "9007199254740993-10", "9007199254740993-" + top, "9007199254740994-0", top + "-" + top}
	for _, id := range ids {
		f.do("XADD s %s f v", id)
	}
	f.group("s", "g", 0, 0)
	rule := rules.Rule{MaxLen: 1, Exact: true, ProtectUnacked: true}
	for read := range ids {
		f.sweep(rule)
		equal(t, "entries", f.ids("s"), ids[read:])
		f.read("s", "g", 1, true)
	}
	f.sweep(rule)
	equal(t, "entries", f.ids("s"), ids[len(ids)-1:])
}

func TestEntriesAMonthApartInOneNode(t *testing.T) {
	f := start(t)
	young := ago(time.Hour)
	for permissions, rule := range map[string]rules.Rule{
		"allkeys +@all":             {MaxAge: day},
		"allkeys +@all -@scripting": {MinID: rules.ID{Ms: uint64(ago(day))}},
	} {
		f.login(permissions)
		f.do("DEL s")
		f.fill("s", ago(30*day), 1, 1)
		f.fill("s", young, 1, 1)
		f.sweep(rule)
		equal(t, permissions+": the young entry remains", slices.Contains(f.ids("s"), fmt.Sprint(young, "-0")), true)
	}
}

func TestNoAgeWithoutTimes(t *testing.T) {
	f := start(t)
	f.fill("counter", 1, 300, 1)
	f.fill("seconds", ago(9*day)/1000, 300, 1)
	f.fill("mixed", 1, 150, 1)
	f.fill("mixed", ago(9*day), 150, 1)
	f.fill("microseconds", ago(9*day)*1000, 300, 1)
	f.sweep(rules.Rule{MaxAge: time.Hour, ExpireIdle: time.Hour})
	for _, key := range []string{"counter", "seconds", "mixed", "microseconds"} {
		equal(t, key, f.length(key), 300)
	}
	equal(t, "streams reported", f.overLimit(retention.IDsNotTime), 4)

	f.sweep(rules.Rule{MaxAge: time.Hour, MaxLen: 200, Exact: true})
	equal(t, "maxlen still holds", f.length("counter"), 200)
}

func TestProtectUnacked(t *testing.T) {
	f := start(t)
	rule := rules.Rule{MaxLen: 100, MaxAge: day, ProtectUnacked: true}
	base := ago(2 * day)
	f.fill("s", base, 1000, 1)

	f.sweep(rule)
	equal(t, "with no group", f.length("s"), 1000)
	equal(t, "reported", f.overLimit(retention.NoGroups), 1)

	f.group("s", "fast", 1000, 1000)
	f.group("s", "unread", 730, 730)
	f.group("s", "pending", 900, 450)
	report := f.sweep(rule)
	equal(t, "up to the oldest pending entry", f.length("s"), 550)
	equal(t, "blocker", report.OverLimit[0].Blocker, "pending")
	equal(t, "reported", []float64{f.overLimit(retention.Unacked), f.overLimit(retention.NoGroups)}, []float64{1, 0})
	equal(t, "excess", f.metric("weir_excess_entries", "r"), 550)
	f.sweep(rule)
	equal(t, "times that the log names the group", f.logged("group pending has yet to"), 1)

	f.do("XGROUP DESTROY s pending")
	report = f.sweep(rule)
	equal(t, "up to the first unread entry", f.length("s"), 270)
	equal(t, "blocker", report.OverLimit[0].Blocker, "unread")
	losses := f.Metrics.Activity.Losses()
	equal(t, "only the group that was destroyed has lost anything", fmt.Sprint(len(losses), losses[0].Kind, losses[0].Count), "1 vanished 550")

	rule.HardMaxLen, rule.Exact = 200, true
	f.sweep(rule)
	equal(t, "hard_maxlen", f.length("s"), 200)
	equal(t, "its loss", f.lost("unread"), 70)
}

func TestPendingRecordOfATrimmedEntryBlocksNothing(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 500, 1)
	f.group("s", "g", 1, 0)
	f.read("s", "g", 499, true)
	f.do("XTRIM s MAXLEN 400")
	f.sweep(rules.Rule{MaxLen: 10, Exact: true, ProtectUnacked: true})
	equal(t, "length", f.length("s"), 10)
}

func TestExpireIdle(t *testing.T) {
	f := start(t)
	for _, key := range []string{"idle", "emptied", "grouped", "busy"} {
		f.fill(key, ago(2*day), 10, 1)
	}
	f.do("XTRIM emptied MAXLEN 0")
	f.group("grouped", "g", 10, 10)
	f.do("XADD busy * f v")
	f.do("XGROUP CREATE unwritten g $ MKSTREAM")
	f.do("XGROUP DESTROY unwritten g")

	report := f.sweep(rules.Rule{ExpireIdle: day})
	for key, want := range map[string]bool{"idle": false, "emptied": false, "grouped": true, "busy": true, "unwritten": true} {
		equal(t, key+" exists", f.exists(key), want)
	}
	equal(t, "expired", report.Rules[0].Expired, 2)
	equal(t, "trimmed", f.metric("weir_sweep_trimmed_entries_total", "r"), 10)
	equal(t, "weir_streams", f.metric("weir_streams", "r"), 3)
}

// Each case changes the key after the sweeper has read it, and just before its trim.
func TestChangeBetweenReadAndTrim(t *testing.T) {
	recreate := func(ms, n int64) func(*fixture) {
		return func(f *fixture) { f.do("DEL s"); f.fill("s", ms, n, 1) }
	}
	old := ago(2 * day)
	for name, c := range map[string]struct {
		rule   rules.Rule
		change func(*fixture)
		want   int64
	}{
		"expire_idle, an XADD":   {rules.Rule{ExpireIdle: day}, func(f *fixture) { f.do("XADD s * f v") }, 501},
		"expire_idle, a group":   {rules.Rule{ExpireIdle: day}, func(f *fixture) { f.group("s", "g", 0, 0) }, 500},
		"expire_idle, counters":  {rules.Rule{ExpireIdle: day}, recreate(1, 300), 300},
		"max_age, counters":      {rules.Rule{MaxAge: day}, recreate(1, 300), 300},
		"maxlen, a short stream": {rules.Rule{MaxLen: 100, Exact: true}, recreate(1, 100), 100},
		"maxlen, another sweep":  {rules.Rule{MaxLen: 100}, func(f *fixture) { f.do("XTRIM s MAXLEN 100") }, 100},
		"max_bytes, small ones":  {rules.Rule{MaxBytes: 100_000}, recreate(old, 900), 900},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.fill("s", old, 500, 1000)
			changed := false
			f.before("evalsha", func() { c.change(f); changed = true })
			f.sweep(c.rule)
			equal(t, "changed", changed, true)
			equal(t, "length", f.length("s"), c.want)
		})
	}

	t.Run("protect_unacked, a new group", func(t *testing.T) {
		f := start(t)
		f.fill("s", old, 500, 1)
		f.group("s", "done", 500, 500)
		f.before("evalsha", func() { f.group("s", "new", 0, 0) })
		f.sweep(rules.Rule{MaxLen: 1, ProtectUnacked: true})
		equal(t, "length", f.length("s"), 500)
	})
}

func TestMaxBytes(t *testing.T) {
	const limit = 200_000
	f := start(t)
	rule := rules.Rule{MaxBytes: limit}
	for _, size := range []int{1, 100, 3000, 20_000} {
		key := fmt.Sprint("even", size)
		f.fill(key, 1, 1_000_000/int64(size+10), size)
		f.sweep(rule)
		within(t, key, f.memory(key), int64(limit-12_000-2*size), limit)
	}

	// Redis's sample takes this stream for ten times its size.
	f.fill("heavy head", 1, 5, 1_000_000)
	f.fill("heavy head", 10, 5000, 1)
	f.fill("heavy middle", 1, 1000, 1)
	f.fill("heavy middle", 2000, 5, 1_000_000)
	f.fill("heavy middle", 3000, 5000, 1)
	f.fill("huge entries", 1, 3, 2*limit)
	f.sweep(rule)
	within(t, "heavy head", f.length("heavy head"), 4900, 5000)
	within(t, "heavy middle", f.length("heavy middle"), 4900, 5000)
	equal(t, "the newest entry stays", f.ids("huge entries"), []string{"3-0"})
}

func TestMaxBytesLeavesOutPendingLists(t *testing.T) {
	const limit = 200_000
	f := start(t)
	f.fill("small", 1, 5000, 1)
	f.fill("large", 1, 5000, 200)
	for _, key := range []string{"small", "large"} {
		f.group(key, "g", 5000, 0)
		within(t, key+" with its pending list", f.memory(key), 2*limit, math.MaxInt64)
	}
	f.sweep(rules.Rule{MaxBytes: limit})
	equal(t, "small", f.length("small"), 5000)
	within(t, "the values left in large", 200*f.length("large"), limit*8/10, limit)
}

func TestMaxBytesIsMeasuredAgainAfterAnotherTrim(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 20_000, 100)
	f.beforeEach(func(string) {
		if n := f.length("s"); n < 20_000 && n > 2000 {
			f.do("XTRIM s MAXLEN 2000")
		}
	})
	f.sweep(rules.Rule{MaxBytes: 500_000})
	equal(t, "length", f.length("s"), 2000)
}

func TestMaxBytesProtects(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 3000, 200)
	f.group("s", "g", 1234, 1234)
	f.sweep(rules.Rule{MaxBytes: 10_000, ProtectUnacked: true})
	equal(t, "length", f.length("s"), 3000-1234)
	equal(t, "reported", f.overLimit(retention.Unacked), 1)
}

func TestReferences(t *testing.T) {
	f := start(t)
	for _, key := range []string{"delref", "acked", "aged", "unread", "alone"} {
		f.fill(key, 1, 2000, 1)
	}
	for _, key := range []string{"acked", "aged"} {
		f.group(key, "g", 11, 10)
		f.read(key, "g", 1989, true)
	}
	f.group("delref", "g", 2000, 0)
	f.group("unread", "g", 150, 150)
	list := []rules.Rule{
		{Name: "delref", Match: []string{"delref"}, MaxLen: 3, References: rules.DelRef},
		{Name: "aged", Match: []string{"aged"}, MinID: rules.ID{Ms: 1999}, References: rules.Acked},
		{MaxLen: 3, References: rules.Acked},
	}

	if !f.hasReferences() {
		report := f.try(list...)
		equal(t, "failed", report.Failed, 5)
		equal(t, "cause", report.Failures[0].Cause, keyspace.Suspended)
		equal(t, "length", f.length("delref"), 2000)
		return
	}
	replica := redistest.StartReplica(t, f.server).Client(t)
	f.sweep(list...)
	equal(t, "delref", f.length("delref"), 3)
	equal(t, "its pending list", f.redis.XPending(t.Context(), "delref", "g").Val().Count, 3)
	equal(t, "acked", f.ids("acked"), []string{"11-0", "1999-0", "2000-0"})
	equal(t, "aged", f.ids("aged"), []string{"11-0", "1999-0", "2000-0"})
	equal(t, "unread", f.length("unread"), 1850)
	equal(t, "with no group", f.length("alone"), 3)
	for _, key := range []string{"delref", "acked", "aged", "unread", "alone"} {
		redistest.Eventually(t, "the replica to agree on "+key, func() bool { return replica.XLen(t.Context(), key).Val() == f.length(key) })
	}
}

func TestOverMaxmemory(t *testing.T) {
	f := start(t)
	for _, key := range []string{"length", "bytes", "idle", "protected"} {
		f.fill(key, ago(2*day), 3000, 100)
	}
	f.group("protected", "g", 2500, 2000)
	f.do("CONFIG SET maxmemory 1")
	if err := f.redis.Do(t.Context(), "XADD", "length", "*", "f", "v").Err(); err == nil {
		t.Fatal("Redis is not full")
	}
	f.login("allkeys +@all -config")
	list := []rules.Rule{
		{Name: "length", Match: []string{"length"}, MaxLen: 10, Exact: true},
		{Name: "bytes", Match: []string{"bytes"}, MaxBytes: 50_000},
		{Name: "idle", Match: []string{"idle"}, ExpireIdle: day},
		{MaxAge: day, ProtectUnacked: true},
	}
	equal(t, "streams in the plan", len(f.plan(list...).Streams), 4)
	f.sweep(list...)
	equal(t, "length", f.length("length"), 10)
	within(t, "bytes", f.memory("bytes"), 30_000, 50_000)
	equal(t, "idle exists", f.exists("idle"), false)
	equal(t, "protected", f.length("protected"), 1000)
}
