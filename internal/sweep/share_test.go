package sweep

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/plan"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/rules"
)

const mib = 1 << 20

func sharing(bytes int64) rules.Rule { return rules.Rule{TotalBytes: rules.Budget{Bytes: bytes}} }

func (f *fixture) memoryOfAll(pattern string) (sum int64) {
	for _, key := range f.redis.Keys(f.Context(), pattern).Val() {
		sum += f.memory(key)
	}
	return sum
}

func TestTheLargestGiveDownToACommonLevel(t *testing.T) {
	f := start(t)
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		f.do("FLUSHALL")
		lengths := make(map[string]int64)
		for i := range 30 {
			key := fmt.Sprint("s", i)
			lengths[key] = 1 + random.Int64N(1<<random.IntN(13))
			f.fill(key, 1, lengths[key], 100+random.IntN(400))
		}
		limit := f.memoryOfAll("*") / 2
		forecast := make(map[string]int64)
		for _, s := range f.plan(sharing(limit)).Streams {
			forecast[string(s.Key)] = s.Remove
		}

		var reported []Stream
		report, err := f.Once(t.Context(), setOf(sharing(limit)), keyspace.Scope{}, func(s Stream) { reported = append(reported, s) })
		f.must(err)
		within(t, "all together", f.memoryOfAll("*"), limit*9/10, limit)
		equal(t, "streams reported", []int64{int64(len(reported)), report.Rules[0].Streams}, []int64{30, 30})
		lowestCut, highest, entries := limit, int64(0), int64(0)
		for _, s := range reported {
			key := string(s.Key)
			equal(t, "removed from "+key, s.Trimmed, lengths[key]-f.length(key))
			within(t, "forecast for "+key, forecast[key], s.Trimmed-100, s.Trimmed+100)
			if highest, entries = max(highest, f.memory(key)), entries+f.length(key); s.Trimmed > 0 {
				lowestCut = min(lowestCut, f.memory(key))
			}
		}
		within(t, "the largest, against the smallest that gave", highest, lowestCut, lowestCut+4*4096)
		equal(t, "entries reported", report.Rules[0].Entries, entries)
		equal(t, "what a second sweep removes", f.sweep(sharing(limit)).Rules[0].Trimmed, 0)
	}
}

func TestABudgetCountsOnlyWhatItsRuleKeeps(t *testing.T) {
	f := start(t)
	f.fill("other", 1, 3000, 1000)
	f.fill("t:old", ago(2*day), 3000, 1000)
	f.fill("t:a", ago(time.Hour), 500, 1000)
	f.fill("t:consumers", ago(time.Hour), 100, 1000)
	f.do("XGROUP CREATE t:consumers g 0")
	f.must(f.redis.Eval(t.Context(), `for i = 1, 2900 do redis.call('XGROUP', 'CREATECONSUMER', KEYS[1], 'g', string.rep('n', 500) .. i) end return 0`, []string{"t:consumers"}).Err())
	rule := sharing(mib)
	rule.Match, rule.MaxAge = []string{"t:*"}, day

	p := f.plan(rule)
	equal(t, "forecast", []int64{p.Streams[0].Remove, p.Streams[1].Remove}, []int64{3000, 0})
	report := f.sweep(rule)
	equal(t, "lengths", []int64{f.length("other"), f.length("t:old"), f.length("t:a"), f.length("t:consumers")}, []int64{3000, 0, 500, 100})
	for _, overruns := range [][]budget.Overrun{p.OverBudget, report.OverBudget} {
		equal(t, "cause and stream", []string{string(overruns[0].Cause), string(overruns[0].Largest[0].Key)}, []string{"records", "t:consumers"})
	}
}

func TestABudgetSpansDatabasesAndANarrowSweepKnowsIt(t *testing.T) {
	f := start(t)
	f.fill("a", 1, 2000, 1000)
	f.fill("b", 1, 2000, 1000)
	f.do("MOVE b 1")
	_, err := f.Once(t.Context(), setOf(sharing(2*mib)), keyspace.Scope{Keys: []string{"a"}}, nil)
	f.must(err)
	within(t, "the stream in scope", f.memory("a"), mib*9/10, mib)
	other := f.Upstream.Primaries()[0].Client(1)
	equal(t, "the other", other.XLen(t.Context(), "b").Val(), 2000)

	in, err := plan.Inspect(t.Context(), f.Upstream, setOf(sharing(2*mib)), keyspace.NewPacer(unpaced), nil, 1, "b")
	f.must(err)
	within(t, "the share that inspect gives the other", in.Share, mib, mib*11/10)
	f.sweep(sharing(2 * mib))
	within(t, "what it says would go", in.Remove+other.XLen(t.Context(), "b").Val(), 1980, 2020)
}

func TestOthersGiveInPlaceOfAHeldStream(t *testing.T) {
	f := start(t)
	for key, read := range map[string]int64{"held": 0, "done": 2000, "small": 100} {
		f.fill(key, 1, max(read, 100), 1000)
		f.group(key, "g", read, read)
	}
	f.fill("held", 1000, 1900, 1000)
	rule := sharing(f.memory("held") + mib/2)
	rule.ProtectUnacked = true

	p := f.plan(rule)
	report := f.sweep(rule)
	equal(t, "lengths", []int64{f.length("held"), f.length("small")}, []int64{2000, 100})
	within(t, "all together", f.memoryOfAll("*"), rule.TotalBytes.Bytes-mib/10, rule.TotalBytes.Bytes)
	within(t, "forecast and what is left", p.Streams[0].Remove+f.length("done"), 1980, 2020)
	equal(t, "overruns", len(p.OverBudget)+len(report.OverBudget), 0)

	rule.TotalBytes.Bytes = mib
	p, report = f.plan(rule), f.sweep(rule)
	equal(t, "the held stream", f.length("held"), 2000)
	for _, overruns := range [][]budget.Overrun{p.OverBudget, report.OverBudget} {
		equal(t, "cause and stream", []string{string(overruns[0].Cause), string(overruns[0].Largest[0].Key)}, []string{"held", "held"})
	}
	equal(t, "streams over budget", f.overLimit(retention.OverBudget), 3)
	f.sweep(rule)
	equal(t, "log lines", f.logged("The largest: held (2."), 1)
}

func TestTooManyStreamsForABudgetAreReported(t *testing.T) {
	f := start(t)
	for i := range 100 {
		f.fill(fmt.Sprint("s", i), 1, 1, 2000)
	}
	report := f.sweep(sharing(100 << 10))
	equal(t, "trimmed", report.Rules[0].Trimmed, 0)
	equal(t, "cause", report.OverBudget[0].Cause, budget.NewestNodes)
}

func TestAnObservedBudgetOnlyReports(t *testing.T) {
	f := start(t)
	f.fill("a", 1, 2000, 1000)
	f.fill("b", 1, 2000, 1000)
	rule := sharing(f.memoryOfAll("*") / 2)
	rule.Mode = rules.Observe
	totals := f.sweep(rule).Rules[0]
	equal(t, "entries", f.length("a")+f.length("b"), 4000)
	within(t, "excess", totals.Excess, 1950, 2050)
	equal(t, "streams over the limit", totals.OverLimit, map[retention.Obstacle]int64{retention.Observing: 2})
}

func TestAShareNeedsMaxmemory(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 3000, 1000)
	rule := rules.Rule{TotalBytes: rules.Budget{Percent: 2}}
	equal(t, "cause", f.try(rule).Failures[0].Cause, keyspace.Suspended)
	equal(t, "length", f.length("s"), 3000)
	equal(t, "the fix is named", strings.Contains(f.Suspended()["r"], "set maxmemory"), true)
	equal(t, "problems that check finds", len(keyspace.Check(t.Context(), f.Upstream, setOf(rule))), 1)

	f.do("CONFIG SET maxmemory %d", 50*mib)
	redistest.Eventually(t, "weir to learn of it", func() bool {
		f.Upstream.Primaries()[0].Suspect()
		return f.Upstream.Primaries()[0].Status().Memory.Max > 0
	})
	f.sweep(rule)
	within(t, "size", f.memory("s"), mib*9/10, mib)
	equal(t, "suspended", f.Suspended()["r"], "")
}

func TestNewStreamsMakeAQuietOneGiveBetweenSweeps(t *testing.T) {
	f := start(t)
	f.fill("quiet", 1, 3000, 1000)
	f.sweepOnceAndStay(sharing(4 * mib))
	equal(t, "length within the budget", f.length("quiet"), 3000)
	for i := range 100 {
		f.send(fmt.Sprint("new", i), 1, 25, 1000)
	}
	redistest.Eventually(t, "the budget to hold", func() bool { return f.memoryOfAll("*") <= 4*mib+retention.BudgetSlack(4*mib) })
	for i := range 100 {
		equal(t, "a new stream", f.length(fmt.Sprint("new", i)), 25)
	}
	within(t, "all together", f.memoryOfAll("*"), 4*mib*9/10, 5*mib)
}

func TestABudgetFollowsAScriptsStream(t *testing.T) {
	f := start(t)
	added, stop := f.script("s", "'*'")
	f.sweepOnceAndStay(sharing(mib / 2))
	redistest.Eventually(t, "twice the budget to be written", func() bool { return added.Load() > 10_000 })
	stop()
	redistest.Eventually(t, "the budget to hold", func() bool { return f.memory("s") <= mib*6/10 })
}

func TestStreamsThatHaveGoneJustifyNoCut(t *testing.T) {
	for name, makeRoom := range map[string]func(*fixture){
		"many small ones are deleted": func(f *fixture) {
			f.must(f.redis.Del(f.Context(), f.redis.Keys(f.Context(), "small*").Val()...).Err())
			f.send("s", 1, 2000, 1000)
		},
		"a large one is renamed": func(f *fixture) {
			f.do("RENAME large s")
			f.send("s", 10_000, 1, 1000)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			for i := range 120 {
				f.fill(fmt.Sprint("medium", i), 1, 20, 1000)
			}
			for i := range 300 {
				f.fill(fmt.Sprint("small", i), 1, 10, 1000)
			}
			f.fill("large", 1, 1999, 1000)
			limit := f.memoryOfAll("*") + mib/10
			f.sweepOnceAndStay(sharing(limit))
			var visited atomic.Bool
			f.before("evalsha", func() { visited.Store(true) })

			makeRoom(f)
			s := &keyspace.Stream{DB: &keyspace.Database{Node: f.Upstream.Primaries()[0]}, Key: "s", Rule: &rules.Rule{Name: "r", TotalBytes: rules.Budget{Bytes: limit}}}
			redistest.Eventually(t, "a visit, and a level that spares it", func() bool { return visited.Load() && f.Budgets().Level(s) >= f.memory("s") })
			equal(t, "length", f.length("s"), 2000)
		})
	}
}

func TestAStreamThatAnotherSweeperHasJustCutIsNotHeld(t *testing.T) {
	f := start(t)
	f.fill("large", 1, 3000, 1000)
	for i := range 20 {
		f.fill(fmt.Sprint("small", i), 1, 20, 1000)
	}
	var cut atomic.Bool
	f.beforeEach(func(name string) {
		if name == "xlen" && !cut.Swap(true) { // between the measure and the cut
			f.do("XTRIM large MAXLEN 1000")
		}
	})
	f.sweep(sharing(3 * mib))
	equal(t, "the other has cut", cut.Load(), true)
	for i := range 20 {
		equal(t, "a small stream", f.length(fmt.Sprint("small", i)), 20)
	}
}

func TestUnlikeNewestEntriesDoNotMisleadABudget(t *testing.T) {
	f := start(t)
	f.fill("jobs", 1, 20_000, 10)
	f.fill("jobs", 100_000, 16, 2000)
	f.fill("other", 1, 2000, 1000)
	limit := f.memoryOfAll("*") * 11 / 10
	f.group("jobs", "g", 20_016, 0)
	equal(t, "removed though the entries fit", f.sweep(sharing(limit)).Rules[0].Trimmed, 0)

	f.do("FLUSHALL")
	f.fill("jobs", 1, 3000, 1800)
	f.fill("jobs", 100_000, 16, 5)
	f.group("jobs", "g", 3016, 0)
	f.sweep(sharing(mib))
	f.do("XGROUP DESTROY jobs g")
	within(t, "entries alone", f.memory("jobs"), mib, mib*3/2)
}

func TestAReloadTakesStreamsOutOfABudget(t *testing.T) {
	f := start(t)
	f.fill("a", 1, 1000, 1000)
	f.fill("b", 1, 1000, 1000)
	current := f.sweepOnceAndStay(sharing(3 * mib))
	narrow := sharing(3 * mib / 2)
	narrow.Match = []string{"b"}
	before := f.Last()
	current.Store(setOf(narrow))
	redistest.Eventually(t, "the next sweep", func() bool { return f.Last() != before })
	equal(t, "lengths", []int64{f.length("a"), f.length("b")}, []int64{1000, 1000})
}

func TestSmallNodesDoNotMisleadABudget(t *testing.T) {
	f := start(t, "--stream-node-max-entries", "10")
	f.fill("jobs", 1, 20_000, 10)
	f.fill("other", 1, 2000, 1000)
	limit := f.memoryOfAll("*") * 11 / 10
	f.group("jobs", "g", 20_000, 0)
	equal(t, "removed though the entries fit", f.sweep(sharing(limit)).Rules[0].Trimmed, 0)
}
