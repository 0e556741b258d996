package plan

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/redistest"
)

const watch = 500 * time.Millisecond

func (f *fixture) survey(dead time.Duration) (s *Survey, byPattern map[string]*Family) {
	f.Helper()
	s, err := TakeSurvey(f.Context(), f.upstream, SurveyOptions{
		CommandsPerSecond: 1_000_000, Watch: watch, Dead: dead,
		Progress: func(string, int) (advance, finish func()) { return func() {}, func() {} },
	})
	if err != nil {
		f.Fatal(err)
	}
	byPattern = make(map[string]*Family)
	for _, family := range s.Families {
		byPattern[strings.Join(family.Match, " ")] = family
	}
	return s, byPattern
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) near(what string, got, want, tolerance float64) {
	f.Helper()
	if math.Abs(got-want) > tolerance*want {
		f.Errorf("%s is %g, want %g within %g%%", what, got, want, 100*tolerance)
	}
}

// setPolicy also connects afresh, so that weir knows of it.
func (f *fixture) setPolicy(policy string) {
	f.do("CONFIG SET maxmemory 100mb")
	f.do("CONFIG SET maxmemory-policy %s", policy)
	f.upstream = connect(f.T, readOnly(f.server))
}

func TestSurveyCounts(t *testing.T) {
	f := start(t)
	dayAgo := time.Now().Add(-24 * time.Hour).UnixMilli()
	f.repeat(2000, `r("XADD", "tenant:" .. i % 20 .. ":events", `+strconv.FormatInt(dayAgo, 10)+` .. "-" .. i, "f", "v")`)
	f.repeat(3000, `r("XADD", "tenant:7:events", "*", "f", string.rep("v", i % 1000 < 500 and 1 or 300))`)
	f.repeat(30, `r("XADD", "counter:" .. i, i, "f", "v")`)
	f.repeat(2, `r("XADD", "mixed:1", i == 1 and "5" or "*", "f", "v")`)
	f.repeat(4, `r("SELECT", 3) r("XADD", "counter:" .. i, 1, "f", "v")`)
	f.do("SET tenant:99:events string")
	changes := regexp.MustCompile(`rdb_changes_since_last_save:\d+`)
	before := changes.FindString(f.redis.Info(t.Context()).Val())

	s, families := f.survey(time.Hour)
	f.equal("changes", changes.FindStringSubmatch(f.redis.Info(t.Context()).Val()), []string{before})
	f.equal("totals", []any{len(families), s.Streams, s.Entries, s.Failed, s.Notes}, []any{3, int64(55), int64(5036), 0, []string{}})

	events, counter := families["tenant:*:events"], families["counter:*"]
	var bytes int64
	for i := range 20 {
		bytes += f.redis.MemoryUsage(t.Context(), "tenant:"+strconv.Itoa(i)+":events", 0).Val()
	}
	f.equal("events", []any{events.Streams, events.Entries, events.Longest, events.Bytes, events.IDs, events.Largest.Key},
		[]any{int64(20), int64(5000), int64(3100), bytes, TimeIDs, keyspace.Name("tenant:7:events")})
	f.equal("the largest is first", s.Families[0] == events, true)
	f.near("its share", events.Share, float64(bytes)/float64(s.Bytes), 0)
	f.near("its oldest entry", events.OldestAge, 86400, 0.01)
	f.equal("counter", []any{counter.Streams, counter.Databases, counter.IDs, counter.OldestAge, counter.Rate}, []any{int64(34), []int{0, 3}, CounterIDs, 0.0, 0.0})
	f.equal("mixed", families["mixed:*"].IDs, MixedIDs)
}

func TestANamedStreamStandsApartOnlyIfItIsUnlikeItsFamily(t *testing.T) {
	f := start(t)
	f.repeat(1000, `r("XADD", "orders:" .. i % 50, "*", "f", "v") r("XADD", "orders:ledger", "*", "f", "v")`)
	f.repeat(90, `r("XADD", "orders:" .. string.rep("x", 1 + i % 9), "*", "f", "v")`)
	f.repeat(2000, `r("XADD", "orders:7", "*", "f", "v")`)
	s, families := f.survey(time.Hour)
	f.equal("families", []any{len(s.Families), families["orders:*"].Streams, families["orders:ledger"].Order < families["orders:*"].Order}, []any{2, int64(59), true})
}

func TestSurveyFindsTheWriteRate(t *testing.T) {
	f := start(t)
	weekAgo := time.Now().Add(-7 * 24 * time.Hour).UnixMilli()
	f.repeat(1000, `r("XADD", "hot:" .. i, `+strconv.FormatInt(weekAgo, 10)+`, "f", "v")`)
	f.repeat(1000, `r("XADD", "counted:" .. i + 1, 1, "f", "v")`)
	f.repeat(5000, `r("XADD", "loaded:1", string.format("%.0f", `+strconv.FormatInt(time.Now().UnixMilli()-20_000, 10)+` + 3 * i), "f", "v")`)
	// A batch of 100 every ten seconds, and a new stream of one entry every minute.
	f.repeat(6000, `r("XADD", "batched:1", string.format("%.0f-%d", `+strconv.FormatInt(time.Now().UnixMilli()-600_000, 10)+` + math.floor((i - 1) / 100) * 10000, i), "f", "v")`)
	f.repeat(2000, `r("XADD", "session:" .. i, string.format("%.0f", `+strconv.FormatInt(time.Now().UnixMilli(), 10)+` - i * 60000), "f", "v")`)
	f.repeat(7*24, `r("XADD", "hourly:1", string.format("%.0f", `+strconv.FormatInt(weekAgo, 10)+` + (i - 1) * 3600000), "f", "v")`)

	// The writer catches up after any delay, so it keeps its rate on a busy machine too.
	const perSecond = 200
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	var written atomic.Int64
	writer.Go(func() {
		began := time.Now()
		for tick := time.Tick(time.Second / perSecond); ctx.Err() == nil; <-tick {
			pipe := f.redis.Pipeline()
			for float64(written.Load()) < time.Since(began).Seconds()*perSecond {
				pipe.Do(ctx, "XADD", "hot:1", "*", "f", "v")
				pipe.Do(ctx, "XADD", "counted:1", written.Add(1), "f", "v")
				for i := range int64(10) {
					pipe.Do(ctx, "XADD", fmt.Sprint("spread:", (10*written.Load()+i)%400), "*", "f", "v")
				}
				pipe.Do(ctx, "XADD", "capped:1", "MAXLEN", 50, "*", "f", "v")
			}
			_, _ = pipe.Exec(ctx) // a failure shows in the rates
		}
	})
	defer writer.Wait()
	defer stop()
	redistest.Eventually(t, "the cap is reached", func() bool { return written.Load() > 60 })

	_, families := f.survey(time.Hour)
	for _, pattern := range []string{"hot:*", "counted:*", "capped:*"} {
		f.near(pattern, families[pattern].Rate, perSecond, 0.4)
	}
	f.near("hourly", families["hourly:*"].Rate, 1.0/3600, 0.1)
	f.near("more busy streams than are watched", families["spread:*"].Rate, 10*perSecond, 0.4)
	f.near("batched", families["batched:*"].Rate, 10, 0.1)
	f.near("sessions", families["session:*"].Rate, 1.0/60, 0.1)
	f.equal("a stream that was filled and left", families["loaded:*"].Rate, 0.0)
}

func TestSurveyFindsTheDead(t *testing.T) {
	f := start(t)
	for _, key := range []string{"s", "quiet", "other", "finished"} {
		f.repeat(10, `r("XADD", "`+key+`", i, "f", "v")`)
	}
	f.do("XGROUP CREATE s unused 0")
	f.do("XGROUP CREATE s waiting $")
	f.do("XGROUP CREATE s stopped 0")
	f.do("XREADGROUP GROUP stopped gone STREAMS s >")
	f.do("XGROUP CREATE s working 0")
	f.do("XREADGROUP GROUP working gone COUNT 1 STREAMS s >")
	f.do("XGROUP CREATE quiet polling 0")
	f.do("XGROUP CREATE finished g 0")
	f.do("XREADGROUP GROUP g gone NOACK STREAMS finished >")
	f.do("XGROUP CREATE other polling 0")
	f.do("XREADGROUP GROUP polling live NOACK STREAMS quiet >")
	f.do("XREADGROUP GROUP polling blocked NOACK STREAMS other >")
	var reading sync.WaitGroup
	reading.Go(func() {
		f.redis.XReadGroup(t.Context(), &redis.XReadGroupArgs{Group: "polling", Consumer: "blocked", Streams: []string{"other", ">"}})
	})
	defer reading.Wait()
	defer f.do("XADD other * f v")
	const dead = 2 * time.Second
	redistest.Eventually(t, "the consumers are idle", func() bool {
		return f.redis.XInfoConsumers(t.Context(), "other", "polling").Val()[0].Idle > dead+100*time.Millisecond
	})
	f.do("XREADGROUP GROUP working live COUNT 1 STREAMS s >")
	f.redis.Do(t.Context(), "XREADGROUP", "GROUP", "polling", "live", "STREAMS", "quiet", ">")

	_, families := f.survey(dead)
	s, quiet := families["s"], families["quiet"]
	f.equal("s", []any{s.Groups, s.DeadGroups, s.DeadNames, s.Consumers, s.DeadConsumers},
		[]any{int64(4), int64(2), []keyspace.Name{"stopped", "unused"}, int64(3), int64(2)})
	f.equal("a consumer that polls in vain", []int64{quiet.DeadGroups, quiet.DeadConsumers}, []int64{0, 0})
	f.equal("one that is blocked", families["other"].DeadConsumers, int64(0))

	f.do("XADD other * f v")
	reading.Wait()
	_, families = f.survey(dead)
	if f.upstream.Primaries()[0].Status().AtLeast(7, 2) {
		f.equal("one that has stopped with nothing to do", families["finished"].DeadConsumers, int64(1))
	} else {
		f.equal("one that may be polling", families["finished"].DeadConsumers, int64(0))
	}

	f.do("ACL SETUSER weir-plan -xinfo +xinfo|stream +xinfo|groups")
	survey, families := f.survey(dead)
	f.equal("unlisted", []any{families["s"].DeadGroups, families["s"].Unlisted, len(survey.Notes), survey.Failed}, []any{int64(1), int64(3), 1, 0})
}

func TestSurveyUsesNoKeyThatCanBeEvicted(t *testing.T) {
	for policy, unread := range map[string]int64{"allkeys-lfu": 2, "volatile-lfu": 1} {
		t.Run(policy, func(t *testing.T) {
			f := start(t) // whose user may not use CLIENT NO-TOUCH
			f.setPolicy(policy)
			f.repeat(2, `r("XADD", "s:" .. i, "*", "f", "v")`)
			f.do("EXPIRE s:1 1000")
			f.do("CONFIG SET lfu-log-factor 0") // so that each use counts
			uses := func() int64 { return f.redis.ObjectFreq(t.Context(), "s:1").Val() }
			before := uses()
			s, families := f.survey(time.Hour)
			f.equal("used", uses() > before, false)
			f.equal("s", []any{families["s:*"].Unopened, s.Entries, s.Bytes > 0, len(s.Notes)}, []any{unread, 2 - unread, true, 1})
			f.do("XLEN s:1")
			f.equal("a read shows", uses() > 5, true)
		})
	}
}

func TestSurveyReportsWhatItMayNotRead(t *testing.T) {
	f := start(t)
	f.repeat(maxFailures+10, `r("XADD", "secret:" .. i, "*", "f", "v") r("XADD", "open:" .. i, "*", "f", "v")`)
	f.do("ACL SETUSER weir-plan resetkeys ~open:*")
	s, _ := f.survey(time.Hour)
	f.equal("keys", []any{s.Streams, s.Failed, len(s.Failures)}, []any{int64(maxFailures + 10), maxFailures + 10, maxFailures})

	f.do("ACL SETUSER weir-plan -scan")
	s, _ = f.survey(time.Hour)
	f.equal("SCAN", []any{s.Streams, s.Failed, s.Failures[0].Cause}, []any{int64(0), 1, keyspace.Denied})
}
