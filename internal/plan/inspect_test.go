package plan

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

var held = rules.Rule{MaxLen: 10, ProtectUnacked: true}

// A fixture inspects as the manual's read-only user.
type fixture struct {
	*testing.T
	server   *redistest.Server
	redis    *redis.Client
	upstream *upstream.Upstream
}

func start(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, server: redistest.Start(t)}
	f.redis = f.server.Client(t)
	manual, err := os.ReadFile("../../docs/retention.md")
	if err != nil {
		t.Fatal(err)
	}
	f.do("%s", regexp.MustCompile(`ACL SETUSER weir-plan .*`).Find(manual))
	f.upstream = connect(t, readOnly(f.server))
	return f
}

func readOnly(server *redistest.Server) upstream.Config {
	return upstream.Config{Address: server.Addr, Username: "weir-plan", Password: "PASSWORD"}
}

func connect(t *testing.T, config upstream.Config) *upstream.Upstream {
	u := upstream.New(config, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { u.Run(t.Context()) })
	t.Cleanup(running.Wait)
	<-u.Probed()
	return u
}

func (f *fixture) do(format string, args ...any) {
	f.Helper()
	var words []any
	for word := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		words = append(words, word)
	}
	if err := f.redis.Do(f.Context(), words...).Err(); err != nil {
		f.Fatal(err)
	}
}

// repeat runs Lua, in which r is redis.call, for i from 1 to n.
func (f *fixture) repeat(n int, lua string) {
	f.Helper()
	script := fmt.Sprintf("local r = redis.call for i = 1, %d do %s end return 0", n, lua)
	if err := f.redis.Eval(f.Context(), script, nil).Err(); err != nil {
		f.Fatal(err)
	}
}

// fill gives the stream s the IDs 1-0 to n-0.
func (f *fixture) fill(n int) { f.repeat(n, `r("XADD", "s", i, "f", "the-payload")`) }

func setOf(rule rules.Rule) *rules.Set {
	rule.Name, rule.Match = "r", []string{"s*"}
	return rules.NewSet([]rules.Rule{rule})
}

func (f *fixture) try(rule rules.Rule, db int, key string) (*Inspection, error) {
	return Inspect(f.Context(), f.upstream, setOf(rule), keyspace.NewPacer(1_000_000), nil, db, key)
}

func (f *fixture) inspect(rule rules.Rule) *Inspection {
	f.Helper()
	in, err := f.try(rule, 0, "s")
	if err != nil {
		f.Fatal(err)
	}
	return in
}

func (f *fixture) says(in *Inspection, pattern string) {
	f.Helper()
	if !regexp.MustCompile(pattern).MatchString(in.Summary) {
		f.Errorf("the summary is %q, want %s", in.Summary, pattern)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	timeless := cmp.Options{cmpopts.IgnoreFields(Pending{}, "Idle"), cmpopts.IgnoreFields(Group{}, "LastRead", "LastReadEstimated")}
	if diff := cmp.Diff(want, got, timeless); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestInspectNamesThePendingEntryThatHolds(t *testing.T) {
	f := start(t)
	first := time.Now().Add(-3*time.Hour - 30*time.Second).UnixMilli()
	f.repeat(100, fmt.Sprintf(`r("XADD", "s", "%d-" .. i, "f", "v")`, first))
	f.do("XGROUP CREATE s billing 0")
	f.do("XGROUP CREATE s audit $")
	f.do("XREADGROUP GROUP billing w1 COUNT 30 STREAMS s >")
	f.do("XACK s billing %d-1 %[1]d-2", first)
	f.do("XDEL s %d-3", first) // its record holds nothing
	f.do("XCLAIM s billing w2 0 %d-4 IDLE 90000 RETRYCOUNT 7", first)

	in := f.inspect(held)
	equal(t, "length, excess, removal", []int64{in.Length, in.Excess, in.Remove}, []int64{99, 89, 2})
	equal(t, "unread, pending", []int64{in.Groups[0].Unread, in.Groups[0].Pending, in.Groups[1].Unread}, []int64{70, 28, 0})
	equal(t, "notes", in.Notes, []string{})
	f.says(in, fmt.Sprintf(`Group billing holds it back: consumer w2 has not acknowledged entry %d-4 \(3h\d+m old\), `+
		`which was delivered 7 times, last 1m\d+s ago\.$`, first))
	if in.Bytes == 0 || in.Groups[0].LastRead == nil {
		t.Errorf("memory or the last read is unknown: %+v", in)
	}
}

func TestInspectNamesTheGroupThatDoesNotRead(t *testing.T) {
	f := start(t)
	f.fill(100)
	f.says(f.inspect(held), "90 entries over its limits. The rule cannot be met: protect_unacked keeps everything")

	f.do("XGROUP CREATE s slow 0")
	f.says(f.inspect(held), `it has not read entry 1-0\. It has never read\.$`)
	f.do("XREADGROUP GROUP slow c COUNT 20 NOACK STREAMS s >")
	f.do("XDEL s 21-0")
	f.says(f.inspect(held), `it has not read entry 22-0\. It has not read for at least \d+s\.$`)

	f.do("XGROUP CREATE s absent 5")
	f.do("XGROUP CREATE s absent2 5")
	f.says(f.inspect(held), `Group absent holds it back: it has not read entry 6-0\. It has no consumers\. 1 other group is as far behind\.$`)

	ceiling := held
	ceiling.HardMaxLen, ceiling.Exact = 50, true
	equal(t, "the hold behind what the ceiling takes", f.inspect(ceiling).Hold.Unread, &Entry{ID: "51-0"})

	f.says(f.inspect(rules.Rule{MaxLen: 10, Exact: true, Mode: rules.Observe}), "only observes.*89 entries over its limits, and no group holds")
	f.says(f.inspect(rules.Rule{MaxLen: 200}), "^The stream is within its limits.$")
	f.says(f.inspect(rules.Rule{MaxAge: time.Hour}), "IDs are not times")
	f.says(f.inspect(rules.Rule{Exempt: true}), "exempts")
}

func TestInspectBlamesRecordsThatOutweighMaxBytes(t *testing.T) {
	f := start(t)
	f.fill(3000)
	f.do("XGROUP CREATE s g 0")
	f.says(f.inspect(rules.Rule{MaxBytes: 10_000}), "no group holds it back: a sweep would trim it. Group g is at the point of loss: its oldest unread entry")
	f.do("XREADGROUP GROUP g c STREAMS s >")
	f.do("XTRIM s MAXLEN 10")
	f.says(f.inspect(rules.Rule{MaxBytes: 10_000}), "^The rule cannot be met: pending records.*group g has the most")
}

// On Redis 7.0, lag would say 70.
func TestInspectCountsRightAfterALoss(t *testing.T) {
	f := start(t)
	f.fill(100)
	f.do("XGROUP CREATE s g 0")
	f.do("XREADGROUP GROUP g c COUNT 20 STREAMS s >")
	f.do("XTRIM s MAXLEN 50")
	f.do("XREADGROUP GROUP g c COUNT 10 STREAMS s >")
	equal(t, "groups", f.inspect(rules.Rule{MaxLen: 50}).Groups, []Group{{
		Group: "g", Consumers: 1, LastDelivered: "60-0", Unread: 40, OldestUnread: &Entry{ID: "61-0"}, Ratio: 0.8,
		Pending: 30, PendingRatio: 1, Trimmed: 20, OldestPending: &Pending{Entry: Entry{ID: "51-0"}, Consumer: "c", Deliveries: 1},
	}})

	f.do("XTRIM s MAXLEN 0")
	equal(t, "groups of an empty stream", f.inspect(held).Groups, []Group{{Group: "g", Consumers: 1, LastDelivered: "60-0", Pending: 30, Trimmed: 30}})
}

func TestInspectSaysWhoIsNearLoss(t *testing.T) {
	f := start(t)
	f.fill(100)
	f.do("XGROUP CREATE s slow 15")
	f.says(f.inspect(rules.Rule{MaxLen: 100}), `within its limits\. Group slow is near loss: its oldest unread entry is 85% of the way to being trimmed\.$`)

	f.do("XGROUP CREATE s stuck 10")
	f.do("XREADGROUP GROUP stuck c STREAMS s >")
	in := f.inspect(rules.Rule{MaxLen: 100})
	equal(t, "pending ratios", []float64{in.Groups[0].PendingRatio, in.Groups[1].PendingRatio}, []float64{0.9, 0})
	f.says(in, `Group stuck is near loss: its oldest pending entry is 90% .* 1 other group is at 80% or more\.$`)

	f.do("XTRIM s MAXLEN 88")
	f.says(f.inspect(rules.Rule{Exempt: true}), `exempts this stream\. Group stuck has already lost 2 pending entries to a trim\.$`)
}

func TestInspectManyGroups(t *testing.T) {
	const groups = retention.MostConsumers + 1
	f := start(t)
	f.fill(groups + 1)
	f.repeat(groups, `r("XGROUP", "CREATE", "s", i, i)`)
	pipe := f.redis.Pipeline()
	for i := range groups {
		pipe.Do(t.Context(), "XREADGROUP", "GROUP", i+1, "c", "COUNT", 1, "STREAMS", "s", ">")
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}

	in := f.inspect(held)
	equal(t, "groups", len(in.Groups), groups)
	equal(t, "hold", in.Hold, &Hold{Group: "1", Pending: &Pending{Entry: Entry{ID: "2-0"}, Consumer: "c", Deliveries: 1}})
	for i, g := range in.Groups {
		if g.Group != strconv.Itoa(i+1) || g.Unread != int64(groups-i-1) || g.UnreadEstimated || g.OldestPending.ID != fmt.Sprint(i+2, "-0") {
			t.Fatalf("group %d is %+v", i+1, g)
		}
	}
	equal(t, "notes", in.Notes, []string{"weir cannot tell when the groups last read: to list their 3001 consumers would hold Redis too long"})
}

func TestInspectBoundsItsReadingAndMarksEstimates(t *testing.T) {
	const length = 2 * inspectPages
	f := start(t)
	value := strings.Repeat("x", retention.PageBytes*6/10)
	for i := range length { // one script would hold Redis long enough for a probe to give it up
		f.do("XADD s %d f %s", i+1, value)
	}
	f.repeat(length, `r("XGROUP", "CREATE", "s", i, i)`)

	in := f.inspect(rules.Rule{MaxLen: length})
	behind, ahead := in.Groups[1], in.Groups[length-11]
	if !behind.UnreadEstimated || behind.Unread < length-3 || ahead.UnreadEstimated || ahead.Unread != 10 {
		t.Errorf("the groups are %+v and %+v", behind, ahead)
	}
	sent, _ := strconv.Atoi(f.redis.InfoMap(t.Context(), "stats").Item("Stats", "total_net_output_bytes"))
	if sent == 0 || int64(sent) > in.Bytes*6/10 {
		t.Errorf("Redis sent %d bytes of a stream of %d", sent, in.Bytes)
	}
}

func TestInspectSaysWhatItMayNotAsk(t *testing.T) {
	f := start(t)
	f.fill(100)
	f.do("XGROUP CREATE s g 0")
	f.do("XREADGROUP GROUP g c COUNT 20 STREAMS s >")
	f.do("ACL SETUSER weir-plan -xpending -xrange -memory")

	in := f.inspect(held)
	f.says(in, "not known")
	if g := in.Groups[0]; len(in.Notes) != 2 || in.Bytes != 0 || g.Pending != 20 || g.Unread < 75 || g.Unread > 85 {
		t.Errorf("got %+v", in)
	}
	f.do("ACL SETUSER weir-plan resetkeys")
	if _, err := f.try(held, 0, "s"); keyspace.CauseOf(err) != keyspace.Denied {
		t.Errorf("got %v, want NOPERM", err)
	}
}

func TestInspectWhatIsNoStream(t *testing.T) {
	f := start(t)
	f.fill(1)
	f.do("SET text v")
	for _, tc := range []struct {
		db   int
		key  string
		want error
	}{
		{0, "absent", keyspace.ErrNoKey},
		{0, "", keyspace.ErrNoKey},
		{1, "s", keyspace.ErrNoKey},
		{0, "text", keyspace.ErrNotStream},
		{1 << 40, "s", keyspace.ErrNoDatabase},
	} {
		if _, err := f.try(held, tc.db, tc.key); !errors.Is(err, tc.want) {
			t.Errorf("%q in database %d: got %v, want %v", tc.key, tc.db, err, tc.want)
		}
	}
}

func TestInspectInACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	f := &fixture{T: t, upstream: connect(t, upstream.Config{Seeds: cluster.Addrs()})}
	keys := []string{"s{b}", "s{a}"} // slots 3300 and 15495
	for i, key := range keys {
		f.redis = cluster.Nodes[i].Client(t)
		f.do("XADD %s * f v", key)
		if in, err := f.try(held, 0, key); err != nil || in.Server != cluster.Nodes[i].Addr || in.Length != 1 {
			t.Errorf("%s: got %+v, %v", key, in, err)
		}
		if _, err := f.try(held, 0, key+"x"); !errors.Is(err, keyspace.ErrNoKey) {
			t.Errorf("a missing key: got %v", err)
		}
	}
	if _, err := f.try(held, 1, keys[0]); !errors.Is(err, keyspace.ErrNoDatabase) {
		t.Errorf("database 1: got %v", err)
	}
	cluster.MoveSlot(t, 3300, cluster.Nodes[0], cluster.Nodes[1], func() {
		if _, err := f.try(held, 0, keys[0]); err == nil || !strings.Contains(err.Error(), "is moving") {
			t.Errorf("a slot on the move: got %v", err)
		}
	})
}
