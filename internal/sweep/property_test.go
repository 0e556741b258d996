package sweep

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/plan"
	"weir/rules"
)

// eachSeed runs a property on a server with small nodes, so that short streams have many.
func eachSeed(t *testing.T, seeds uint64, property func(*fixture, *rand.Rand)) {
	shared := start(t, "--stream-node-max-entries", "7")
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := shared.another()
			f.TB = t
			f.do("FLUSHALL")
			property(f, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

// race runs the actors to their end while two sweepers sweep without pause, and
// then sweeps once more. After that, another sweep must find nothing to remove, and
// Redis must be able to load every stream. It returns the sweepers.
func race(f *fixture, random *rand.Rand, rule rules.Rule, actors ...func(*rand.Rand)) []*fixture {
	set, sweepers := setOf(rule), []*fixture{f, f.another()}
	var stops []func()
	for _, s := range sweepers {
		stops = append(stops, f.background(func(ctx context.Context) { s.Run(ctx, 0, func() *rules.Set { return set }) }))
	}
	var wg sync.WaitGroup
	for _, act := range actors {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		wg.Go(func() { act(own) })
	}
	wg.Wait()
	for i, s := range sweepers {
		stops[i]()
		for _, cause := range []keyspace.Cause{keyspace.Denied, keyspace.Suspended, keyspace.Refused, keyspace.Unreachable} {
			equal(f, "errors: "+string(cause), s.metric("weir_sweep_errors_total", string(cause)), 0)
		}
	}
	f.sweep(rule)
	again := f.sweep(rule).Rules[0]
	equal(f, "removed by a second sweep", again.Trimmed+again.Expired, 0)
	for _, key := range f.redis.Keys(f.Context(), "*").Val() {
		f.restorable(key)
	}
	return sweepers
}

func (f *fixture) check(err error) {
	if err != nil && err != redis.Nil { //nolint:errorlint // go-redis does not wrap it
		f.Error(err)
	}
}

func (f *fixture) add(key string, ms int64) {
	f.check(f.redis.Do(f.Context(), "XADD", key, ms, "f", "0123456789").Err())
}

// Entry i has the ID base+i, so a group that is robbed of one sees a gap.
func TestPropertyProtectedEntriesSurvive(t *testing.T) {
	eachSeed(t, 6, func(f *fixture, random *rand.Rand) {
		const total = 300
		ctx, base := f.Context(), ago(2*day)
		rule := []rules.Rule{{MaxLen: 1 + random.Int64N(20)}, {MaxAge: day}, {MaxBytes: 1024}}[random.IntN(3)]
		rule.ProtectUnacked, rule.Exact, rule.HardMaxLen = true, random.IntN(2) == 0, total*random.Int64N(2)
		f.do("XGROUP CREATE s early 0 MKSTREAM")

		consume := func(group string, next int64, random *rand.Rand) {
			var pending []string
			for next < base+total && !f.Failed() {
				args := &redis.XReadGroupArgs{Group: group, Consumer: "c", Streams: []string{"s", ">"}, Count: 1 + random.Int64N(9), Block: 5 * time.Second}
				streams, err := f.redis.XReadGroup(ctx, args).Result()
				if err != nil {
					f.Errorf("%s waits for %d: %v", group, next, err)
					return
				}
				for _, entry := range streams[0].Messages {
					equal(f, group+" reads", entry.ID, fmt.Sprint(next, "-0"))
					pending, next = append(pending, entry.ID), next+1
				}
				for len(pending) > 0 && (random.IntN(8) > 0 || next == base+total) {
					i := random.IntN(len(pending))
					equal(f, group+" still has "+pending[i], len(f.redis.XRange(ctx, "s", pending[i], pending[i]).Val()), 1)
					f.check(f.redis.XAck(ctx, "s", group, pending[i]).Err())
					pending = slices.Delete(pending, i, i+1)
				}
			}
		}
		join := make(chan struct{})
		sweepers := race(f, random, rule,
			func(random *rand.Rand) {
				joinAt := 1 + random.Int64N(total/2)
				for i := range int64(total) {
					if i == joinAt {
						join <- struct{}{}
					}
					f.add("s", base+i)
				}
			},
			func(random *rand.Rand) { consume("early", base, random) },
			func(random *rand.Rand) {
				// A new group is owed all that is there at the moment it is created.
				<-join
				tx := f.redis.TxPipeline()
				tx.XGroupCreate(ctx, "s", "late", "0")
				info := tx.XInfoStream(ctx, "s")
				_, err := tx.Exec(ctx)
				f.check(err)
				last, err := rules.ParseID(info.Val().LastGeneratedID)
				f.check(err)
				consume("late", int64(last.Ms)+1-info.Val().Length, random)
			},
		)
		within(f, "length once all is acknowledged", f.length("s"), rule.MaxLen, 50)
		for _, s := range sweepers {
			equal(f, "findings", append(s.findings("early"), s.findings("late")...), nil)
		}
	})
}

// The producer's first entries are old and the rest young. It checks after each that
// the stream holds all that the rule retains, while a group reads at its own pace.
func TestPropertyRetainedEntriesSurvive(t *testing.T) {
	eachSeed(t, 8, func(f *fixture, random *rand.Rand) {
		const total = 300
		ctx, old, young, oldCount := f.Context(), ago(2*day), ago(time.Hour), random.Int64N(total)
		rule := rules.Rule{Exact: random.IntN(2) == 0}
		limits := 1 + random.IntN(3)
		if limits&1 != 0 {
			rule.MaxLen = 1 + random.Int64N(100)
		}
		if limits&2 != 0 && random.IntN(2) == 0 {
			rule.MaxAge = day
		} else if limits&2 != 0 {
			rule.MinID = rules.ID{Ms: uint64(young)}
		}
		retained := func(added int64) int64 {
			n := added
			if limits&2 != 0 {
				n = max(0, added-oldCount)
			}
			if rule.MaxLen > 0 {
				n = min(n, rule.MaxLen)
			}
			return n
		}
		f.do("XGROUP CREATE s g 0 MKSTREAM")

		var read int64
		consume := func(count int64) {
			streams, err := f.redis.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "g", Consumer: "c", Streams: []string{"s", ">"}, Count: count, Block: -1}).Result()
			f.check(err)
			for _, s := range streams {
				read += int64(len(s.Messages))
			}
		}
		sweepers := race(f, random, rule,
			func(*rand.Rand) {
				for i := range int64(total) {
					if i < oldCount {
						f.add("s", old+i)
					} else {
						f.add("s", young+i)
					}
					within(f, "length", f.redis.XLen(ctx, "s").Val(), retained(i+1), i+1)
				}
			},
			func(*rand.Rand) {
				for range total / 3 {
					consume(1)
				}
			},
		)
		slack := int64(6)
		if rule.Exact {
			slack = 0
		}
		within(f, "length at the end", f.length("s"), retained(total), retained(total)+slack)

		consume(total)
		counted := []float64{max(0, sweepers[0].lost("g")), max(0, sweepers[1].lost("g"))}
		within(f, "loss counted by either sweeper", slices.Max(counted), 0, float64(total-read))
		within(f, "loss counted by both", counted[0]+counted[1], float64(total-read), 2*total)
	})
}

// The key keeps turning from a stream that has expired into one with counter IDs, or
// gets a new entry. Both must then stay whole.
func TestPropertyAgeSparesCountersAndNewEntries(t *testing.T) {
	eachSeed(t, 3, func(f *fixture, random *rand.Rand) {
		ctx := f.Context()
		rule := []rules.Rule{{MaxAge: day}, {ExpireIdle: day}, {MaxAge: day, ExpireIdle: day}}[random.IntN(3)]
		actor := func(key string) func(*rand.Rand) {
			dawdle := func(random *rand.Rand, check func(length int64)) {
				for range 1 + random.IntN(8) {
					check(f.redis.XLen(ctx, key).Val())
				}
			}
			return func(random *rand.Rand) {
				for range 100 {
					f.check(f.redis.Del(ctx, key).Err())
					f.add(key, ago(2*day))
					dawdle(random, func(int64) {})
					id := ago(0)
					if random.IntN(2) == 0 {
						f.check(f.redis.Del(ctx, key).Err())
						id = 1 + random.Int64N(1e10)
					}
					f.add(key, id)
					dawdle(random, func(length int64) { within(f, fmt.Sprint("length after adding ", id), length, 1, 2) })
				}
			}
		}
		race(f, random, rule, actor("a"), actor("b"))
	})
}

func TestPropertyPlanAgreesWithSweep(t *testing.T) {
	eachSeed(t, 150, func(f *fixture, random *rand.Rand) {
		ctx, old := f.Context(), ago(2*day)
		maybe := func(n int64) int64 { return random.Int64N(2) * (1 + random.Int64N(n)) }
		f.do("XGROUP CREATE s temporary 0 MKSTREAM")
		f.do("XGROUP DESTROY s temporary")
		f.fill("s", 1, maybe(5), 1)
		f.fill("s", old, random.Int64N(100), 1)
		f.fill("s", ago(time.Hour), maybe(100), 1)
		f.fill("s", 1e14, maybe(1)*maybe(1)*maybe(5), 1)
		all := f.ids("s")
		for i := range random.IntN(4) {
			read := random.Int64N(int64(len(all)) + 1)
			f.group("s", fmt.Sprint("g", i), read, random.Int64N(read+1))
			for _, id := range all[:read] {
				if random.IntN(3) == 0 {
					f.do("XACK s g%d %s", i, id)
				}
			}
		}
		f.do("XTRIM s MAXLEN %d", max(0, int64(len(all))-maybe(20)))
		deleted := min(int64(len(all)), maybe(1)*maybe(40))
		for range deleted {
			f.do("XDEL s %s", all[random.IntN(len(all))])
		}
		all = f.ids("s")

		rule := rules.Rule{Exact: true, MaxLen: maybe(150), ExpireIdle: day * time.Duration(maybe(1)), ProtectUnacked: random.IntN(2) == 0}
		if rule.MaxAge = day * time.Duration(maybe(1)); rule.MaxAge == 0 {
			rule.MinID.Ms = uint64(old + random.Int64N(100))
		}
		if rule.ProtectUnacked {
			rule.HardMaxLen = maybe(1) * (rule.MaxLen + 1 + random.Int64N(50))
		}
		if acked := !rule.ProtectUnacked && random.IntN(2) == 0; acked && f.hasReferences() {
			rule.References = rules.Acked
		}
		forecast := f.plan(rule).Streams[0]
		swept := f.sweepFor(rule)

		left := f.ids("s")
		gone := slices.DeleteFunc(all, func(id string) bool { return slices.Contains(left, id) })
		if forecast.Estimated && rule.References == rules.Acked { // pending lists may overlap, or name deleted entries
			within(f, "removed", int64(len(gone)), forecast.Remove, 205)
			return
		}
		equal(f, "removed", []any{forecast.Remove, forecast.Estimated, forecast.Expires}, []any{int64(len(gone)), false, !f.exists("s")})
		equal(f, "obstacle", forecast.Obstacle, swept.Obstacle)
		again := f.sweep(rule).Rules[0]
		equal(f, "removed by a second sweep", again.Trimmed+again.Expired, 0)
		for i, g := range forecast.Groups {
			want := plan.GroupForecast{Group: g.Group}
			delivered, err := rules.ParseID(f.redis.XInfoGroups(ctx, "s").Val()[i].LastDeliveredID)
			f.must(err)
			pending := f.redis.XPendingExt(ctx, &redis.XPendingExtArgs{Stream: "s", Group: string(g.Group), Start: "-", End: "+", Count: 1000}).Val()
			for _, text := range gone {
				if id, _ := rules.ParseID(text); id.Compare(delivered) > 0 {
					want.Unread++
				} else if slices.ContainsFunc(pending, func(p redis.XPendingExt) bool { return p.ID == text }) {
					want.Unacked++
				}
			}
			if deleted > 0 { // pending records may have no entry
				within(f, "unacknowledged", g.Unacked, want.Unacked, want.Unacked+deleted)
				want.Unacked, want.Estimated = g.Unacked, g.Estimated
			}
			equal(f, "group", g, want)
		}
	})
}
