package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

// consumers adds a group with n idle consumers, whose names differ from their first bytes on.
func (f *fixture) consumers(key string, n, nameBytes int) {
	f.group(key, "idle", 0, 0)
	const script = `
		for i = 1, ARGV[1] do
			local name = (redis.sha1hex(i) .. string.rep('c', ARGV[2])):sub(1, ARGV[2])
			redis.call('XGROUP', 'CREATECONSUMER', KEYS[1], 'idle', name)
		end
		return 0`
	f.must(f.redis.Eval(f.Context(), script, []string{key}, n, nameBytes).Err())
}

// idempotentIDs adds n entries that leave a record each, if the server has IDMP.
func (f *fixture) idempotentIDs(key string, n, idBytes int) {
	if f.server.Has(f, "xcfgset") {
		for i := range n {
			f.do("XADD %s IDMP p %d%s * f v", key, i, strings.Repeat("i", idBytes))
		}
	}
}

// Each shape is the worst that is known for one of the bounds.
func TestRecordBoundsHold(t *testing.T) {
	f := start(t)
	shapes := map[string]func() (names int){
		"pending IDs that part at every level": func() int {
			f.group("s", "g", 4096, 0)
			return 2
		},
		"one pending entry for each consumer": func() int {
			f.group("s", "g", 0, 0)
			for i := range 300 {
				f.do("XREADGROUP GROUP g %03d COUNT 1 STREAMS s >", i)
			}
			return 1 + 300*3
		},
		"one group": func() int { f.group("s", "g", 0, 0); return 1 },
		"many groups": func() int {
			for i := range 300 {
				f.group("s", fmt.Sprintf("%09b", i), 0, 0)
			}
			return 300 * 9
		},
	}
	for _, size := range []int{3, 33, 129, 257, 4097, 16_385} { // each just over one of the allocator's sizes
		shapes[fmt.Sprint("names of ", size)] = func() int { f.consumers("s", 200, size); return len("idle") + 200*size }
	}
	for name, shape := range shapes {
		f.do("DEL s")
		const script = `
			for i = 0, 4095 do
				local ms, seq = 0, 0
				for bit = 0, 5 do
					ms, seq = ms + math.floor(i / 2 ^ (bit + 6)) % 2 * 256 ^ bit, seq + math.floor(i / 2 ^ bit) % 2 * 256 ^ bit
				end
				redis.call('XADD', 's', string.format('%.0f-%.0f', ms + 2 ^ 50, seq), 'f', 'v')
			end
			return 0`
		f.must(f.redis.Eval(t.Context(), script, nil).Err())
		entries, names := f.memory("s"), int64(shape())
		s := &keyspace.Stream{DB: &keyspace.Database{Node: f.Upstream.Primaries()[0], Pacer: keyspace.NewPacer(unpaced)}, Key: "s"}
		f.must(s.Inspect(t.Context()))
		s.Bytes = f.memory("s")
		within(t, name+": bytes put down to the entries", s.EntryBytes()-names*retention.NameBytes, math.MinInt64, entries)
	}
}

func TestMaxBytesIsMetBesideRecords(t *testing.T) {
	const limit = 500_000
	for name, c := range map[string]struct {
		records func(*fixture)
		most    int64
	}{
		"a working group": {func(f *fixture) { f.consumers("s", 10, 40); f.group("s", "g", 10, 0) }, limit * 11 / 10},
		"huge names":      {func(f *fixture) { f.consumers("s", 20, 100_000) }, limit},
		"many consumers":  {func(f *fixture) { f.consumers("s", 4000, 40) }, limit},
		"idempotent IDs":  {func(f *fixture) { f.idempotentIDs("s", 200, 10) }, limit},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.fill("s", 1, 20_000, 200)
			c.records(f) // with IDMP, the newest entries are small and suggest that all fit
			planned := f.plan(rules.Rule{MaxBytes: limit}).Streams[0].Remove
			within(t, "planned, less what went", planned-f.sweep(rules.Rule{MaxBytes: limit}).Rules[0].Trimmed, -300, 300)
			within(t, "the values left", 200*(f.length("s")-200), limit*7/10, c.most)
			equal(t, "a second sweep", f.sweep(rules.Rule{MaxBytes: limit}).Rules[0].Trimmed, 0)
		})
	}
}

// The small stream has the large one's IDs and counters. It takes the key before each of the sweeper's commands in turn.
func TestMaxBytesSparesAStreamThatTakesTheKey(t *testing.T) {
	const entries = 2000
	for name, pending := range map[string][2]int64{"no records": {0, 0}, "a long pending list": {entries, 0}, "one in each": {entries, entries}} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			var commands, moment int
			f.beforeEach(func(string) {
				if commands++; commands == moment {
					f.do("RENAME small s")
				}
			})
			for moment = 1; ; moment++ {
				f.do("FLUSHALL")
				f.fill("s", 1, entries, 500)
				f.fill("small", 1, entries, 1)
				for i, key := range []string{"s", "small"} {
					if pending[i] > 0 {
						f.group(key, "g", pending[i], 0)
					}
				}
				commands = 0
				f.sweep(rules.Rule{Match: []string{"s"}, MaxBytes: 100_000})
				if commands < moment {
					within(t, "length when nothing takes the key", f.length("s"), 100, 200)
					return
				}
				equal(t, fmt.Sprint("length after a RENAME before command ", moment), f.length("s"), entries)
			}
		})
	}
}

// Before each of the sweeper's commands, a queue deletes its oldest and its newest entry.
func TestMaxBytesIsMetInABusyQueue(t *testing.T) {
	for _, consumers := range []int{0, 4000} {
		f := start(t)
		const entries = 6000
		f.fill("s", 1, entries, 1000)
		if consumers > 0 {
			f.consumers("s", consumers, 40)
		}
		next := int64(entries + 1)
		f.beforeEach(func(string) {
			f.do("XDEL s %d-0 %s", next-1, f.redis.XRangeN(t.Context(), "s", "-", "+", 1).Val()[0].ID)
			f.fill("s", next, 2, 1000)
			next += 2
		})
		equal(t, "skipped", f.sweep(rules.Rule{MaxBytes: 1 << 20}).Skipped, 0)
		within(t, "length", f.length("s"), 600, 1100)
		within(t, "memory", f.memory("s"), 1<<20-15_000, math.MaxInt64)
	}
}

func TestMaxBytesStopsAtAPendingEntryUnderAcked(t *testing.T) {
	f := start(t)
	if !f.hasReferences() {
		t.Skip("the server has no ACKED")
	}
	f.fill("s", 1, 5000, 1000)
	f.group("s", "g", 2500, 0)
	f.read("s", "g", 2500, true)
	rule := rules.Rule{MaxBytes: 1 << 20, References: rules.Acked}
	equal(t, "planned and trimmed", []int64{f.plan(rule).Streams[0].Remove, f.sweep(rule).Rules[0].Trimmed}, []int64{0, 0})
	equal(t, "reported", f.overLimit(retention.Unacked), 1)
}

// In each case the entries fit max_bytes, and only the groups' records do not.
func TestMaxBytesKeepsEntriesThatFit(t *testing.T) {
	for name, c := range map[string]struct {
		entries func(*fixture)
		groups  func(*fixture)
	}{
		"pending IDs that share little of a radix tree": {
			func(f *fixture) {
				f.must(f.redis.Eval(f.Context(), `for i = 1, 20000 do redis.call('XADD', 's', i * 128, 'f', 'v') end return 0`, nil).Err())
			},
			func(f *fixture) { f.group("s", "g", 20_000, 0) },
		},
		"many consumers with long names": {
			func(f *fixture) { f.fill("s", 1, 5000, 1) },
			func(f *fixture) {
				f.group("s", "g", 0, 0)
				const script = `for i = 1, 10000 do redis.call('XGROUP', 'CREATECONSUMER', 's', 'g', string.rep('c', 195) .. i) end return 0`
				f.must(f.redis.Eval(f.Context(), script, nil).Err())
			},
		},
		"20,000 idle consumers": {
			func(f *fixture) { f.fill("s", 1, 5000, 100) },
			func(f *fixture) { f.consumers("s", 20_000, 200) },
		},
		"a few consumers with huge names": {
			func(f *fixture) { f.fill("s", 1, 5000, 100) },
			func(f *fixture) { f.consumers("s", 20, 100_000) },
		},
		"a group with a huge name": {
			func(f *fixture) { f.fill("s", 1, 5000, 100) },
			func(f *fixture) { f.group("s", strings.Repeat("g", 1_000_000), 0, 0) },
		},
		"long idempotent IDs": {
			func(f *fixture) { f.fill("s", 1, 5000, 100) },
			func(f *fixture) { f.idempotentIDs("s", 20, 100_000) },
		},
		"a large entry near each end": {
			func(f *fixture) {
				f.fill("s", 1, 50, 1)
				f.fill("s", 100, 1, 100_000)
				f.fill("s", 200, 20_000, 1)
				f.fill("s", 30_000, 1, 100_000)
			},
			func(f *fixture) { f.group("s", "g", 20_052, 0) },
		},
		"larger entries at both ends": {
			func(f *fixture) {
				f.fill("s", 1, 100, 1000)
				f.fill("s", 200, 20_000, 1)
				f.fill("s", 30_000, 100, 1000)
			},
			func(f *fixture) { f.group("s", "g", 20_200, 0) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			c.entries(f)
			rule := rules.Rule{MaxBytes: f.memory("s") * 11 / 10}
			c.groups(f)
			length := f.length("s")
			equal(t, "planned", f.plan(rule).Streams[0].Remove, 0)
			f.sweep(rule)
			equal(t, "length", f.length("s"), length)
		})
	}
}

// Each step reads every group, so a busy stream with many can afford only a few in a visit.
func TestASmallSurplusTakesFewSteps(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 12_000, 100)
	limit := f.memory("s") - 256<<10
	var steps int64
	f.beforeEach(func(name string) {
		if name == "evalsha" {
			steps++
		}
	})
	f.sweep(rules.Rule{MaxBytes: limit})
	within(t, "memory", f.memory("s"), limit-16<<10, limit)
	within(t, "steps", steps, 1, 35)
}

// Nodes go unread, so nothing but Redis's own figures can show that one is unlike the last.
func TestMaxBytesTakesNoNodeTooMany(t *testing.T) {
	const large = 50_000
	f := start(t)
	for seed := range uint64(12) {
		f.do("DEL s")
		random := rand.New(rand.NewPCG(seed, 0))
		for run := range int64(60) {
			shape := [][2]int{{300, 1}, {80, 100}, {20, 1000}, {8, large}}[random.IntN(4)]
			f.fill("s", 1+run*1000, 1+random.Int64N(int64(shape[0])), shape[1])
		}
		limit := f.memory("s") * (1 + random.Int64N(9)) / 10
		f.sweep(rules.Rule{MaxBytes: limit})
		within(t, fmt.Sprint("memory with seed ", seed), f.memory("s"), limit-large*5/4, limit)
	}
}

func TestMaxBytesKeepsTheNewestNode(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 200, 10)
	f.do("XTRIM s MAXLEN 101")
	f.sweep(rules.Rule{MaxBytes: 1024})
	equal(t, "length", f.length("s"), 100)
}

// The stream's average says that a page of 700 entries is small.
func TestStepsReadLittleOfAHeavyHead(t *testing.T) {
	for most, rule := range map[int64]rules.Rule{16: {MaxBytes: 3 << 20}, 3 * 16: {MaxLen: 100_000, References: rules.DelRef}} {
		f := start(t)
		if rule.References == rules.DelRef && !f.hasReferences() {
			continue
		}
		f.fill("s", 1, 100, 500_000)
		f.fill("s", 1000, 100_000, 1)
		before := f.length("s")
		f.beforeEach(func(string) {
			length := f.length("s")
			within(t, fmt.Sprint("large entries taken in the step to ", length), before-max(length, 100_000), 0, most)
			before = max(length, 100_000)
		})
		f.sweep(rule)
		within(t, "length", f.length("s"), 99_800, 100_005)
	}
}

func TestPlanOfAHeavyTail(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 20_000, 1)
	f.fill("s", 30_000, 5, 100_000)
	rule := rules.Rule{MaxBytes: 350_000}
	planned := f.plan(rule).Streams[0].Remove
	within(t, "planned, less what went", planned-f.sweep(rule).Rules[0].Trimmed, -100, 100)
}
