package proxy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

// nextXAdd returns the next XADD that a MONITOR connection shows, without quotes.
func nextXAdd(monitor *wire) string {
	for {
		_, command, _ := strings.Cut(monitor.read(), "] ")
		if command = strings.ReplaceAll(command, `"`, ""); strings.HasPrefix(strings.ToUpper(command), "XADD") {
			return command
		}
	}
}

func TestRewrites(t *testing.T) {
	r := newRig(t)
	stricter, hour := capped, rules.Rule{Name: "r", Match: []string{"s*"}, MaxAge: time.Hour}
	stricter.ProducerTrim = rules.Stricter
	observing := capped
	observing.Mode = rules.Observe
	monitor, direct := r.direct(), r.direct()
	monitor.want("MONITOR", "+OK")

	for _, tt := range []struct {
		rule             rules.Rule
		sent, want       string // an empty want means unchanged
		action, requires string
	}{
		{capped, "XADD s * f v", "XADD s MAXLEN ~ 100 * f v", "added", "xadd"},
		{capped, "xadd s nomkstream * f v", "xadd s nomkstream MAXLEN ~ 100 * f v", "added", "xadd"},
		{capped, "XADD s * MAXLEN 5", "XADD s MAXLEN ~ 100 * MAXLEN 5", "added", "xadd"},
		{capped, "XADD s IDMP maxlen * * f v", "XADD s IDMP maxlen * MAXLEN ~ 100 * f v", "added", "xcfgset"},
		{capped, "XADD s LIMIT 500 MAXLEN ~ 9000 * f v", "XADD s MAXLEN ~ 100 * f v", "replaced", "xadd"},
		{capped, "XADD s MINID 7 * f v", "XADD s MAXLEN ~ 100 * f v", "loosened", "xadd"},
		{capped, "XADD s MAXLEN 0 * f v", "", "kept", "xadd"},
		{capped, "XADD s MAXLEN = 5 * f v", "XADD s MAXLEN ~ 100 * f v", "loosened", "xadd"},
		{stricter, "XADD s MAXLEN = 5 * f v", "", "kept", "xadd"},
		{capped, "XADD s ACKED MAXLEN ~ 500 * f v", "XADD s ACKED MAXLEN = 100 * f v", "replaced", "xdelex"},
		{capped, "XADD S * f v", "", "unmatched", "xadd"},
		{hour, "XADD s7 7-0 f v", "", "skipped", "xadd"},
		{observing, "XADD s * f v", "", "added", "xadd"},
	} {
		if !r.redis.Has(t, tt.requires) {
			continue
		}
		if tt.want == "" {
			tt.want = tt.sent
		}
		r.SetRules(rules.NewSet([]rules.Rule{tt.rule}))
		before := r.metric("weir_xadd_total", "action", tt.action)
		for _, raw := range []string{encode(tt.sent), tt.sent + "\r\n"} {
			direct.do("DEL s7")
			w := r.dial()
			w.write(raw)
			if got := w.read(); got[0] == '-' {
				t.Fatalf("%q: %s", raw, got)
			}
			if got := nextXAdd(monitor); got != tt.want {
				t.Errorf("%q reached Redis as %q, want %q", raw, got, tt.want)
			}
		}
		r.wantMetric(before+2, "weir_xadd_total", "action", tt.action)
	}
	r.wantMetric(2, "weir_xadd_total", "rule", "r", "mode", "observe")
	r.wantMetric(len(encode("XADD S * f v")+"XADD S * f v\r\n"), "weir_xadd_bytes_total", "rule", "")
	if !strings.Contains(r.logs.String(), "keeps more than a producer's own") {
		t.Errorf("no warning of a loosened clause in\n%s", r.logs.String())
	}
}

func TestMalformedXAddGetsRedisOwnError(t *testing.T) {
	r := newRig(t, capped)
	w, direct := r.dial(), r.direct()
	commands := []string{"XADD s * f", "XADD s LIMIT 5 * f v", "XADD s MAXLEN 05 * f v", "XADD s MAXLEN 1 MINID 1 * f v", "XADD s FUTURE * f v"}
	for _, command := range commands {
		if got, want := w.do(command), direct.do(command); got != want || !strings.HasPrefix(got, "-ERR") {
			t.Errorf("%s: %s, want %s", command, got, want)
		}
	}
	r.wantMetric(len(commands), "weir_xadd_total", "rule", "r", "action", "malformed")
	r.wantMetric(len(commands), "weir_xadd_errors_total", "rule", "r", "code", "ERR")

	// With trim tokens added it would be queued, and the rest would commit.
	w.do("MULTI", "SET k v", "XADD s * f")
	w.want("EXEC", "-EXECABORT")
}

func TestTrimming(t *testing.T) {
	r := newRig(t, three,
		rules.Rule{Name: "floor", Match: []string{"m"}, MinID: rules.ID{Ms: 2000}, Exact: true},
		rules.Rule{Name: "age", Match: []string{"a*"}, MaxAge: time.Hour, Exact: true})
	w := r.dial()
	w.do("XADD s 1-0 f v", "XADD s 2-0 f v", "XADD s 3-0 f v", "XADD s 4-0 f v")
	w.want("XRANGE s - +", "[[2-0 [f v]] [3-0 [f v]] [4-0 [f v]]]")

	w.do("XADD m 1000-0 f v", "XADD m 2000-0 f v", "XADD m 2000-1 f v", "XADD m 3000-0 f v")
	exact := r.redis.TakesExactMinID(t)
	if redis6 := !r.redis.Has(t, "spublish"); exact || redis6 {
		w.want("XRANGE m - +", "[[2000-0 [f v]] [2000-1 [f v]] [3000-0 [f v]]]")
	} else {
		w.want("XLEN m", ":4")
	}

	w.do("XADD a7 7-0 f v")
	w.want("XLEN a7", ":1")
	for _, age := range []time.Duration{61 * time.Minute, 59 * time.Minute} {
		r.direct().do(fmt.Sprintf("XADD a %d-0 age %s", time.Now().Add(-age).UnixMilli(), age))
	}
	w.do("XADD a * age 0s")
	if got := w.do("XRANGE a - +"); strings.Contains(got, "1h1m") == exact || !strings.Contains(got, "59m") || !strings.Contains(got, " 0s") {
		t.Errorf("after an hour's trim: %s", got)
	}

	// With "MINID =", Redis 6.2.6 would remove both of these.
	r.direct().do(fmt.Sprintf("XADD a30 %d-0 f v", time.Now().AddDate(0, 0, -30).UnixMilli()))
	id := w.do("XADD a30 * f v")
	w.want("XREVRANGE a30 + -", "[["+id)

	w.do("MULTI", "XADD s 5-0 f v", "XADD s 6-0 f v")
	w.want("EXEC", "[5-0 6-0]")
	w.want("XLEN s", ":3")

	w.write(`XADD s 7-0 f "a\x41 b"` + "\n")
	w.wantNext("7-0")
	w.want("XRANGE s - +", "[[5-0 [f v]] [6-0 [f v]] [7-0 [f aA b]]]")
}

func TestProducersAckedIsLeftToTheSweeper(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "r", Match: []string{"s"}, MaxAge: time.Hour})
	if !r.redis.Has(t, "xdelex") {
		t.Skip("the server has no ACKED")
	}
	monitor := r.direct()
	monitor.want("MONITOR", "+OK")
	r.dial().do("XADD s ACKED MINID = 7 * f v")
	if got := nextXAdd(monitor); got != "XADD s ACKED * f v" {
		t.Errorf("Redis got %q", got)
	}
	if !strings.Contains(r.logs.String(), "sweeper {}") {
		t.Errorf("no word of the sweeper in\n%s", r.logs.String())
	}
}

func TestStreamedXAdds(t *testing.T) {
	r := newRig(t, three)
	w := r.dial()
	value, size := strings.Repeat("v", 3<<20), 0
	for i, command := range []string{
		"XADD s 1-0 f " + value,
		"XADD s MAXLEN 9 2-0 " + value + " v",
		"XADD s 3-0" + strings.Repeat(" f v", 30_000),
		"XADD s 4-0 a 1 b 2 c " + value,
	} {
		w.want(command, strconv.Itoa(i+1)+"-0")
		size += len(encode(command))
	}
	w.want("XLEN s", ":3")
	w.want("XRANGE s 4 4", "[[4-0 [a 1 b 2 c "+value+"]]]")
	r.wantMetric(size, "weir_xadd_bytes_total", "rule", "r")

	w.want("XADD s"+value+" 1-0 f v", "1-0")
	r.wantMetric(1, "weir_xadd_total", "action", "skipped")
}

func TestRuleByDatabase(t *testing.T) {
	inOne := three
	inOne.Databases, inOne.MaxLen = []int{1}, 1
	r := newRig(t, inOne)
	w := r.dial()
	wantRule := func(applies bool) {
		t.Helper()
		w.do("DEL s", "XADD s * f v", "XADD s * f v")
		w.want("XLEN s", map[bool]string{true: ":1", false: ":2"}[applies])
	}
	wantRule(false)
	w.want("SELECT 1", "+OK")
	wantRule(true)
	w.want("SELECT 9999", "-ERR")
	wantRule(true)
	w.do("MULTI", "SELECT 0", "DISCARD")
	wantRule(true)
	w.do("MULTI", "SELECT 0", "NOSUCHCOMMAND", "EXEC")
	wantRule(true)
	w.do("WATCH k", "DISCARD", "RESET")
	wantRule(false)
	w.do("MULTI", "SELECT 1", "EXEC")
	wantRule(true)
	r.wantMetric(0, "weir_xadd_total", "action", "skipped")

	// While a SELECT is only queued, no rule is applied on a guess.
	w.do("SELECT 0", "XADD s * f v")
	w.do("MULTI", "SELECT 1")
	w.do("XADD s * f v", "EXEC")
	r.wantMetric(1, "weir_xadd_total", "action", "skipped")
	w.want("XLEN s", ":2")
}

func TestXAddBeforeLogin(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--requirepass", "secret"), nil, three)
	const nine = "XADD s * a 1 b 2 c \"\x00\n"
	w := r.dial()
	w.want(nine, "-NOAUTH")
	w.write("XADD s * a 1 b 2 c 3 d 4\r\nXADD s * f " + strings.Repeat("v", 20_000) + "\r\n")
	w.wantNext("-NOAUTH", "-NOAUTH")

	// Nor is the rule lost when the login is still on its way.
	w.do("AUTH secret", nine, nine, nine, nine)
	w.want("XLEN s", ":3")
	if got := w.do("XREVRANGE s + - COUNT 1"); !strings.HasSuffix(got, " c \"\x00\n]]]") {
		t.Errorf("the entry is %q", got)
	}
	if got := w.do("RESET", nine); !strings.Contains(got, "| -NOAUTH") {
		t.Errorf("after RESET: %s", got)
	}
}

// Some servers do not unquote an inline command.
func TestFirstXAddIsAnArrayWhereNoLoginIsNeeded(t *testing.T) {
	const sent, want = "XADD s * a 1 b 2 c 3", "XADD s MAXLEN ~ 100 * a 1 b 2 c 3"
	r := newRig(t, capped)
	direct := r.direct()
	for _, raw := range []string{encode(sent), sent + "\r\n"} {
		// A paused server keeps what follows a write in its query buffer, where the size shows the form.
		direct.want("CLIENT PAUSE 60000 WRITE", "+OK")
		w := r.dial()
		w.send("SET k v")
		direct.await("INFO clients", "blocked_clients:1")
		before := heldInput(direct)
		w.write(raw)
		redistest.Eventually(t, "the XADD to arrive", func() bool { return heldInput(direct) > before })
		if got := heldInput(direct) - before; got != len(encode(want)) {
			t.Errorf("%q reached Redis as %d bytes, want %d", raw, got, len(encode(want)))
		}
		direct.do("CLIENT UNPAUSE")
		w.send("ECHO end")
		w.readTo("end")
	}
}

// heldInput returns the size of the query buffer of the one blocked client.
func heldInput(direct *wire) int {
	size, _ := strconv.Atoi(regexp.MustCompile(`flags=b .* qbuf=(\d+)`).FindStringSubmatch(direct.do("CLIENT LIST"))[1])
	return size
}

// Until a login is confirmed, an XADD goes inline if the clause takes it past 10 arguments.
func TestEveryByteSurvivesTheInlineForm(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--requirepass", "secret"), nil, three)
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	key := "s" + string(every)
	w := r.dial()
	w.write(encode("AUTH secret") + encodeArgs("XADD", key, "1-1", "a", string(every), "b", "2", "c", "3"))
	w.wantNext("+OK", "1-1")
	r.wantMetric(1, "weir_xadd_total", "action", "added")
	entries, err := r.redis.Client(t).XRange(t.Context(), key, "-", "+").Result()
	if err != nil || len(entries) != 1 || entries[0].Values["a"] != string(every) {
		t.Errorf("the stream holds %v, %v", entries, err)
	}
}

func TestRuleIsSuspendedWithoutTheClock(t *testing.T) {
	redis := redistest.Start(t)
	direct := dial(t, redis.Addr)
	direct.want("ACL SETUSER weir on >pw +@all -time", "+OK")
	r := newRigWith(t, redis, func(_ *Options, c *upstream.Config) { c.Username, c.Password = "weir", "pw" },
		rules.Rule{Name: "age", Match: []string{"*"}, MaxAge: time.Hour})
	w := r.dial()
	direct.do("XADD s 1500000000000-0 f old")
	w.do("XADD s * f v")
	w.want("XLEN s", ":2")
	r.wantMetric(1, "weir_xadd_total", "rule", "age", "action", "skipped")

	direct.want("ACL SETUSER weir +time", "+OK")
	redistest.Eventually(t, "the rule to apply", func() bool {
		w.do("XADD s * f v")
		return r.metric("weir_xadd_total", "rule", "age", "action", "added") > 0
	})
}

func TestActivity(t *testing.T) {
	r := newRig(t, capped)
	r.dial().do("CLIENT SETNAME billing", "XADD s MAXLEN 5 * f v", "XADD other * f v", "XADD other * f v")
	if got := r.metrics.Activity.Uncovered(); len(got) != 1 || got[0].Item.Key != "other" || got[0].Count != 2 {
		t.Errorf("uncovered: %+v", got)
	}
	w := r.dial()
	w.do("HELLO 3 SETNAME mail")
	w.do("XADD s MAXLEN 500 * f v", "XADD s MAXLEN 500 * f v")
	if got := r.metrics.Activity.Overridden(); len(got) != 2 || got[0].Item.Name != "mail" || got[0].Item.Address != "127.0.0.1" || !got[1].Item.Loosened {
		t.Errorf("overridden: %+v", got)
	}
}
