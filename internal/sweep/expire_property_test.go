package sweep

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
	"weir/rules"
)

// The actors in these tests stay away for about as long as the limit, so that they come back just as the sweepers
// decide. Each notes the time before it acts and after it finds something gone. If less than the limit lies
// between the two, that was too early, however slow the machine is.
const (
	racingLimit = 30 * time.Millisecond
	comebacks   = 12
)

func stayAway(random *rand.Rand, about time.Duration) {
	time.Sleep(about*3/4 + time.Duration(random.Int64N(int64(about))))
}

// dawdle holds up the sweepers' scripts, so that much can happen between a decision and its step.
func dawdle(f *fixture) {
	f.beforeEach(func(name string) {
		if name == "evalsha" {
			time.Sleep(racingLimit / 6)
		}
	})
}

func notTooEarly(f *fixture, what string, active time.Time) {
	if idle := time.Since(active); idle < racingLimit-2*time.Millisecond { // Redis rounds to milliseconds
		f.Errorf("%s went within %s of its last use", what, idle)
	}
}

func actors(n int, act func(name string, random *rand.Rand)) (list []func(*rand.Rand)) {
	for i := range n {
		list = append(list, func(random *rand.Rand) { act(fmt.Sprint("a", i), random) })
	}
	return list
}

// take reads one entry, and returns its ID if there was one.
func (f *fixture) take(key, consumer string) (id string, err error) {
	args := &redis.XReadGroupArgs{Group: "g", Consumer: consumer, Streams: []string{key, ">"}, Count: 1, Block: -1}
	streams, err := f.redis.XReadGroup(f.Context(), args).Result()
	if err != nil {
		return "", err
	}
	return streams[0].Messages[0].ID, nil
}

func total(sweepers []*fixture, of func(*fixture) float64) (sum float64) {
	for _, s := range sweepers {
		sum += max(0, of(s))
	}
	return sum
}

func TestPropertyConsumersExpireOnlyWhenIdleAndEmpty(t *testing.T) {
	t.Parallel()
	eachSeed(t, 2, func(f *fixture, random *rand.Rand) {
		dawdle(f)
		f.fill("s", 1, 1000, 1)
		f.group("s", "g", 0, 0)
		race(f, random, rules.Rule{ExpireConsumers: racingLimit}, actors(6, func(name string, random *rand.Rand) {
			gone := func() bool { return !slices.Contains(f.members("s", "g"), name) }
			for range comebacks {
				active := time.Now()
				id, err := f.take("s", name)
				f.check(err)
				if random.IntN(3) == 0 {
					stayAway(random, racingLimit)
				}
				equal(f, "pending records of "+id, f.redis.XAck(f.Context(), "s", "g", id).Val(), 1)
				time.Sleep(racingLimit / 4)
				if gone() {
					notTooEarly(f, "consumer "+name, active)
				}
				stayAway(random, racingLimit*2/3)
			}
			redistest.Eventually(f, "consumer "+name+" to go", gone)
		})...)
	})
}

// Each actor has a stream, and starts another once its group has gone.
func TestPropertyGroupsExpireOnlyWhenDead(t *testing.T) {
	t.Parallel()
	eachSeed(t, 2, func(f *fixture, random *rand.Rand) {
		const entries = 20
		dawdle(f)
		unfinished := make(chan float64, 6*comebacks)
		sweepers := race(f, random, rules.Rule{ExpireGroups: racingLimit}, actors(6, func(name string, random *rand.Rand) {
			for round := 0; round < comebacks; {
				key, left := fmt.Sprint(name, ":", round), float64(entries)
				f.fill(key, []int64{1, ago(day)}[random.IntN(2)], entries, 1)
				active := time.Now()
				f.group(key, "g", 0, 0)
				gone := func() bool { return len(f.groups(key)) == 0 }
				for round++; round < comebacks && !gone(); round++ {
					asked := time.Now()
					id, err := f.take(key, "c")
					if err != nil {
						break
					}
					active = asked
					if random.IntN(2) == 0 {
						left -= float64(f.redis.XAck(f.Context(), key, "g", id).Val())
					}
					time.Sleep(racingLimit / 4)
					if !gone() {
						stayAway(random, racingLimit)
					}
				}
				redistest.Eventually(f, "the group of "+key+" to go", gone)
				notTooEarly(f, "the group of "+key, active)
				unfinished <- left
			}
		})...)

		close(unfinished)
		var groups, truth float64
		for left := range unfinished {
			groups, truth = groups+1, truth+left
		}
		// A sweeper that is stopped may not have had the reply to its last step.
		missed := groups - total(sweepers, func(s *fixture) float64 { return s.expired("group") })
		within(f, "groups that were not counted", missed, 0, 2)
		within(f, "entries that were not counted", truth-total(sweepers, func(s *fixture) float64 {
			return max(0, s.lost("g")) + max(0, s.metric("weir_pending_trimmed_entries_total", "g", "r"))
		}), missed, missed*entries)
	})
}

// A group that has finished comes back to read its history, which every server sees.
func TestPropertyStreamsExpireOnlyWhenTheirGroupsAreIdle(t *testing.T) {
	t.Parallel()
	eachSeed(t, 2, func(f *fixture, random *rand.Rand) {
		dawdle(f)
		const create = `redis.call('XADD', KEYS[1], ARGV[1], 'f', 'v') return redis.call('XGROUP', 'CREATE', KEYS[1], 'g', '$')`
		count := 6
		if !f.seesPolls() { // any other actor's reads would keep the stream
			count = 1
		}
		race(f, random, rules.Rule{ExpireGroups: racingLimit, ExpireIdle: time.Millisecond}, actors(count, func(name string, random *rand.Rand) {
			var key string
			var active time.Time
			for round := range comebacks {
				asked := time.Now()
				if f.redis.Do(f.Context(), "XREADGROUP", "GROUP", "g", "c", "STREAMS", key, 0).Err() != nil {
					notTooEarly(f, "stream "+key, active)
					key = fmt.Sprint(name, ":", round)
					f.check(f.redis.Eval(f.Context(), create, []string{key}, ago(day)).Err())
				}
				active = asked
				time.Sleep(racingLimit / 4)
				if !f.exists(key) {
					notTooEarly(f, "stream "+key, active)
				}
				stayAway(random, racingLimit)
			}
			redistest.Eventually(f, "stream "+key+" to go", func() bool { return !f.exists(key) })
		})...)
	})
}

// Each actor acknowledges its entry at about the time that it falls due, or only once it has gone.
func TestPropertyHardMaxAgeTakesOnlyOldEntries(t *testing.T) {
	t.Parallel()
	eachSeed(t, 2, func(f *fixture, random *rand.Rand) {
		dawdle(f)
		rule := rules.Rule{ProtectUnacked: true, MaxAge: time.Millisecond, HardMaxAge: racingLimit}
		race(f, random, rule, actors(6, func(key string, random *rand.Rand) {
			f.do("XGROUP CREATE %s g $ MKSTREAM", key)
			for range comebacks {
				added := time.Now()
				id := f.redis.XAdd(f.Context(), &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}}).Val()
				gone := func() bool { return len(f.redis.XRange(f.Context(), key, id, id).Val()) == 0 }
				if random.IntN(2) == 0 {
					_, err := f.take(key, "c")
					f.check(err)
				}
				if random.IntN(3) == 0 {
					redistest.Eventually(f, "the poison entry to go", gone)
				}
				time.Sleep(racingLimit / 3)
				if gone() {
					notTooEarly(f, "entry "+id, added)
				}
				stayAway(random, racingLimit/2)
				_, err := f.take(key, "c")
				f.check(err)
				f.redis.XAck(f.Context(), key, "g", id)
			}
		})...)
	})
}
