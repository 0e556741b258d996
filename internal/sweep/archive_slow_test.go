package sweep

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/rules"
)

// The first write takes a whole turn, and all the time that a sweep gives the store.
func slowOnce(s *testStore) { s.once(func() { outlive(max(longestTurn, maxCopyTime)) }) }

// hangOnce holds the first write until release is called. If the test ends first, the write fails, and leaves its directory alone.
func (s *testStore) hangOnce(t *testing.T) (release func()) {
	ctx, release := context.WithCancel(t.Context())
	s.once(func() {
		<-ctx.Done()
		s.broken.Store(t.Context().Err() != nil)
	})
	return release
}

func TestOthersDoNotGiveForAStreamThatIsBeingArchived(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	slowOnce(store)
	f.fill("large", 1, 300, 100_000)
	for _, key := range []string{"a", "b", "c"} {
		f.fill(key, 1, 1000, 100)
	}
	f.run(rules.Rule{TotalBytes: rules.Budget{Bytes: 2 << 20}, Archive: true})
	redistest.Eventually(t, "the budget to hold", func() bool { return f.length("large") <= 20 })
	f.sweepsFor(0)
	equal(t, "the others' lengths", []int64{f.length("a"), f.length("b"), f.length("c")}, []int64{1000, 1000, 1000})
}

func TestASweepLeavesIdleStreamsToPromptVisitsIfTheStoreIsSlow(t *testing.T) {
	t.Parallel()
	const streams = 5
	f, store := startArchiving(t)
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	store.between = func(put int64) {
		if put == 1 {
			outlive(maxCopyTime)
		} else {
			<-released
		}
	}
	for i := range streams {
		f.fill(fmt.Sprint("s", i), ago(day), 3, 1)
	}
	set := setOf(rules.Rule{ExpireIdle: time.Hour, Archive: true})
	f.background(func(ctx context.Context) { f.Run(ctx, settleTime, func() *rules.Set { return set }) })
	redistest.Eventually(t, "the others to be written side by side", func() bool { return store.puts.Load() == streams })
	release()
	redistest.Eventually(t, "all to expire", func() bool { return f.expired("stream") == streams })
	equal(t, "archived", f.metric("weir_archived_entries_total", "r"), 3*streams)
}

func TestAStalledStoreHoldsUpNoOtherRule(t *testing.T) {
	f, store := startArchiving(t)
	released := make(chan struct{})
	defer close(released)
	store.between = func(int64) { <-released }
	f.sweepOnceAndStay(rules.Rule{Name: "plain", Match: []string{"plain"}, MaxBytes: 10_000}, rules.Rule{MaxLen: 10, Archive: true})
	for i := range 2 * maxPrompts {
		f.send(fmt.Sprint("s", i), 1, 200, 20)
	}
	redistest.Eventually(t, "the writes to hang", func() bool { return store.puts.Load() >= maxArchiving })
	f.send("plain", 1, 1000, 100)
	redistest.Eventually(t, "the other rule's trim", func() bool { return f.length("plain") < 100 })
	store.broken.Store(true)
}

// The stream's excess over its own maxlen is more than the budget leaves, and must not make the other give.
func TestSweepsPassByAStreamWhoseWriteHangs(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	release := store.hangOnce(t)
	rule := rules.Rule{MaxLen: 1000, Exact: true, TotalBytes: rules.Budget{Bytes: 4 << 20}, Archive: true}
	f.fill("other", 1, 1000, 3000)
	current := f.sweepOnceAndStay(rule)
	f.send("s", 1, 25_000, 100)
	f.group("s", "g", 5, 0)
	redistest.Eventually(t, "the write to hang", func() bool { return store.puts.Load() == 1 })
	f.fill("plain", 1, 100, 1)
	first := f.Last()
	current.Store(setOf(rules.Rule{Name: "plain", Match: []string{"plain"}, MaxLen: 10, Exact: true}, rule))
	redistest.Eventually(t, "the reload's sweep to end", func() bool { return f.Last() != first })
	equal(t, "lengths", []int64{f.length("plain"), f.length("other"), f.length("s")}, []int64{10, 1000, 25_000})
	totals := f.Last().Rules[1]
	equal(t, "entries, pending ones, and streams not watched", []int64{totals.Entries, totals.Pending, int64(f.Last().Unwatched)}, []int64{26_000, 5, 0})
	equal(t, "streams held back", f.overLimit(retention.Unarchived), 1)
	equal(t, "budgets overrun", len(f.Last().OverBudget), 0)
	outlive(3 * tick) // for the other's prompt visit, if it is given one
	release()
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 1000 })
	equal(t, "the other's length", f.length("other"), 1000)
}

// By their IDs, the acknowledged entries of a burst look as if they were not.
func TestOthersDoNotGiveForWhatOnlySeemsHeld(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	store.hangOnce(t)
	rule := rules.Rule{ProtectUnacked: true, TotalBytes: rules.Budget{Bytes: 4 << 20}, Archive: true}
	f.fill("other", 1, 1000, 1000)
	f.group("other", "g", 1000, 1000)
	current := f.sweepOnceAndStay(rule)
	f.fill("s", 1, 25_000, 200)
	f.group("s", "g", 25_000, 25_000)
	f.send("s", 3_600_000, 10, 200)
	redistest.Eventually(t, "the write to hang", func() bool { return store.puts.Load() == 1 })
	first := f.Last()
	current.Store(setOf(rules.Rule{Name: "new", Match: []string{"new"}, MaxLen: 10}, rule))
	redistest.Eventually(t, "the reload's sweep to end", func() bool { return f.Last() != first })
	equal(t, "budgets overrun", len(f.Last().OverBudget), 0)
	outlive(3 * tick) // for the other's prompt visit, if it is given one
	equal(t, "the other's length", f.length("other"), 1000)
}

func TestOthersGiveOnlyForWhatIsHeldOfWhatArrivesDuringACopy(t *testing.T) {
	for name, c := range map[string]struct {
		acked bool
		other int64
	}{"acknowledged": {true, 1000}, "pending": {false, 4}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, store := startArchiving(t)
			f.fill("other", 1, 1000, 1000)
			f.group("other", "g", 1000, 1000)
			f.fill("s", 1, 25_000, 200)
			f.group("s", "g", 25_000, 25_000)
			store.once(func() {
				f.fill("s", 25_001, 25_000, 200)
				f.read("s", "g", 1000, true)
				f.read("s", "g", 24_000, c.acked)
				f.fill("s", 3_600_000, 10, 200)
			})
			f.sweep(rules.Rule{ProtectUnacked: true, TotalBytes: rules.Budget{Bytes: 4 << 20}, Archive: true})
			equal(t, "the other's length", f.length("other"), c.other)
		})
	}
}

func TestOthersDoNotGiveForWhatArrivesDuringACopy(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	f.fill("other", 1, 1000, 3000)
	store.once(func() { f.send("s", 25_001, 25_000, 100) })
	f.sweepOnceAndStay(rules.Rule{MaxLen: 1000, Exact: true, TotalBytes: rules.Budget{Bytes: 4 << 20}, Archive: true})
	f.send("s", 1, 25_000, 100)
	redistest.Eventually(t, "both trims", func() bool { return store.puts.Load() > 1 && f.length("s") == 1000 })
	outlive(3 * tick) // for the other's prompt visit, if it is given one
	equal(t, "the other's length", f.length("other"), 1000)
}

// A reload lifts the limit, so only the expiries are left to report.
func TestSweepsDoNotWaitForAHungWriteToExpireConsumers(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	store.hangOnce(t)
	var current atomic.Pointer[rules.Set]
	current.Store(setOf(rules.Rule{MaxLen: 1000, Exact: true, ExpireConsumers: time.Hour, Archive: true}))
	f.background(func(ctx context.Context) { f.Run(ctx, time.Second, current.Load) })
	redistest.Eventually(t, "a sweep", func() bool { return f.Last() != nil })
	f.fill("s", 1, 10, 1)
	f.group("s", "g", 5, 5)
	f.send("s", 11, 25_000, 10)
	redistest.Eventually(t, "the write to hang", func() bool { return store.puts.Load() == 1 })
	current.Store(setOf(rules.Rule{MaxLen: 50_000, ExpireConsumers: time.Hour, Archive: true}))
	redistest.Eventually(t, "a sweep to report it", func() bool { return f.overLimit(retention.Unarchived) == 1 && f.Last().Rules[0].Excess == 0 })
}

func TestABudgetDoesNotWaitForFlushAfter(t *testing.T) {
	f, _ := startArchiving(t)
	f.Archive.FlushAfter = time.Hour
	f.fill("s", 1, 5000, 100)
	f.run(rules.Rule{MaxLen: 100, Exact: true, TotalBytes: rules.Budget{Bytes: 300 << 10}, Archive: true})
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 100 })
}

func TestExpiriesThatWaitForASlowStoreAreSpreadOverSweeps(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	store.once(func() { outlive(2 * maxCopyTime) })
	for _, key := range []string{"a", "b", "c"} {
		f.fill(key, ago(2*day), 5, 1)
		f.group(key, "finished", 5, 5)
	}
	var expired, waiting float64
	slow := store.between
	store.between = func(put int64) {
		if slow(put); put == 2 {
			expired, waiting = float64(f.Last().Rules[0].Expired), f.overLimit(retention.Unarchived)
		}
	}
	outlive(brief) // so that the first sweep starts to watch every group
	set := setOf(rules.Rule{ExpireIdle: day, ExpireGroups: brief, Archive: true})
	// The interval outlasts the watches, so all fall due between two sweeps, and none in the middle of one.
	stop := f.background(func(ctx context.Context) { f.Run(ctx, settleTime, func() *rules.Set { return set }) })
	redistest.Eventually(t, "all to expire", func() bool { return f.expired("stream") == 3 })
	stop()
	equal(t, "expired, and left waiting, by the slow sweep", []float64{expired, waiting}, []float64{1, 2})
	equal(t, "archived", f.metric("weir_archived_entries_total", "r"), 15)
}

func TestAStoreThatIsSlowerThanTheWritesIsReported(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	f.fill("s", 1, 20_000, 1)
	released := make(chan struct{})
	defer close(released)
	store.between = func(put int64) {
		if put > 1 {
			<-released
			return
		}
		f.fill("s", 20_001, 20_000, 1)
		outlive(longestTurn)
	}
	f.sweepOnceAndStay(rules.Rule{MaxLen: 10, Archive: true})
	equal(t, "streams held back", f.overLimit(retention.Unarchived), 1)
	store.broken.Store(true)
}
