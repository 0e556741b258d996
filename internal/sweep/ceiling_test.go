package sweep

import (
	"context"
	"testing"
	"time"

	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/rules"
)

func TestHardMaxAgeFreesAStreamFromAPoisonEntry(t *testing.T) {
	f := start(t)
	f.fill("s", ago(3*day), 50, 1)
	f.fill("s", ago(time.Hour), 500, 1)
	f.group("s", "g", 1, 0)
	f.read("s", "g", 549, true)
	f.group("s", "slow", 30, 30)
	rule := rules.Rule{MaxLen: 100, Exact: true, ProtectUnacked: true, HardMaxAge: 4 * day}

	report := f.sweep(rule)
	equal(t, "length while the entry is young enough", f.length("s"), 550)
	within(t, "how near it is to going", f.metric("weir_group_pending_ratio", "g", "r"), 0.74, 0.76)
	equal(t, "obstacle", report.OverLimit[0].Obstacle, retention.Unacked)

	rule.HardMaxAge = 2 * day
	forecast := f.plan(rule).Streams[0]
	equal(t, "forecast", []int64{forecast.Remove, forecast.Groups[0].Unacked, forecast.Groups[1].Unread}, []int64{50, 1, 20})
	f.sweep(rule)
	equal(t, "length while the slow group holds the younger entries", f.length("s"), 500)
	equal(t, "lost", []float64{f.metric("weir_pending_trimmed_entries_total", "g", "r"), f.lost("g"), f.lost("slow")}, []float64{1, 0, 20})
	equal(t, "log lines that name the setting", f.logged("limit=hard_max_age") > 0, true)

	f.read("s", "slow", 500, true)
	f.sweep(rule)
	equal(t, "length", f.length("s"), 100)
}

func TestHardMaxAgeSparesCounterIDs(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	f.group("s", "g", 1, 0)
	f.sweep(rules.Rule{ProtectUnacked: true, HardMaxAge: time.Hour})
	equal(t, "length", f.length("s"), 10)
	equal(t, "reported", f.overLimit(retention.IDsNotTime), 1)
}

func TestARefusingRuleDropsNothingAndMakesRoom(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 90, 1) // one node, which an inexact trim would leave whole
	f.group("s", "g", 0, 0)
	rule := rules.Rule{MaxLen: 10, ProtectUnacked: true, HardMaxLen: 50, OnFull: rules.Refuse}
	equal(t, "forecast", f.plan(rule).Streams[0].Remove, 0)

	f.sweepOnceAndStay(rule)
	equal(t, "length above the ceiling", f.length("s"), 90)
	equal(t, "groups near loss", len(f.Last().NearLoss), 0)

	f.read("s", "g", 90, true)
	redistest.Eventually(t, "room, with no XADD and no sweep", func() bool { return f.length("s") == 10 })
}

func TestARefusalBringsAVisitAndIsJournalled(t *testing.T) {
	f := start(t)
	lines := f.journalled()
	f.fill("s", 1, 10, 1)
	f.group("s", "g", 10, 10)
	set := setOf(rules.Rule{MaxLen: 10, ProtectUnacked: true, HardMaxLen: 20, OnFull: rules.Refuse})
	stop := f.background(func(ctx context.Context) { f.Run(ctx, time.Hour, func() *rules.Set { return set }) })
	redistest.Eventually(t, "a sweep", func() bool { return f.Last() != nil })

	f.fill("s", 100, 10, 1) // as a script does
	f.read("s", "g", 10, true)
	f.tell(func(b *traffic.Batch) { b.Refused(0, []byte("s"), 3) })
	redistest.Eventually(t, "room", func() bool { return f.length("s") == 10 })
	stop()
	equal(t, "journal", lines()[0], `"refusal","limit":"hard_maxlen","count":3`)
}
