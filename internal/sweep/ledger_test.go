package sweep

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/metrics"
	"weir/internal/traffic"
	"weir/rules"
)

// A scene is one stream with one group, and the truth about them. It stands in for the proxy, so that a test
// can put a look between any two commands. Entries are numbered from 1, and the number is the ID.
type scene struct {
	*fixture
	*rand.Rand
	rule   rules.Rule
	key    traffic.Key
	group  string
	reader traffic.Reader

	live             []uint64
	added, delivered uint64
	given            map[uint64]bool
	truth            float64 // entries that a trim took before the group came to them
	skipped          float64 // entries that it was moved past, and so may count as lost once they are trimmed
}

func newScene(f *fixture, seed uint64, maxLen int64) *scene {
	name := fmt.Sprint("s", seed)
	w := &scene{fixture: f, Rand: rand.New(rand.NewPCG(seed, 0)), key: traffic.Key{Name: name}, group: "g" + name, given: make(map[uint64]bool)}
	w.rule = rules.Rule{MaxLen: maxLen, Exact: seed%2 == 0}
	f.do("FLUSHALL")
	w.add(w.IntN(int(maxLen)), true)
	if seed%5 == 4 { // an XDEL long ago
		w.add(1, true)
		w.xdel(fmt.Sprint(w.live[0], "-0"))
	}
	start := [...]string{"0", "$"}[w.IntN(2)]
	if f.do("XGROUP CREATE %s %s %s MKSTREAM", name, w.group, start); start == "$" {
		w.delivered = w.added
	}
	w.look()
	return w
}

func (w *scene) look() {
	w.sweep(w.rule)
	w.noteTrims()
}

// add appends entries, through weir with the rule's clause or around it with none.
func (w *scene) add(n int, through bool) {
	const script = `
		for i = ARGV[1] + 1, ARGV[1] + ARGV[2] do redis.call('XADD', KEYS[1], 'MAXLEN', ARGV[3], ARGV[4], i .. '-0', 'f', 'v') end
		return 0`
	operator, maxLen := "~", int64(1e9)
	if through {
		var batch traffic.Batch
		for range n {
			batch.XAdd(0, []byte(w.key.Name), 1)
		}
		w.Traffic.Add(nil, &batch)
		if maxLen = w.rule.MaxLen; w.rule.Exact {
			operator = "="
		}
	}
	w.must(w.redis.Eval(w.Context(), script, []string{w.key.Name}, w.added, n, operator, maxLen).Err())
	for range n {
		w.added++
		w.live = append(w.live, w.added)
	}
	w.noteTrims()
}

func (w *scene) noteTrims() {
	trimmed := len(w.live) - int(w.length(w.key.Name))
	for _, id := range w.live[:trimmed] {
		if id > w.delivered && !w.given[id] {
			w.truth++
		}
	}
	w.live = w.live[trimmed:]
}

// consume reads up to n entries, through weir or around it, and returns their IDs.
func (w *scene) consume(name string, n int, through bool) (ids []string) {
	args := &redis.XReadGroupArgs{Group: w.group, Consumer: name, Streams: []string{w.key.Name, ">"}, Count: int64(n), Block: -1, NoAck: true}
	d := traffic.Delivery{NoAck: true}
	for _, stream := range w.redis.XReadGroup(w.Context(), args).Val() {
		for _, message := range stream.Messages {
			id, err := rules.ParseID(message.ID)
			w.must(err)
			if d.Count++; d.Count == 1 {
				d.First = id
			}
			d.Last, w.delivered, w.given[id.Ms], ids = id, id.Ms, true, append(ids, message.ID)
		}
	}
	if through {
		w.Traffic.Deliver(traffic.Consumer{Key: w.key, Group: w.group, Name: name}, &w.reader, time.Now(), d)
	}
	return ids
}

func (w *scene) xdel(ids ...string) {
	if len(ids) > 0 {
		w.must(w.redis.XDel(w.Context(), w.key.Name, ids...).Err())
		w.live = slices.DeleteFunc(w.live, func(id uint64) bool { return slices.Contains(ids, fmt.Sprint(id, "-0")) })
	}
}

func (w *scene) setID(through bool) {
	if len(w.live) == 0 {
		return
	}
	to := w.live[w.IntN(len(w.live))]
	switch {
	case through:
		w.Traffic.Move(traffic.Consumer{Key: w.key, Group: w.group}, rules.ID{Ms: to}, time.Now())
	case to < w.delivered:
		return // a rewind that weir does not see can hide as many lost entries as it repeats
	default:
		w.skipped += float64(to - w.delivered)
	}
	w.do("XGROUP SETID %s %s %d-0", w.key.Name, w.group, to)
	w.delivered = to
}

func (w *scene) counts() (lost, unaccounted float64) {
	return w.lost(w.group), w.metric("weir_unaccounted_entries_total", w.group, "r")
}

func (w *scene) unbounded() bool {
	return slices.ContainsFunc(w.Metrics.Activity.Losses(), func(l metrics.Loss) bool { return l.Kind == metrics.Unbounded && l.Group == w.group })
}

// step does one thing that a deployment with one weir does.
func (w *scene) step() {
	size := int(w.rule.MaxLen)
	switch w.IntN(9) {
	case 0, 1:
		w.add(w.IntN(size/2), true)
	case 2:
		w.add(w.IntN(2*size), true)
	case 3:
		w.add(w.IntN(size), false)
	case 4:
		w.do("XTRIM %s MAXLEN %d", w.key.Name, w.IntN(size))
		w.noteTrims()
	case 5:
		w.consume("here", 1+w.IntN(2*size), true)
	default:
		w.consume("here", 1+w.IntN(size/4), true)
	}
}

func TestPropertyLossIsExactWhereWeirSeesTheReads(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server has no counters")
	}
	var total float64
	for seed := range uint64(12) {
		w := newScene(f, seed, [...]int64{200, 200, 3000}[seed%3]) // the last takes several pages to count
		for i := range 60 {
			if w.step(); w.IntN(3) > 0 {
				continue
			}
			w.look()
			if lost, unaccounted := w.counts(); lost != w.truth || unaccounted != 0 {
				t.Fatalf("seed %d, step %d: %v lost and %v unaccounted, want %v lost: %+v", seed, i, lost, unaccounted, w.truth, w.Metrics.Activity.Losses())
			}
		}
		total += w.truth
	}
	within(t, "entries lost in all", total, 10_000, 1e9)
}

func TestPropertyLossIsBoundedElsewhere(t *testing.T) {
	f := start(t)
	for seed := range uint64(40) {
		w := newScene(f, seed, 200)
		others := [...]func(){
			func() { w.consume("elsewhere", 1+w.IntN(100), false) },
			func() { w.xdel(w.consume("here", 1+w.IntN(20), true)...) },
			func() { w.xdel(fmt.Sprint(w.added-uint64(w.IntN(100))%(w.added+1), "-0")) },
			func() { w.setID(true) },
			func() { w.setID(false) },
		}
		for i := range 50 {
			if w.IntN(4) == 0 {
				others[seed%uint64(len(others))]()
			} else {
				w.step()
			}
			if w.IntN(3) > 0 {
				continue
			}
			w.look()
			lost, unaccounted := w.counts()
			if lost > w.truth+w.skipped || w.truth > lost+unaccounted && !w.unbounded() {
				t.Fatalf("seed %d, step %d: %v lost and %v unaccounted, and the truth is %v: %+v", seed, i, lost, unaccounted, w.truth, w.Metrics.Activity.Losses())
			}
		}
	}
}

func TestXAddsThroughWeirBoundTheLossWithoutCounters(t *testing.T) {
	f := start(t)
	w := newScene(f, 0, 200)
	for range 30 {
		w.add(100, true)
		w.consume("here", 40, true)
		if w.IntN(3) == 0 {
			w.look()
		}
	}
	w.look()
	w.look() // at rest, no XADD can be on its way
	lost, unaccounted := w.counts()
	within(t, "truth", w.truth, 1000, 2000)
	equal(t, "lost and unaccounted", lost+unaccounted, w.truth)
	equal(t, "no bound is promised", w.unbounded(), !f.hasCounters())
}

func TestSharedNameIsFoundOut(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server has no counters")
	}
	for seed, lastHere := range []bool{false, true} {
		w := newScene(f, uint64(2*seed), 200)
		w.consume("c", 200, true)
		w.add(50, true)
		w.consume("c", 10, !lastHere)
		w.consume("c", 10, lastHere)
		w.look()

		w.add(500, true)
		w.consume("c", 50, false)
		w.consume("c", 50, true)
		w.look()
		lost, unaccounted := w.counts()
		within(t, "truth", w.truth, max(lost, 1), lost+unaccounted)
	}
}

func TestQueueThatDeletesRaisesNoAlarm(t *testing.T) {
	f := start(t)
	for seed, through := range []bool{false, true} {
		w := newScene(f, uint64(seed), 200)
		for range 20 {
			w.xdel(w.consume("c", 200, through)...)
			w.add(40, true)
			w.xdel(w.consume("c", 1+w.IntN(40), through)...)
			w.look()
		}
		lost, unaccounted := w.counts()
		equal(t, "counts", []float64{w.truth, lost, unaccounted}, []float64{0, 0, 0})
	}
}

func TestAnotherWeirsSweepUnderAHoldRaisesNoAlarm(t *testing.T) {
	f := start(t)
	other, rule := f.another(), rules.Rule{MaxLen: 10, Exact: true, ProtectUnacked: true}
	f.fill("s", 1, 1000, 1)
	f.group("s", "g", 0, 0)
	for range 5 {
		f.sweep(rule)
		f.read("s", "g", 100, true)
		other.sweep(rule)
	}
	equal(t, "length", f.length("s"), 500)
	within(t, "unaccounted", f.metric("weir_unaccounted_entries_total", "g", "r"), 0, 0)
}

func TestPendingEntriesAreCountedOnce(t *testing.T) {
	f := start(t)
	rule, pending := rules.Rule{MaxLen: 3000, Exact: true}, func() float64 { return f.metric("weir_pending_trimmed_entries_total", "g", "r") }
	f.fill("s", 1, 2700, 1)
	f.group("s", "g", 2700, 0)
	f.do("XACK s g 7-0")
	report := f.sweep(rule)
	within(t, "the warning", report.NearLoss[0].PendingRatio, 0.85, 0.95)
	equal(t, "its gauge", f.metric("weir_group_pending_ratio", "g", "r"), report.NearLoss[0].PendingRatio)

	f.fill("s", 2701, 1800, 1)
	for range 2 {
		f.sweep(rule)
		equal(t, "trimmed while pending", pending(), 1499)
	}
	equal(t, "log lines", f.logged("group=g count=1499 from=1-0 below=1500-1"), 1)

	// A claim through weir drops some records before the next look, and shows some again that have been counted.
	f.fill("s", 4501, 10, 1)
	f.do("XTRIM s MAXLEN 3000")
	f.do("XACK s g 1500-0 1501-0 1502-0")
	consumer := traffic.Consumer{Key: traffic.Key{Name: "s"}, Group: "g"}
	f.Traffic.Sight(consumer, []rules.ID{{Ms: 1500}, {Ms: 1501}, {Ms: 1503}}, traffic.Bodiless, time.Now())
	f.Traffic.Sight(consumer, []rules.ID{{Ms: 1502}, {Ms: 2000}}, traffic.Withheld, time.Now())
	f.sweep(rule)
	equal(t, "after a claim", pending(), 1509)
}

func TestVanishedWork(t *testing.T) {
	f := start(t)
	vanished := func() float64 { return max(0, f.metric("weir_vanished_streams_total", "r")) }
	for i, c := range []struct {
		name           string
		finished       bool
		act            func()
		want, unproven float64
	}{
		{"a finished stream is deleted", true, func() { f.do("DEL s") }, 0, 0},
		{"a finished group is destroyed", true, func() { f.do("XGROUP DESTROY s g1") }, 0, 0},
		{"deleted", false, func() { f.do("DEL s") }, 1, 80},
		{"retyped", false, func() { f.do("SET s v") }, 1, 80},
		{"written anew", false, func() { f.do("DEL s"); f.fill("s", 5000, 20, 1) }, 1, 80},
		{"the group is destroyed", false, func() { f.do("XGROUP DESTROY s g5") }, 1, 0},
		{"Redis comes back empty", false, func() { f.must(f.server.Restart()); f.try(roomy) }, 1, 80},
	} {
		group, done := fmt.Sprint("g", i), int64(20)
		if c.finished {
			done = 100
		}
		f.do("DEL s")
		f.sweep(roomy)
		f.fill("s", 1, 100, 1)
		f.group("s", group, max(50, done), done)
		f.sweep(roomy)
		before := vanished()
		c.act()
		for range forgetAfter + 1 {
			f.sweep(roomy)
		}
		equal(t, c.name, []float64{vanished() - before, f.metric("weir_unaccounted_entries_total", group, "r")}, []float64{c.want, c.unproven})
	}
}

func TestBypassedEntries(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server has no counters")
	}
	send := func(n int) {
		var batch traffic.Batch
		for range n {
			batch.XAdd(0, []byte("s"), 1)
		}
		f.Traffic.Add(nil, &batch)
	}
	f.fill("old", ago(time.Hour), 100, 1)
	for _, step := range []struct {
		what string
		act  func()
		want float64
	}{
		{"what was there before", func() {}, 0},
		{"a new stream", func() { send(30); f.fill("s", 1, 50, 1) }, 20},
		{"XADDs that are on their way", func() { send(10) }, 20},
		{"their entries", func() { f.fill("s", 51, 10, 1) }, 20},
		{"a script", func() { f.fill("old", ago(time.Minute), 5, 1) }, 25},
		{"a RENAME", func() { f.do("RENAME old new") }, 25},
	} {
		step.act()
		f.sweep(roomy)
		equal(t, "after "+step.what, f.metric("weir_bypassed_entries_total", "r"), step.want)
	}
}

func TestLiveGroupIsNotCrowdedOut(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 1000, 1)
	f.must(f.redis.Eval(f.Context(), `for i = 1, 1100 do redis.call('XGROUP', 'CREATE', 's', 'dead' .. i, 0) end return 0`, nil).Err())
	f.group("s", "live", 0, 0)
	f.sweep(roomy)
	f.read("s", "live", 9, true)
	f.sweep(rules.Rule{MaxLen: 1, Exact: true})
	equal(t, "its series", f.lost("live"), 990)
	equal(t, "its row", slices.ContainsFunc(f.Metrics.Activity.Losses(), func(l metrics.Loss) bool { return l.Group == "live" && l.Count == 990 }), true)
	equal(t, "lines", f.logged("trimmed before a group read them"), lossLineBurst)
	equal(t, "the line about the rest", f.logged(fmt.Sprint("losses=", 1101-lossLineBurst)), 1)
}
