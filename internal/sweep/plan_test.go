package sweep

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"weir/internal/keyspace"
	"weir/internal/plan"
	"weir/internal/retention"
	"weir/rules"
)

func TestPlanChangesNothing(t *testing.T) {
	f := start(t)
	fillForEveryLimit(f)
	changes := func() string {
		return regexp.MustCompile(`rdb_changes_since_last_save:\d+`).FindString(f.redis.Info(t.Context(), "persistence").Val())
	}
	before := changes()
	forecasts := f.plan(everyLimit()...)
	equal(t, "changes", changes(), before)
	equal(t, "Redis counts them", before == "", false)

	byKey := make(map[keyspace.Name]plan.Forecast)
	for _, s := range forecasts.Streams {
		byKey[s.Key] = s
	}
	equal(t, "idle expires", byKey["idle"].Expires, true)
	equal(t, "protected", []any{byKey["protected"].Remove, byKey["protected"].Blocker}, []any{int64(333), keyspace.Name("g")})
	equal(t, "bytes is an estimate", byKey["bytes"].Estimated, true)
	f.sweep(everyLimit()...)
	within(t, "its error", byKey["bytes"].Remove-(500-f.length("bytes")), -75, 75)
}

func TestPlanOfALongStream(t *testing.T) {
	f := start(t)
	base := ago(2 * day)
	f.fill("s", base, 130_000, 1)
	f.do("XGROUP CREATE s g %d-0", base+109_999)
	floor := rules.ID{Ms: uint64(base + 120_000)}

	exact := f.plan(rules.Rule{MinID: floor, Exact: true}).Streams[0]
	equal(t, "exact", []any{exact.Remove, exact.Estimated}, []any{int64(120_000), false})
	equal(t, "its group", exact.Groups, []plan.GroupForecast{{Group: "g", Unread: 10_000}})
	equal(t, "it warns where XADD would be exact", strings.Contains(strings.Join(exact.Warnings, ""), "over 100,000 entries at once"), f.server.TakesExactMinID(t))

	inexact := f.plan(rules.Rule{MinID: floor}).Streams[0]
	within(t, "estimate", inexact.Remove, 119_990, 120_010)
	equal(t, "marked", []bool{inexact.Estimated, inexact.Groups[0].Estimated}, []bool{true, true})
	equal(t, "warnings", inexact.Warnings, nil)

	f.do("XGROUP DESTROY s g")
	for _, c := range []struct {
		rule     rules.Rule
		warnings int
	}{
		{rules.Rule{MaxLen: 29_999, Exact: true}, 1},
		{rules.Rule{MaxLen: 30_000, Exact: true}, 0},
		{rules.Rule{MaxLen: 1}, 0},
		{rules.Rule{MaxLen: 1, Limit: new(int64(0))}, 1},
		{rules.Rule{MaxLen: 1, Limit: new(int64(100_000))}, 0},
		{rules.Rule{MaxLen: 1, Limit: new(int64(200_000))}, 1},
		{rules.Rule{MaxLen: 1, Exact: true, ProtectUnacked: true}, 0},
		{rules.Rule{MaxLen: 1, Exact: true, ProtectUnacked: true, HardMaxLen: 10}, 1},
	} {
		equal(t, "warnings", len(f.plan(c.rule).Streams[0].Warnings), c.warnings)
	}
}

func TestPlanWarnsOfCounterIDs(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	aged := f.plan(rules.Rule{MaxAge: time.Hour}).Streams[0]
	equal(t, "under max_age", []any{aged.Remove, aged.Obstacle, len(aged.Warnings)}, []any{int64(0), retention.IDsNotTime, 1})
	equal(t, "when XADD carries maxlen", f.plan(rules.Rule{MaxAge: time.Hour, MaxLen: 99}).Streams[0].Warnings, nil)
}

func TestPlanMarksPendingRecordsThatMayHaveNoEntry(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 10, 1)
	f.group("s", "g", 5, 0)
	f.do("XDEL s 3-0")
	got := f.plan(rules.Rule{MaxLen: 1, Exact: true}).Streams[0].Groups
	equal(t, "groups", got, []plan.GroupForecast{{Group: "g", Unread: 4, Unacked: 4, Estimated: f.hasCounters()}})
}

func TestPlanPassesPendingRecordsThatHaveNoEntry(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.group("s", "g", 13, 10)
	f.read("s", "g", 37, true)
	f.read("s", "g", 1, false)
	f.do("XDEL s 11-0 12-0 13-0")
	rule := rules.Rule{MaxLen: 1, Exact: true, ProtectUnacked: true}
	forecast := f.plan(rule).Streams[0]
	equal(t, "planned", []any{forecast.Remove, forecast.Estimated}, []any{int64(47), false})
	equal(t, "trimmed", f.sweep(rule).Rules[0].Trimmed, 47)
}

// Entries 11 to 20 and 71 to 90 are pending, and the last 10 unread.
func TestPlanOfAcked(t *testing.T) {
	f := start(t)
	if !f.hasReferences() {
		t.Skip("the server has no ACKED")
	}
	for name, c := range map[string]struct {
		rule     rules.Rule
		remove   int64
		obstacle retention.Obstacle
	}{
		"maxlen, met behind pending entries": {rules.Rule{MaxLen: 60}, 40, ""},
		"maxlen, not met":                    {rules.Rule{MaxLen: 5}, 60, retention.Unacked},
		"minid, before any pending entry":    {rules.Rule{MinID: rules.ID{Ms: 11}}, 10, ""},
		"minid, behind pending entries":      {rules.Rule{MinID: rules.ID{Ms: 31}}, 20, retention.Unacked},
		"maxlen is met, and minid is not":    {rules.Rule{MaxLen: 60, MinID: rules.ID{Ms: 31}}, 40, retention.Unacked},
		"max_bytes stops at a pending entry": {rules.Rule{MaxBytes: 10_000}, 10, retention.Unacked},
	} {
		f.do("DEL s")
		f.fill("s", 1, 100, 5000)
		f.group("s", "g", 20, 10)
		f.read("s", "g", 50, true)
		f.read("s", "g", 20, false)
		c.rule.References, c.rule.Exact = rules.Acked, true
		forecast, totals := f.plan(c.rule).Streams[0], f.sweep(c.rule).Rules[0]
		equal(t, name+": planned", []any{forecast.Remove, forecast.Obstacle}, []any{c.remove, c.obstacle})
		equal(t, name+": estimated", forecast.Estimated, c.rule.MaxBytes > 0)
		equal(t, name+": swept", []any{totals.Trimmed, totals.OverLimit[retention.Unacked] > 0}, []any{c.remove, c.obstacle != ""})
	}
}

func TestNoObstacleOnceHardMaxLenHasMetTheLimit(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.group("s", "dead", 0, 0)
	rule := rules.Rule{MaxLen: 10, HardMaxLen: 10, ProtectUnacked: true, Exact: true}
	equal(t, "in the plan", f.plan(rule).Streams[0].Obstacle, "")
	f.sweep(rule)
	equal(t, "over the limit", f.overLimit(retention.Unacked), 0)
}
