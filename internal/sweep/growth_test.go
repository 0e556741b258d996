package sweep

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/rules"
)

// bytesSent returns what Redis sends while act runs.
func (f *fixture) bytesSent(act func()) float64 {
	f.do("CONFIG RESETSTAT")
	act()
	return f.sentSinceReset()
}

func (f *fixture) sentSinceReset() float64 {
	sent := regexp.MustCompile(`total_net_output_bytes:(\d+)`).FindStringSubmatch(f.redis.Info(f.Context(), "stats").Val())
	n, err := strconv.ParseFloat(sent[1], 64)
	f.must(err)
	return n
}

// Group i has read 10i entries, and Redis does not know its lag.
func TestWorkIsInProportionToTheGroups(t *testing.T) {
	f := start(t)
	sent := make(map[string][]float64)
	for _, groups := range []int64{250, 1000} {
		f.do("FLUSHALL")
		f = f.another()
		f.fill("s", 1, 10*groups, 100)
		const script = `for i = 0, ARGV[1] - 1 do redis.call('XGROUP', 'CREATE', 's', 'g' .. i, 10 * i) end return 0`
		f.must(f.redis.Eval(t.Context(), script, nil, groups).Err())

		sent["nothing to trim"] = append(sent["nothing to trim"], f.bytesSent(func() {
			for i, b := range f.sweep(roomy).NearLoss {
				equal(t, "unread by "+b.Group.String(), b.Unread, 10*(groups-int64(i)))
			}
		}))
		want := func(group string) int64 {
			i, err := strconv.ParseInt(group[1:], 10, 64)
			f.must(err)
			return 10*(groups-i) - 1
		}
		sent["plan"] = append(sent["plan"], f.bytesSent(func() {
			for _, g := range f.plan(keepOne).Streams[0].Groups {
				equal(t, "planned for "+g.Group.String(), g.Unread, want(string(g.Group)))
			}
		}))
		sent["trim"] = append(sent["trim"], f.bytesSent(func() {
			lost := f.sweepFor(keepOne).Lost
			equal(t, "groups that lost entries", int64(len(lost)), groups)
			for _, l := range lost {
				equal(t, "lost by "+l.Group.String(), l.Entries, want(string(l.Group)))
			}
		}))
	}
	for what, bytes := range sent {
		within(t, what+": bytes for four times the groups", bytes[1]/bytes[0], 3, 5.5)
	}
}

// sweepFor runs a sweep of one stream, and returns what it did.
func (f *fixture) sweepFor(rule rules.Rule) (result Stream) {
	_, err := f.Once(f.Context(), setOf(rule), keyspace.Scope{}, func(s Stream) { result = s })
	f.must(err)
	return result
}

// fillMany makes quiet streams of two entries each.
func (f *fixture) fillMany(streams int) {
	const script = `for i = 1, ARGV[1] do for seq = 1, 2 do redis.call('XADD', 's' .. i, ARGV[2] .. '-' .. seq, 'f', 'v') end end return 0`
	f.must(f.redis.Eval(f.Context(), script, nil, streams, ago(day)).Err())
}

func TestASweepGoesOnThroughReloads(t *testing.T) {
	const streams = 300
	f := start(t)
	f.fillMany(streams)
	var current atomic.Pointer[rules.Set]
	var commands atomic.Int64
	current.Store(setOf(keepOne))
	f.beforeEach(func(string) {
		if n := commands.Add(1); n%10 == 0 {
			current.Store(setOf(rules.Rule{Name: "edited", Match: []string{"other"}, MaxLen: n}, keepOne))
		}
	})
	stop := f.background(func(ctx context.Context) { f.Run(ctx, 0, current.Load) })
	redistest.Eventually(t, "a sweep", func() bool { return f.Last() != nil })
	stop()
	totals := f.Last().Rules[1]
	equal(t, "streams and entries", []int64{totals.Streams, totals.Entries}, []int64{streams, streams})
}

// Each sweep is refused its second page, so none that began at the start would get further.
func TestASweepGoesOnAfterAFailure(t *testing.T) {
	const streams = 3500
	f := start(t)
	f.fillMany(streams)
	f.login("allkeys +@all")
	var scans atomic.Int64
	var failing atomic.Bool
	failing.Store(true)
	f.beforeEach(func(name string) {
		switch {
		case name != "scan":
		case scans.Add(1)%3 == 0 && failing.Load(): // a probe, a page, a refusal
			f.do("ACL SETUSER weir -scan")
		default:
			f.do("ACL SETUSER weir +scan")
		}
	})
	set := setOf(keepOne)
	f.background(func(ctx context.Context) { f.Run(ctx, 0, func() *rules.Set { return set }) })
	redistest.Eventually(t, "every stream to be trimmed", func() bool { return f.metric("weir_sweep_trimmed_entries_total", "r") == streams })
	equal(t, "a complete sweep", f.metric("weir_sweep_last_success_timestamp_seconds"), 0)

	failing.Store(false)
	var complete *Report
	redistest.Eventually(t, "a complete sweep", func() bool { complete = f.Last(); return complete.Complete })
	equal(t, "its streams", complete.Rules[0].Streams, streams)
}

func TestScanPaysForTheKeysThatItWalks(t *testing.T) {
	f := start(t)
	f.must(f.redis.Eval(t.Context(), `for i = 1, 10000 do redis.call('SET', i, '') end return 0`, nil).Err())
	f.CommandsPerSecond = 4000
	report := f.sweep(keepOne)
	within(t, fmt.Sprint("seconds at ", f.CommandsPerSecond), report.Finished.Sub(report.Started).Seconds(), 0.2, 60)
}
