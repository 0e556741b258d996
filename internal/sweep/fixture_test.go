package sweep

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/plan"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	unpaced = 10_000_000 // commands per second
	day     = 24 * time.Hour
)

// A fixture is a real server, and a sweeper in front of it.
type fixture struct {
	testing.TB
	*Sweeper
	server *redistest.Server
	redis  *redis.Client
	log    *logBuffer
}

func start(t testing.TB, serverArgs ...string) *fixture {
	t.Helper()
	server := redistest.Start(t, serverArgs...)
	f := &fixture{TB: t, server: server, redis: server.Client(t)}
	f.connect(upstream.Config{Address: server.Addr})
	return f
}

// Context outlasts the test's, since a sweeper in the background calls the test's hooks until a cleanup stops it.
func (f *fixture) Context() context.Context { return context.WithoutCancel(f.TB.Context()) }

// connect gives the fixture a new sweeper.
func (f *fixture) connect(config upstream.Config) {
	u := upstream.New(config, slog.New(slog.DiscardHandler))
	f.background(u.Run)
	<-u.Probed()
	f.log = new(logBuffer)
	f.Sweeper = New(Options{Upstream: u, Metrics: metrics.New(), Log: slog.New(slog.NewTextHandler(f.log, nil)), CommandsPerSecond: unpaced})
}

// login makes the sweeper a user with these permissions.
func (f *fixture) login(permissions string) {
	f.do("ACL SETUSER weir reset on >secret %s", permissions)
	f.connect(upstream.Config{Address: f.server.Addr, Username: "weir", Password: "secret"})
}

// another returns a fixture with a second sweeper on the same server.
func (f *fixture) another() *fixture {
	other := *f
	other.Sweeper = New(Options{Upstream: f.Upstream, Metrics: metrics.New(), Log: f.Sweeper.Log, CommandsPerSecond: unpaced})
	return &other
}

// background runs a function until stop is called, or the test ends.
func (f *fixture) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	f.Cleanup(stop)
	return stop
}

// do sends a command whose words are separated by spaces.
func (f *fixture) do(format string, args ...any) *redis.Cmd {
	f.Helper()
	var words []any
	for word := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		words = append(words, word)
	}
	cmd := f.redis.Do(f.Context(), words...)
	if err := cmd.Err(); err != nil && err != redis.Nil { //nolint:errorlint // go-redis does not wrap it
		f.Fatalf("%v: %v", words, err)
	}
	return cmd
}

// fill adds n entries with values of the given size, and IDs that count up from ms.
func (f *fixture) fill(key string, ms, n int64, size int) {
	f.Helper()
	const script = `
		local value = string.rep('x', ARGV[3])
		for i = 0, ARGV[2] - 1 do redis.call('XADD', KEYS[1], string.format('%.0f-0', ARGV[1] + i), 'f', value) end
		return 0`
	f.must(f.redis.Eval(f.Context(), script, []string{key}, ms, n, size).Err())
}

// group creates a group that has read the oldest entries, and acknowledged the oldest of those.
func (f *fixture) group(key, name string, read, acknowledged int64) {
	f.Helper()
	f.must(f.redis.XGroupCreate(f.Context(), key, name, "0").Err())
	f.read(key, name, acknowledged, true)
	f.read(key, name, read-acknowledged, false)
}

func (f *fixture) read(key, group string, n int64, acknowledge bool) {
	f.Helper()
	if n > 0 {
		args := &redis.XReadGroupArgs{Group: group, Consumer: "c", Streams: []string{key, ">"}, Count: n, Block: -1, NoAck: acknowledge}
		f.must(f.redis.XReadGroup(f.Context(), args).Err())
	}
}

func (f *fixture) length(key string) int64 {
	f.Helper()
	n, err := f.redis.XLen(f.Context(), key).Result()
	f.must(err)
	return n
}

func (f *fixture) exists(key string) bool { return f.redis.Exists(f.Context(), key).Val() == 1 }

func (f *fixture) ids(key string) []string {
	f.Helper()
	entries, err := f.redis.XRange(f.Context(), key, "-", "+").Result()
	f.must(err)
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	return ids
}

func (f *fixture) memory(key string) int64 { return f.redis.MemoryUsage(f.Context(), key, 0).Val() }

// sweep runs one sweep in which nothing may fail.
func (f *fixture) sweep(list ...rules.Rule) *Report {
	f.Helper()
	report := f.try(list...)
	if report.Failed > 0 || !report.Complete {
		f.Fatalf("the sweep failed: %+v", report.Failures)
	}
	return report
}

func (f *fixture) try(list ...rules.Rule) *Report {
	f.Helper()
	report, err := f.Once(f.Context(), setOf(list...), keyspace.Scope{}, nil)
	f.must(err)
	return report
}

func (f *fixture) plan(list ...rules.Rule) *plan.Plan {
	f.Helper()
	plan, err := plan.Preview(f.Context(), f.Upstream, setOf(list...), plan.Options{CommandsPerSecond: unpaced})
	f.must(err)
	if len(plan.Failures) > 0 {
		f.Fatalf("the plan failed: %+v", plan.Failures)
	}
	return plan
}

// setOf names a rule "r", and has it match everything, unless it says otherwise.
func setOf(list ...rules.Rule) *rules.Set {
	for i := range list {
		if list[i].Name == "" {
			list[i].Name = "r"
		}
		if list[i].Match == nil {
			list[i].Match = []string{"*"}
		}
	}
	return rules.NewSet(list)
}

// metric returns the series whose label values, in order of label name, are those given; -1 if there is none.
func (f *fixture) metric(name string, values ...string) float64 {
	f.Helper()
	families, err := f.Metrics.Registry.Gather()
	f.must(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var labels []string
			for _, label := range m.GetLabel() {
				labels = append(labels, label.GetValue())
			}
			if family.GetName() == name && cmp.Equal(labels, values) {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return -1
}

func (f *fixture) lost(group string) float64 {
	return f.metric("weir_unread_trimmed_entries_total", group, "r")
}

func (f *fixture) overLimit(why retention.Obstacle) float64 {
	return f.metric("weir_streams_over_limit", string(why), "r")
}

func (f *fixture) hasCounters() bool   { return f.server.Has(f, "spublish") }
func (f *fixture) hasReferences() bool { return f.server.Has(f, "xdelex") }
func (f *fixture) hasNoTouch() bool    { return f.server.Has(f, "waitaof") }

// restorable checks that the server would load the key from a dump.
func (f *fixture) restorable(key string) {
	f.Helper()
	dump, err := f.redis.Dump(f.Context(), key).Result()
	if err == nil {
		err = f.redis.RestoreReplace(f.Context(), "restored", 0, dump).Err()
	}
	f.check(err)
	f.check(f.redis.Del(f.Context(), "restored").Err())
}

func (f *fixture) logged(text string) int { return strings.Count(f.log.String(), text) }

// before runs act once, just ahead of the sweeper's next command of that name.
func (f *fixture) before(name string, act func()) {
	var once sync.Once
	f.beforeEach(func(next string) {
		if next == name {
			once.Do(act)
		}
	})
}

// beforeEach runs act ahead of each command or pipeline that the sweeper sends to database 0.
func (f *fixture) beforeEach(act func(name string)) {
	f.Upstream.Primaries()[0].Client(0).AddHook(interloper(act))
}

type interloper func(name string)

func (interloper) DialHook(next redis.DialHook) redis.DialHook { return next }

func (i interloper) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		i(cmd.Name())
		return next(ctx, cmd)
	}
}

func (i interloper) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		i(cmds[0].Name())
		return next(ctx, cmds)
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func within[T int64 | float64](t testing.TB, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s = %v, want %v to %v", what, got, least, most)
	}
}

func ago(d time.Duration) int64 { return time.Now().Add(-d).UnixMilli() }

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
