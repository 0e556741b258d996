package sweep

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/rules"
)

// findings returns what the status page would list for a group.
func (f *fixture) findings(group string) (list []string) {
	for _, l := range f.Metrics.Activity.Losses() {
		if l.Group == group && l.Kind != metrics.Unbounded {
			list = append(list, fmt.Sprint(l.Kind, " ", l.Count))
		}
	}
	return list
}

func TestNewGroups(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server has no counters")
	}
	for seed, c := range []struct {
		name          string
		before, after int // entries
		start         string
		at            loss.Place // as weir saw it
		read          bool
		want          []string
	}{
		{"overtaken at once", 0, 500, "$", loss.AtEnd, false, []string{"unread 300"}},
		{"overtaken, and caught up", 0, 500, "0", loss.AtStart, true, []string{"unread 300"}},
		{"made around weir, and overtaken", 0, 500, "$", loss.Nowhere, true, []string{"unaccounted 300"}},
		{"at the start of a full stream", 500, 0, "0", loss.AtStart, true, nil},
		{"at the end of a full stream", 500, 100, "$", loss.AtEnd, true, nil},
		{"there, and made around weir", 500, 100, "$", loss.Nowhere, true, nil},
	} {
		key := traffic.Key{Name: fmt.Sprint("s", seed)}
		w := &scene{fixture: f, rule: rules.Rule{MaxLen: 200, Exact: true}, key: key, group: c.name[:1] + key.Name, given: make(map[uint64]bool)}
		f.sweep(w.rule)
		w.add(c.before, true)
		if c.at != loss.Nowhere {
			f.Traffic.Create(traffic.Consumer{Key: key, Group: w.group}, c.at, time.Now())
		}
		f.do("XGROUP CREATE %s %s %s MKSTREAM", key.Name, w.group, c.start)
		if w.add(c.after, true); c.read {
			w.consume("c", 1000, true)
		}
		f.sweep(w.rule)
		equal(t, c.name, f.findings(w.group), c.want)
	}
}

func TestAJobThatIsFinishedAndDeletedHasNotVanished(t *testing.T) {
	f := start(t)
	for acked, want := range map[int64][]string{15: nil, 12: {"vanished 3"}} {
		w := &scene{fixture: f, key: traffic.Key{Name: "s"}, group: fmt.Sprint("g", acked), given: make(map[uint64]bool)}
		f.fill("s", 1, 20, 1)
		f.group("s", w.group, 10, 0)
		f.sweep(roomy)
		w.consume("c", 10, true)
		consumer := traffic.Consumer{Key: w.key, Group: w.group}
		f.Traffic.Deliver(consumer, &w.reader, time.Now(), traffic.Delivery{Count: 5, First: rules.ID{Ms: 21}, Last: rules.ID{Ms: 25}})
		f.Traffic.Ack(consumer, acked)
		f.do("DEL s")
		f.sweep(roomy)
		equal(t, "findings", f.findings(w.group), want)
	}
}

func TestAGroupThatIsMadeAnewHasVanished(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 20, 1)
	f.group("s", "g", 0, 0)
	f.sweep(roomy)
	f.Traffic.Destroy(traffic.Consumer{Key: traffic.Key{Name: "s"}, Group: "g"}, time.Now())
	f.do("XGROUP DESTROY s g")
	f.do("XGROUP CREATE s g $")
	f.sweep(roomy)
	equal(t, "findings", f.findings("g"), []string{"vanished 20"})

	consumer := traffic.Consumer{Key: traffic.Key{Name: "s"}, Group: "g"}
	f.Traffic.Destroy(consumer, time.Now())
	f.do("XGROUP DESTROY s g")
	f.group("s", "g", 10, 0)
	f.Traffic.Deliver(consumer, new(traffic.Reader), time.Now(), traffic.Delivery{Count: 10, First: rules.ID{Ms: 1}, Last: rules.ID{Ms: 10}})
	f.sweep(roomy)
	equal(t, "after one that had finished", f.findings("g"), []string{"vanished 20"})
}

func TestXDELExcusesAPendingRecordOnlyForAWhile(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.group("s", "g", 100, 0)
	f.sweep(roomy)
	f.do("XDEL s 1-0 2-0 90-0")
	f.sweep(roomy)
	f.do("XACK s g 1-0 2-0 90-0")
	f.do("XTRIM s MAXLEN 47")
	f.sweep(roomy)
	equal(t, "after a queue has deleted, and then acknowledged", f.findings("g"), nil)
	redistest.Eventually(t, "the records to be found again", func() bool {
		f.sweep(roomy)
		return f.findings("g") != nil
	})
	equal(t, "after a trim", f.findings("g"), []string{"unaccounted 50"})
}

func TestAQueueIsCountedInTheLookItself(t *testing.T) {
	f := start(t)
	if !f.hasCounters() {
		t.Skip("the server does not show XDEL")
	}
	w := &scene{fixture: f, key: traffic.Key{Name: "s"}, group: "g", given: make(map[uint64]bool)}
	f.fill("s", 1, 5000, 1)
	f.group("s", "g", 0, 0)
	for range 5 {
		w.xdel(w.consume("c", 50, true)[:40]...)
		s := &keyspace.Stream{DB: &keyspace.Database{Node: f.Upstream.Primaries()[0], Pacer: keyspace.NewPacer(unpaced)}, Key: "s"}
		f.must(s.Inspect(f.Context()))
		f.before("xrange", func() { t.Error("the backlog is being read") })
		look, err := s.Look(f.Context(), nil, nil)
		f.must(err)
		equal(t, "unread", look.Groups[0].Unread, loss.Exactly(5000-int64(w.delivered)))
	}
}

func TestATrimThatEmptiesABacklogIsNoRecovery(t *testing.T) {
	f := start(t)
	recovered := func() bool { return f.Metrics.Activity.Losses()[0].Recovered }
	f.fill("s", ago(time.Hour), 10, 1)
	f.group("s", "g", 0, 0)
	f.sweep(rules.Rule{MaxAge: time.Minute})
	equal(t, "recovered with no read", recovered(), false)
	f.fill("s", ago(time.Second), 10, 1)
	f.read("s", "g", 10, true)
	f.sweep(rules.Rule{MaxAge: time.Minute})
	equal(t, "recovered after a read", recovered(), true)
}

func TestAGroupThatLeavesEntriesPendingHasNotCaughtUp(t *testing.T) {
	f := start(t)
	rule := rules.Rule{MaxLen: 100, Exact: true}
	recovered := func() bool { return f.Metrics.Activity.Losses()[0].Recovered }
	f.do("XGROUP CREATE s g $ MKSTREAM")
	for i := range int64(4) {
		f.fill("s", 1+40*i, 40, 1)
		f.read("s", "g", 1, false)
		f.read("s", "g", 39, true)
		f.sweep(rule)
	}
	equal(t, "recovered", recovered(), false)
	f.do("XACK s g 1-0 41-0 81-0 121-0")
	f.sweep(rule)
	equal(t, "recovered once all is acknowledged", recovered(), true)
}

func TestRecordsBringNoGroupNearLoss(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1000)
	f.group("s", "g", 0, 0)
	f.must(f.redis.Eval(f.Context(), `for i = 1, 4000 do redis.call('XGROUP', 'CREATECONSUMER', 's', 'g', string.rep('c', 200) .. i) end return 0`, nil).Err())
	within(t, "ratio", f.sweep(rules.Rule{MaxBytes: 200_000}).NearLoss[0].Ratio, 0.45, 0.6)
}

func TestPromptVisitsKeepTheWarningsCurrent(t *testing.T) {
	f := start(t)
	f.do("XGROUP CREATE s g $ MKSTREAM")
	f.sweepOnceAndStay(rules.Rule{MaxLen: 1000})
	near := func() bool {
		return slices.ContainsFunc(f.Backlogs(f.Last()), func(b Backlog) bool { return b.PendingRatio >= retention.NearLoss })
	}
	f.fill("s", 1, 900, 1)
	f.read("s", "g", 900, false)
	f.send("s", 901, 1, 1)
	f.tell(func(b *traffic.Batch) { b.NewGroup(0, []byte("s")) })
	redistest.Eventually(t, "the warning", near)
	f.do("XGROUP DELCONSUMER s g c")
	redistest.Eventually(t, "its end", func() bool { return !near() })
}

func TestAbandonedRecordsAreNotListedAgain(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 100, 1)
	f.group("s", "g", 5, 0)
	var lists int
	f.beforeEach(func(name string) {
		if name == "xpending" {
			lists++
		}
	})
	for i := range int64(6) {
		f.fill("s", 101+10*i, 10, 1)
		f.sweep(rules.Rule{MaxLen: 50, Exact: true})
	}
	within(t, "XPENDINGs", int64(lists), 1, 2)
}

func TestXDELDuringACountIsNoLoss(t *testing.T) {
	f := start(t)
	w := &scene{fixture: f, key: traffic.Key{Name: "s"}, group: "g", given: make(map[uint64]bool)}
	f.fill("s", 1, 90, 1)
	f.do("XGROUP CREATE s g 10-0") // so that it has no lag
	f.sweep(roomy)
	w.consume("c", 30, true)
	f.do("XTRIM s MAXLEN 60")
	var xranges int
	f.beforeEach(func(name string) {
		if name == "xrange" {
			if xranges++; xranges == 1 {
				f.do("XDEL s 80-0 81-0")
			}
		}
	})
	f.sweep(roomy)
	equal(t, "counted", xranges > 0, true)
	equal(t, "lost", f.lost("g"), 0)
}

func TestANewGroupIsWatchedAtOnceWhereNoRuleMatches(t *testing.T) {
	f := start(t)
	f.sweepOnceAndStay(rules.Rule{Match: []string{"other"}, MaxLen: 1})
	f.do("XGROUP CREATE s g $ MKSTREAM")
	f.tell(func(b *traffic.Batch) { b.NewGroup(0, []byte("s")) })
	redistest.Eventually(t, "its counter", func() bool { return f.metric("weir_unread_trimmed_entries_total", "g", "") == 0 })
}
