package sweep

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/redistest"
	"weir/internal/traffic"
	"weir/rules"
)

// sweepOnceAndStay runs the sweeper with so long an interval that anything after the first sweep is prompt.
func (f *fixture) sweepOnceAndStay(list ...rules.Rule) (current *atomic.Pointer[rules.Set]) {
	current = new(atomic.Pointer[rules.Set])
	current.Store(setOf(list...))
	f.background(func(ctx context.Context) { f.Run(ctx, time.Hour, current.Load) })
	redistest.Eventually(f, "a sweep", func() bool { return f.Last() != nil })
	return current
}

// tell notes traffic as the proxy does.
func (f *fixture) tell(note func(*traffic.Batch)) {
	var b traffic.Batch
	note(&b)
	f.Traffic.Add(f.Upstream.Primaries()[0], &b)
}

// send adds entries as if through the proxy, though with no clause.
func (f *fixture) send(key string, ms, n int64, size int) {
	f.fill(key, ms, n, size)
	f.tell(func(b *traffic.Batch) {
		for range n {
			b.XAdd(0, []byte(key), int64(size))
		}
	})
}

// script writes 100 entries every 10 ms, around weir, and counts them. id gives the ID of each by its number.
func (f *fixture) script(key, id string) (added *atomic.Int64, stop func()) {
	added = new(atomic.Int64)
	write := func() {
		script := `for n = ARGV[1] + 1, ARGV[1] + 100 do redis.call('XADD', KEYS[1], ` + id + `, 'f', string.rep('x', 100)) end return 0`
		f.check(f.redis.Eval(context.Background(), script, []string{key}, added.Load()).Err())
		added.Add(100)
	}
	for range 20 {
		write()
	}
	return added, f.background(func(ctx context.Context) {
		pace := time.NewTicker(10 * time.Millisecond)
		defer pace.Stop()
		for ; ctx.Err() == nil; <-pace.C {
			write()
		}
	})
}

func TestXAddsBringAVisitForward(t *testing.T) {
	f := start(t)
	f.sweepOnceAndStay(
		rules.Rule{Name: "bytes", Match: []string{"bytes"}, MaxBytes: 1 << 20},
		rules.Rule{MaxLen: 100, Exact: true, ProtectUnacked: true},
	)
	sweep := f.Last()
	f.send("bytes", 1, 30, 100_000)
	redistest.Eventually(t, "max_bytes to hold", func() bool { return f.memory("bytes") <= 1<<20 })

	f.do("XGROUP CREATE s g 0 MKSTREAM")
	for round := range int64(2) {
		f.send("s", 1+1000*round, 1000, 1)
		f.read("s", "g", 1000, true)
		redistest.Eventually(t, "maxlen to hold", func() bool { return f.length("s") == 100 })
	}
	redistest.Eventually(t, "the count", func() bool { return f.metric("weir_sweep_trimmed_entries_total", "r") == 1900 })
	equal(t, "it was no sweep", f.Last() == sweep && f.metric("weir_streams", "r") == 0, true)
}

func TestAHeldStreamIsVisitedUntilItsGroupLetsGo(t *testing.T) {
	f := start(t)
	f.sweepOnceAndStay(rules.Rule{MaxLen: 100, Exact: true, ProtectUnacked: true})
	var steps atomic.Int64
	f.beforeEach(func(name string) {
		if name == "evalsha" {
			steps.Add(1)
		}
	})
	f.do("XGROUP CREATE s g 0 MKSTREAM")
	f.send("s", 1, 1000, 1)
	redistest.Eventually(t, "two visits", func() bool { return steps.Load() >= 2 })
	f.read("s", "g", 1000, true)
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 100 })
}

func TestANewGroupBringsAVisitForward(t *testing.T) {
	f := start(t)
	f.sweepOnceAndStay(rules.Rule{MaxLen: 100, Exact: true})
	f.fill("s", 1, 1000, 1)
	f.do("XGROUP CREATE s g $")
	f.tell(func(b *traffic.Batch) { b.NewGroup(0, []byte("s")) })
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 100 })
}

func TestAScriptsStreamIsFollowedOnceItIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		id   string
		rule rules.Rule
	}{
		"max_bytes":          {`'*'`, rules.Rule{MaxBytes: 100_000}},
		"far below at first": {`'*'`, rules.Rule{MaxLen: 10_000}},
		"counter IDs":        {`n`, rules.Rule{MaxLen: 1000}},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.do("XGROUP CREATE s dead 0 MKSTREAM")
			added, stop := f.script("s", c.id)
			f.sweepOnceAndStay(c.rule)
			trimmed := func() float64 { return f.metric("weir_sweep_trimmed_entries_total", "r") }
			bySweep := trimmed()
			redistest.Eventually(t, "prompt trims", func() bool { return trimmed() > bySweep+5000 })
			stop()
			redistest.Eventually(t, "the last entries to be trimmed too, and all counted", func() bool {
				length := f.length("s")
				gone := float64(added.Load() - length)
				return length < max(c.rule.MaxLen, 1000)+100 && trimmed() == gone && f.lost("dead") == gone
			})
			within(t, "lines in the log", int64(f.logged("trimmed before a group read them")), 1, 2)
		})
	}
}

func TestAStreamThatIsWrittenInBatchesIsLookedAtAgain(t *testing.T) {
	f := start(t)
	var looks atomic.Int64
	f.beforeEach(func(name string) {
		if name == "memory" && looks.Add(1) == 3 {
			f.fill("s", ago(-20*time.Second), 500, 1)
		}
	})
	f.fill("s", ago(-10*time.Second), 1, 1) // so that it still seems busy on a slow machine
	f.sweepOnceAndStay(rules.Rule{MaxLen: 100, Exact: true})
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 100 })
}

func TestAQuietStreamCostsNothingBetweenSweeps(t *testing.T) {
	f := start(t)
	f.fill("quiet", ago(time.Hour), 500, 1)
	f.fill("counters", 1, 50, 1)
	f.sweepOnceAndStay(rules.Rule{MaxLen: 100, Exact: true, MaxAge: day})
	var looks atomic.Int64
	f.beforeEach(func(name string) {
		if name == "memory" {
			looks.Add(1)
		}
	})
	f.send("busy", ago(time.Hour), 500, 1) // to tell that prompt visits have had their turn
	redistest.Eventually(t, "a prompt visit", func() bool { return f.length("busy") == 100 })
	equal(t, "looks", looks.Load(), 1)
}

func TestPromptVisitsGoOnWhileASweepIsHeldUp(t *testing.T) {
	f := start(t)
	scanning, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	var scans atomic.Int64
	f.beforeEach(func(name string) {
		if name == "scan" && scans.Add(1) == 2 { // the first is a probe
			close(scanning)
			<-release
		}
	})
	set := setOf(keepOne)
	f.background(func(ctx context.Context) { f.Run(ctx, time.Hour, func() *rules.Set { return set }) })
	<-scanning
	f.send("s", 1, 100, 1)
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 1 })
	equal(t, "sweeps", f.Last(), nil)
}

// Sweeps without a pause, prompt visits and a writer's own trims all meet on one stream.
func TestSweepsAndPromptVisitsCountALossOnce(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server has no counters")
	}
	f.CommandsPerSecond = 2000 // so that a sweep's look at the stream is old by its turn
	for i := range 15 {
		f.fill(fmt.Sprint("other", i), 1, 150, 1)
	}
	const rounds, each = 150, 100
	f.fill("s", 1, each, 1)
	f.group("s", "dead", 1, 1)
	set := setOf(rules.Rule{MaxLen: 300, Exact: true})
	var steps atomic.Int64
	f.beforeEach(func(name string) {
		if name == "evalsha" && steps.Add(1)%16 == 1 {
			time.Sleep(2 * shortestPause) // a slow network: prompt visits overtake the sweep
		}
	})
	f.background(func(ctx context.Context) { f.Run(ctx, 0, func() *rules.Set { return set }) })
	pace := time.NewTicker(20 * time.Millisecond)
	defer pace.Stop()
	for round := int64(1); round < rounds; round++ {
		f.send("s", 1+each*round, each, 1)
		f.do("XTRIM s MAXLEN 500")
		<-pace.C
	}
	end := time.Now()
	redistest.Eventually(t, "another sweep", func() bool { return f.Last() != nil && f.Last().Started.After(end) })
	equal(t, "lost", f.lost("dead"), rounds*each-300-1)
}

func TestAReloadDoesNotWaitForTheInterval(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	current := f.sweepOnceAndStay(roomy)
	current.Store(setOf(keepOne))
	redistest.Eventually(t, "the new rule to hold", func() bool { return f.length("s") == 1 })
}

func TestPromptVisitsOutlastAnOutage(t *testing.T) {
	f := start(t)
	f.sweepOnceAndStay(keepOne)
	f.server.Kill()
	var tries atomic.Int64
	f.beforeEach(func(string) { tries.Add(1) })
	f.tell(func(b *traffic.Batch) { b.XAdd(0, []byte("s"), 1) })
	redistest.Eventually(t, "a try", func() bool { return tries.Load() > 0 })
	f.must(f.server.Restart())
	f.send("s", 1, 10, 1)
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 1 })
}

func TestARefusedVisitIsTriedAgain(t *testing.T) {
	f := start(t)
	f.sweepOnceAndStay(keepOne)
	f.fill("s", 1, 100, 1)
	f.do("CONFIG SET min-replicas-to-write 1")
	f.tell(func(b *traffic.Batch) { b.XAdd(0, []byte("s"), 1) })
	redistest.Eventually(t, "a refusal", func() bool {
		return strings.Contains(f.redis.Info(f.Context(), "errorstats").Val(), "errorstat_")
	})
	f.do("CONFIG SET min-replicas-to-write 0")
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 1 })
}
