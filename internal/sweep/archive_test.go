package sweep

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/archive"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/rules"
)

// A testStore is a directory that can fail, and that lets a test act between a copy and its trim.
type testStore struct {
	archive.Dir
	broken  atomic.Bool
	puts    atomic.Int64
	between func(put int64)
}

func (s *testStore) Put(ctx context.Context, name string, content []byte) error {
	if !s.broken.Load() {
		if put := s.puts.Add(1); s.between != nil {
			s.between(put)
		}
	}
	if s.broken.Load() {
		return errors.New("no space left on device")
	}
	return s.Dir.Put(ctx, name, content)
}

func startArchiving(t *testing.T) (*fixture, *testStore) {
	f, store := start(t), &testStore{Dir: archive.Dir(t.TempDir())}
	f.Archive = &archive.Archive{Store: store, Patience: time.Minute}
	return f, store
}

// once has act run between the first copy and its trim.
func (s *testStore) once(act func()) {
	s.between = func(put int64) {
		if put == 1 {
			act()
		}
	}
}

func (f *fixture) archived(key string, selection archive.Selection) (entries []archive.Entry, faults []error) {
	f.Helper()
	segments, err := f.Archive.Segments(f.Context(), archive.Stream{Key: key})
	f.must(err)
	for e, err := range f.Archive.Read(f.Context(), archive.Reading{
		Selection: selection, Segments: segments, Opened: func(archive.Segment, int) {}, Report: func(fault error) { faults = append(faults, fault) },
	}) {
		f.must(err)
		entries = append(entries, e)
	}
	return entries, faults
}

// held returns the stream's entries, each as one text.
func (f *fixture) held(key string) (texts []string) {
	f.Helper()
	entries, err := f.redis.Do(f.Context(), "XRANGE", key, "-", "+").Slice()
	f.must(err)
	for _, e := range entries {
		texts = append(texts, fmt.Sprintf("%s %q", e.([]any)[0], e.([]any)[1]))
	}
	return texts
}

// whole returns what is in the archive or in the stream, as held does, but sorted as text.
func (f *fixture) whole(key string) []string {
	f.Helper()
	texts := f.held(key)
	entries, _ := f.archived(key, archive.Everything)
	for _, e := range entries {
		texts = append(texts, fmt.Sprintf("%s %q", e.ID, e.Fields))
	}
	return slices.Compact(slices.Sorted(slices.Values(texts)))
}

// keeps fails unless each of the entries is in the archive or in the stream.
func (f *fixture) keeps(key string, entries []string) {
	f.Helper()
	whole := f.whole(key)
	for _, e := range entries {
		if _, found := slices.BinarySearch(whole, e); !found {
			f.Fatalf("entry %.100s is neither in the stream nor in the archive", e)
		}
	}
}

func (f *fixture) unfinished(key, group string) (ms []uint64) {
	selection := archive.Everything
	selection.Group = &group
	entries, _ := f.archived(key, selection)
	for _, e := range entries {
		ms = append(ms, e.ID.Ms)
	}
	return ms
}

func upTo(first, last uint64) (all []uint64) {
	for ; first <= last; first++ {
		all = append(all, first)
	}
	return all
}

func TestEveryLimitArchivesFirst(t *testing.T) {
	const entries = 3000
	old := ago(2 * day)
	for name, c := range map[string]struct {
		rule        rules.Rule
		read        int64 // by a group, unless -1
		least, most int64 // left; -1 if the key goes
	}{
		"maxlen":           {rules.Rule{MaxLen: 333}, -1, 333, 333},
		"max_age":          {rules.Rule{MaxAge: day}, -1, 0, 0},
		"minid and maxlen": {rules.Rule{MinID: rules.ID{Ms: uint64(old + 1000)}, MaxLen: 1500}, -1, 1500, 1500},
		"max_bytes":        {rules.Rule{MaxBytes: 100_000}, -1, 700, 950},
		"total_bytes":      {rules.Rule{TotalBytes: rules.Budget{Bytes: 100_000}}, -1, 700, 950},
		"expire_idle":      {rules.Rule{ExpireIdle: day}, -1, -1, -1},
		"protect_unacked":  {rules.Rule{MaxLen: 10, ProtectUnacked: true}, 1234, entries - 1234, entries - 1234},
		"hard_maxlen":      {rules.Rule{MaxLen: 100, ProtectUnacked: true, HardMaxLen: 500}, 0, 400, 400},
		"hard_max_age":     {rules.Rule{MaxLen: 100, ProtectUnacked: true, HardMaxAge: day}, 0, 0, 0},
		"refuse":           {rules.Rule{MaxLen: 100, HardMaxLen: 500, OnFull: rules.Refuse}, 0, 100, 100},
	} {
		t.Run(name, func(t *testing.T) {
			f, store := startArchiving(t)
			f.fill("s", old, entries, 100)
			if c.read >= 0 {
				f.group("s", "g", c.read, c.read)
			}
			c.rule.Archive = true
			before, planned := f.held("s"), f.plan(c.rule).Streams[0]
			report := f.sweep(c.rule)

			left := f.length("s")
			equal(t, "the key exists", f.exists("s"), c.least >= 0)
			within(t, "length", left, max(0, c.least), max(0, c.most))
			f.keeps("s", before)
			equal(t, "segments", store.puts.Load(), 1)
			copies, faults := f.archived("s", archive.Everything)
			equal(t, "faults", faults, nil)
			equal(t, "counts", []float64{f.metric("weir_archived_entries_total", "r"), float64(report.Rules[0].Archived), f.metric("weir_unarchived_entries_total", "r")},
				[]float64{float64(len(copies)), float64(len(copies)), 0})
			if !c.rule.Sized() {
				equal(t, "archived and planned", []int64{int64(len(copies)), planned.Archive}, []int64{entries - left, entries - left})
			}
			equal(t, "a second sweep's removals", f.sweep(c.rule).Rules[0].Trimmed, 0)
		})
	}
}

func TestAnyEntryIsArchivedWhole(t *testing.T) {
	f, store := startArchiving(t)
	key, random := "../"+strings.Repeat("\xff", 10_000), rand.NewChaCha8([32]byte{})
	add := func(fields ...any) {
		f.must(f.redis.Do(t.Context(), append([]any{"XADD", key, "*"}, fields...)...).Err())
	}
	for _, size := range []int{0, 31, 32, 255, 256, 65_535, 65_536} { // where MessagePack changes its headers
		add("f", strings.Repeat("\x00", size), "f", "007", "", -1)
	}
	add(slices.Repeat([]any{"f", "v"}, 8)...)
	add(slices.Repeat([]any{"f", "v"}, 33_000)...)
	for range 400 { // so that a page is made for small entries
		add("f", "v")
	}
	for _, size := range []int{1 << 20, 1 << 20, 1 << 20, 3 << 20, 1, 1 << 20} {
		value := make([]byte, size)
		_, _ = random.Read(value)
		add("\xfe", value)
	}
	add("f", "v")
	before := f.held(key)
	f.sweep(rules.Rule{MaxLen: 1, Archive: true})
	equal(t, "length", f.length(key), 1)
	f.keeps(key, before)
	_, faults := f.archived(key, archive.Everything)
	equal(t, "faults", faults, nil)
	within(t, "segments", store.puts.Load(), 2, 3)
}

// The other stream has the same IDs and counters, and differs in one entry.
func TestAStreamThatIsMadeAgainIsCopiedAgain(t *testing.T) {
	const entries, odd = 2000, 777
	build := func(f *fixture, key string) {
		f.fill(key, 1, odd-1, 20)
		f.do("XADD %s %d f odd", key, odd)
		f.fill(key, odd+1, entries-odd, 20)
	}
	for name, replace := range map[string]func(*fixture){
		"DEL and XADD": func(f *fixture) { f.do("DEL s"); build(f, "s") },
		"RENAME":       func(f *fixture) { f.do("RENAME spare s") },
		"COPY":         func(f *fixture) { f.do("COPY spare s REPLACE") },
		"SWAPDB":       func(f *fixture) { f.do("SWAPDB 0 1") },
		"RESTORE": func(f *fixture) {
			f.must(f.redis.RestoreReplace(f.Context(), "s", 0, f.redis.Dump(f.Context(), "spare").Val()).Err())
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, store := startArchiving(t)
			f.fill("s", 1, entries, 20)
			build(f, "spare")
			f.do("COPY spare s DB 1")
			second := f.held("spare")
			store.once(func() { replace(f) })
			f.sweep(rules.Rule{Match: []string{"s"}, Databases: []int{0}, MaxLen: 10, Archive: true})
			equal(t, "length", f.length("s"), 10)
			f.keeps("s", second)
		})
	}
}

// The second segment has been read when the first is stored, and then no longer holds.
func TestACopyThatWasReadAheadIsChecked(t *testing.T) {
	const entries, size, odd = 200, 100_000, 120
	for name, c := range map[string]struct {
		command    string
		unfinished []uint64
	}{
		"another stream": {"RENAME spare s", nil},
		"a new group":    {"XGROUP CREATE s g 100-0", upTo(101, entries-1)},
	} {
		f, store := startArchiving(t)
		f.fill("s", 1, entries, size)
		f.fill("spare", 1, odd-1, size)
		f.fill("spare", odd, 1, size+1)
		f.fill("spare", odd+1, entries-odd, size)
		f.do("CONFIG RESETSTAT")
		var after []string
		store.once(func() {
			redistest.Eventually(t, "the reading to pass the odd entry", func() bool { return f.sentSinceReset() > (odd+10)*size })
			f.do("%s", c.command)
			after = f.held("s")
		})
		f.sweep(rules.Rule{Match: []string{"s"}, MaxLen: 1, Archive: true})
		equal(t, name+": length", f.length("s"), 1)
		f.keeps("s", after)
		equal(t, name+": unfinished", f.unfinished("s", "g"), c.unfinished)
	}
}

// It closes in on the limit with ever smaller copies.
func TestALongCutBySizeIsFinished(t *testing.T) {
	for size, entries := range map[int]int64{100: 150_000, 300: 200_000} {
		f, _ := startArchiving(t)
		f.fill("s", 1, entries, size)
		report := f.sweep(rules.Rule{MaxBytes: 200 << 10, Archive: true})
		equal(t, "streams over their limit", len(report.OverLimit), 0)
		within(t, "memory", f.memory("s"), 150<<10, 200<<10)
	}
}

func TestAConsumerIsNotChased(t *testing.T) {
	f, store := startArchiving(t)
	f.fill("s", 1, 500, 1)
	f.group("s", "g", 500, 1)
	store.between = func(put int64) { f.do("XACK s g %d-0", put+1) }
	report := f.sweep(rules.Rule{MaxLen: 10, ProtectUnacked: true, Archive: true})
	equal(t, "segments and length", []int64{store.puts.Load(), f.length("s")}, []int64{maxWholeCopies, 500 - maxWholeCopies})
	equal(t, "obstacle", report.OverLimit[0].Obstacle, retention.Unacked)
}

func TestALongStreamIsNotReadTwice(t *testing.T) {
	for permissions, compares := range map[string]bool{"~* +@all": false, "~* +@all -info": true} {
		f, store := startArchiving(t)
		f.login(permissions)
		f.Archive = &archive.Archive{Store: store, Patience: time.Minute}
		f.fill("s", 1, 5000, 20)
		before := f.held("s")
		store.once(func() { f.do("XADD other * f v") })
		var steps int
		f.beforeEach(func(name string) {
			if name == "evalsha" {
				steps++
			}
		})
		f.sweep(rules.Rule{MaxLen: 10, Archive: true})
		f.keeps("s", before)
		equal(t, permissions+": length", f.length("s"), 10)
		equal(t, permissions+": it took the many steps that comparing does", steps >= 10, compares)
	}
}

func TestDeletionsDoNotStopATrim(t *testing.T) {
	f, store := startArchiving(t)
	f.fill("s", 1, 400, 20)
	store.once(func() { f.do("XDEL s 1-0 2-0 150-0") })
	f.sweep(rules.Rule{MaxLen: 100, Archive: true})
	equal(t, "length and segments", []int64{f.length("s"), store.puts.Load()}, []int64{100, 1})
}

func TestUnfinishedNamesWhoStillNeededAnEntry(t *testing.T) {
	f, _ := startArchiving(t)
	f.fill("s", 1, 4000, 20)
	f.group("s", "done", 4000, 4000)
	f.group("s", "slow", 3000, 500)
	f.do("XACK s slow 501-0 1700-0 3000-0")
	f.do("XDEL s 1501-0") // its record stays
	f.group("s", "\xff", 0, 0)
	f.sweep(rules.Rule{MaxLen: 500, Archive: true})

	without := func(all []uint64, gone ...uint64) []uint64 {
		return slices.DeleteFunc(all, func(ms uint64) bool { return slices.Contains(gone, ms) })
	}
	equal(t, "done", f.unfinished("s", "done"), nil)
	equal(t, "slow", f.unfinished("s", "slow"), without(upTo(502, 3500), 1501, 1700, 3000))
	equal(t, "not started", f.unfinished("s", "\xff"), without(upTo(1, 3500), 1501))
	equal(t, "length", f.length("s"), 500)
}

func TestUnfinishedKeepsUpWithGroupsThatChange(t *testing.T) {
	for name, c := range map[string]struct {
		commands []string
		want     []uint64
	}{
		"created":        {[]string{"XGROUP DESTROY s g", "XGROUP CREATE s g 0"}, upTo(1, 900)},
		"moved back":     {[]string{"XGROUP SETID s g 600-0"}, upTo(601, 900)},
		"read once more": {[]string{"XGROUP SETID s g 600-0", "XREADGROUP GROUP g c STREAMS s >"}, upTo(601, 900)},
		"claimed":        {[]string{"XCLAIM s g c 0 700-0 FORCE"}, []uint64{700}},
		"new":            {[]string{"XGROUP CREATE s new 800-0"}, upTo(801, 900)},
	} {
		f, store := startArchiving(t)
		f.fill("s", 1, 1000, 20)
		f.group("s", "g", 1000, 1000)
		store.once(func() {
			for _, command := range c.commands {
				f.do("%s", command)
			}
		})
		f.sweep(rules.Rule{MaxLen: 100, Archive: true})
		equal(t, name, append(f.unfinished("s", "g"), f.unfinished("s", "new")...), c.want)
		equal(t, name+": length", f.length("s"), 100)
	}
}

func TestAFailedStoreLeavesOnlyTheCeiling(t *testing.T) {
	for name, c := range map[string]struct {
		rule rules.Rule
		left int64
	}{
		"no ceiling":           {rules.Rule{MaxLen: 10, MaxAge: day, MaxBytes: 2048, ExpireIdle: day}, 1000},
		"total_bytes":          {rules.Rule{TotalBytes: rules.Budget{Bytes: 8192}, MaxAge: day}, 1000},
		"hard_maxlen":          {rules.Rule{MaxLen: 10, HardMaxLen: 300, Exact: true}, 300},
		"refuse":               {rules.Rule{MaxLen: 10, HardMaxLen: 300, OnFull: rules.Refuse}, 1000},
		"hard_max_age":         {rules.Rule{MaxLen: 10, HardMaxAge: day}, 0},
		"hard_max_age and ack": {rules.Rule{MaxLen: 10, HardMaxAge: day, ProtectUnacked: true}, 1000},
	} {
		f, store := startArchiving(t)
		f.fill("s", ago(2*day), 1000, 20)
		c.rule.Archive = true
		store.broken.Store(true)
		report := f.sweep(c.rule)
		equal(t, name+": length", f.length("s"), c.left)
		equal(t, name+": unarchived", []int64{int64(f.metric("weir_unarchived_entries_total", "r")), report.Rules[0].Unarchived}, []int64{1000 - c.left, 1000 - c.left})
		equal(t, name+": errors", f.metric("weir_archive_errors_total", "r") >= 1, true)
		equal(t, name+": streams held back", f.overLimit(retention.Unarchived), float64(min(1, c.left)))

		rest := f.held("s")
		store.broken.Store(false)
		f.sweep(c.rule)
		within(t, name+": length afterwards", f.length("s"), 0, 10)
		f.keeps("s", rest)
	}
}

func TestATrimThatOvertakesTheReadingShowsAsAGap(t *testing.T) {
	f, _ := startArchiving(t)
	f.fill("s", 1, 1000, 20)
	var pages int
	f.beforeEach(func(name string) {
		if name == "xrange" {
			if pages++; pages == 2 {
				f.do("XTRIM s MAXLEN 500")
			}
		}
	})
	f.sweep(rules.Rule{MaxLen: 10, Archive: true})
	entries, faults := f.archived("s", archive.Everything)
	equal(t, "entries", len(entries), 16+490)
	equal(t, "faults", faults, []error{archive.Gap{After: rules.ID{Ms: 16}, Before: rules.ID{Ms: 501}}})
}

func TestAGapShowsAfterAStreamWasEmptied(t *testing.T) {
	f, _ := startArchiving(t)
	if !f.hasCounters() {
		t.Skip("this server does not count a stream's entries")
	}
	old, rule := ago(2*day), rules.Rule{MaxAge: day, Archive: true}
	for i, kept := range []int{10, 10, 9} {
		f.fill("s", old+100*int64(i), 10, 20)
		f.do("XTRIM s MAXLEN %d", kept)
		f.sweep(rule)
	}
	_, faults := f.archived("s", archive.Everything)
	equal(t, "faults", faults, []error{archive.Gap{After: rules.ID{Ms: uint64(old + 109)}, Before: rules.ID{Ms: uint64(old + 201)}}})
}

func TestASmallExcessWaitsForFlushAfter(t *testing.T) {
	f, store := startArchiving(t)
	f.Archive.FlushAfter = time.Hour
	f.fill("small", 1, 500, 20)
	f.fill("many", 1, 10_010, 1)
	f.fill("large", 1, 30, 100_000)
	f.fill("crowded", 1, 500, 20)
	f.fill("held", 1, 500, 20)
	f.group("held", "g", 5, 5)
	f.fill("refusing", 1, 700, 20)
	f.group("refusing", "g", 5, 5)
	f.sweepOnceAndStay(
		rules.Rule{Name: "refusing", Match: []string{"refusing"}, MaxLen: 10, HardMaxLen: 1000, OnFull: rules.Refuse, ProtectUnacked: true, Archive: true},
		rules.Rule{Name: "ceiling", Match: []string{"crowded"}, MaxLen: 10, HardMaxLen: 1000, Archive: true},
		rules.Rule{Name: "protected", Match: []string{"held"}, MaxLen: 10, ProtectUnacked: true, Archive: true},
		rules.Rule{MaxLen: 10, Archive: true},
	)
	equal(t, "lengths", []int64{f.length("small"), f.length("many"), f.length("large"), f.length("crowded"), f.length("held")}, []int64{500, 10, 10, 10, 500})
	equal(t, "segments", store.puts.Load(), 3)
	var over []string
	for _, s := range f.Last().OverLimit {
		over = append(over, fmt.Sprint(s.Key, " ", s.Obstacle))
	}
	equal(t, "over their limits", over, []string{"refusing unacked", "held unacked"})
}

func TestSlowStreamsWriteOneSegmentForEachFlushAfter(t *testing.T) {
	const flushAfter = 300 * time.Millisecond
	f, store := startArchiving(t)
	f.Archive.FlushAfter = flushAfter
	started := time.Now()
	f.run(rules.Rule{MaxLen: 2, MaxAge: 50 * time.Millisecond, Archive: true})
	var added []string
	redistest.Eventually(t, "three segments", func() bool {
		added = append(added, fmt.Sprintf("%s %q", f.do("XADD s * f v").Val(), []string{"f", "v"}))
		return store.puts.Load() >= 3
	})
	within(t, "segments", store.puts.Load(), 3, int64(time.Since(started)/flushAfter))
	redistest.Eventually(t, "the rest to be archived", func() bool { return f.length("s") == 0 })
	f.keeps("s", added)
}

func TestTheArchiveCatchesUp(t *testing.T) {
	rule := rules.Rule{MaxLen: 10, Archive: true}
	for name, run := range map[string]func(*fixture){
		"between sweeps":            func(f *fixture) { f.sweepOnceAndStay(rule) },
		"among sweeps with no rest": func(f *fixture) { f.run(rule) },
	} {
		f, store := startArchiving(t)
		f.fill("s", 1, 20_000, 1)
		before := f.held("s")
		store.broken.Store(true)
		run(f)
		redistest.Eventually(t, "more tries "+name, func() bool { return f.metric("weir_archive_errors_total", "r") >= 3 })
		equal(t, "length, and streams held back", []float64{float64(f.length("s")), f.overLimit(retention.Unarchived)}, []float64{20_000, 1})
		store.broken.Store(false)
		redistest.Eventually(t, "the trim "+name, func() bool { return f.length("s") == 10 })
		f.keeps("s", before)
		f.must(f.Archive.Err())
	}
}

func TestWhatXAddsDropIsCounted(t *testing.T) {
	f, store := startArchiving(t)
	f.sweepOnceAndStay(rules.Rule{MaxLen: 100, HardMaxLen: 1000, Exact: true, Archive: true})
	write := func(n int64) { // as the proxy would
		f.tell(func(b *traffic.Batch) {
			for range n {
				b.XAdd(0, []byte("s"), 1)
			}
		})
		f.check(f.redis.Eval(context.Background(), `for _ = 1, ARGV[1] do redis.call('XADD', 's', 'MAXLEN', 1000, '*', 'f', 'v') end return 0`, nil, n).Err())
	}
	store.once(func() { write(300) }) // these push out entries that have a copy
	write(2500)
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 100 })
	copies, _ := f.archived("s", archive.Everything)
	equal(t, "entries with no copy", 2800-100-len(copies), 1500)
	redistest.Eventually(t, "the count", func() bool { return f.metric("weir_unarchived_entries_total", "r") >= 1500 })
	equal(t, "counted", f.metric("weir_unarchived_entries_total", "r"), 1500)
}

func TestADeadGroupsWorkIsArchivedUnderItsName(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	old := ago(day)
	f.fill("s", old, 500, 1)
	f.group("s", "dead", 30, 10)
	rule := rules.Rule{MaxLen: 50, ProtectUnacked: true, ExpireGroups: brief, Archive: true}
	outlive(brief)

	store.broken.Store(true)
	equal(t, "obstacle", f.sweep(rule).OverLimit[0].Obstacle, retention.Unarchived)
	equal(t, "groups while the store fails", f.groups("s"), []string{"dead"})

	store.broken.Store(false)
	store.once(func() { f.fill("s", old+500, 1, 1) })
	f.Archive.FlushAfter = time.Hour
	f.run(rule)
	redistest.Eventually(t, "the trim", func() bool { return f.length("s") == 50 })
	equal(t, "groups", f.groups("s"), nil)
	equal(t, "unfinished", f.unfinished("s", "dead"), upTo(uint64(old+10), uint64(old+500)))
}

func TestOnlyADeadGroupsWorkIsCopiedAhead(t *testing.T) {
	t.Parallel()
	f, _ := startArchiving(t)
	old := ago(day)
	f.fill("s", old, 500, 1)
	f.group("s", "dead", 495, 490)
	f.sweep(rules.Rule{MaxLen: 400, Archive: true})
	outlive(brief)
	f.sweep(rules.Rule{MaxLen: 400, ExpireGroups: brief, Archive: true})
	entries, faults := f.archived("s", archive.Everything)
	equal(t, "entries and faults", []int{len(entries), len(faults)}, []int{110, 0})
	equal(t, "unfinished", f.unfinished("s", "dead"), upTo(uint64(old+490), uint64(old+499)))
}

func TestAnIdleStreamGoesWithItsGroupsOnlyOnceArchived(t *testing.T) {
	t.Parallel()
	f, store := startArchiving(t)
	f.fill("s", ago(2*day), 5, 1)
	f.group("s", "finished", 5, 5)
	before, rule := f.held("s"), rules.Rule{ExpireIdle: day, ExpireGroups: brief, Archive: true}
	outlive(brief)

	store.broken.Store(true)
	equal(t, "obstacle", f.sweep(rule).OverLimit[0].Obstacle, retention.Unarchived)
	equal(t, "entries while the store fails", f.held("s"), before)
	store.broken.Store(false)
	f.sweep(rule)
	equal(t, "the key exists", f.exists("s"), false)
	f.keeps("s", before)
}

func TestAnIdleStreamThatIsWrittenMeanwhileStays(t *testing.T) {
	f, store := startArchiving(t)
	f.fill("s", ago(2*day), 5, 1)
	store.once(func() { f.do("XADD s * f v") })
	f.sweep(rules.Rule{ExpireIdle: day, Archive: true})
	equal(t, "length", f.length("s"), 6)
}
