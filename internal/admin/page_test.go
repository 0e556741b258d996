//go:build monitoring

package admin

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/sweep"
	"weir/rules"
)

const markup = `<img/src=x/onerror=document.title='hit'><script>document.title='hit'</script>`

// TestPageKeepsNamesAsText sends awkward names through a real weir to every part of the page.
func TestPageKeepsNamesAsText(t *testing.T) {
	key, group, loose := "s:"+markup+"\xff\x00\n\u202e", `"'&amp;`+markup, "\x1b[2J"+markup+strings.Repeat("W", 100)
	client, adminAddr := startWeir(t, markup)
	do := func(args ...any) {
		t.Helper()
		if err := client.Do(t.Context(), args...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	do("XGROUP", "CREATE", key, group, "0", "MKSTREAM")
	do("XGROUP", "CREATE", "held:"+markup, group, "0", "MKSTREAM")
	do("XADD", key, "*", "card", "the-payload")
	do("XREADGROUP", "GROUP", group, markup, "STREAMS", key, ">")
	for range 500 {
		do("XADD", key, "MAXLEN", 9000, "*", "card", "the-payload")
		do("XADD", "held:"+markup, "*", "card", "the-payload")
		do("XADD", loose, "*", "card", "the-payload")
	}
	do("XAUTOCLAIM", key, group, markup, 0, "0")

	b := startBrowser(t)
	b.emulate(1280, "light")
	b.open("http://admin:the-password@" + adminAddr + "/")
	for selector, texts := range map[string][]string{
		".verdict.loss.critical":     {strconv.Quote(key), strconv.Quote(group)},
		".verdict.retention.warning": {"A limit is not met"},
		".verdict.redis.ok":          {"Redis is up"},
		"#losses":                    {strconv.Quote(key), strconv.Quote(group), "pending"},
		"#near-loss":                 {strconv.Quote(key), strconv.Quote(group)},
		"#rules":                     {"s:*", "maxlen 10 · max_age 1d12h · exact"},
		"#largest":                   {strconv.Quote(key), strconv.Quote(loose), "100%"},
		"#over-limit":                {"held:" + markup, strconv.Quote(group)},
		"#uncovered":                 {strconv.Quote(loose)},
		"#overridden":                {"127.0.0.1", markup},
	} {
		for _, text := range texts {
			b.await(selector, text)
		}
	}
	redistest.Eventually(t, "the graph to show the writes", func() bool {
		return b.eval(`document.querySelector("#rules .graph .rewritten").getBBox().height > 0`) == "true"
	})
	if b.eval(`[...document.querySelectorAll("section > div")].some((d) => d.scrollWidth > d.clientWidth)`) != "false" {
		t.Error("long names push part of a table out of sight")
	}
	b.click("#losses .key")
	b.await("#explanation", "XADD "+strconv.Quote(key)+" MAXLEN = 10 * field value")
	b.screenshot("light.png")
	light := b.eval("getComputedStyle(document.body).backgroundColor")

	b.emulate(400, "dark")
	b.screenshot("narrow-dark.png")
	for expression, want := range map[string]string{
		`document.querySelectorAll("body script, main img, #verdicts img").length`: "0",
		`/the-payload|the-password/.test(document.body.textContent)`:               "false",
		`document.documentElement.scrollWidth <= innerWidth`:                       "true",
		`getComputedStyle(document.body).backgroundColor === "` + light + `"`:      "false",
		`document.title`: "Messages are being lost · weir",
	} {
		if got := b.eval(expression); got != want {
			t.Errorf("%s is %s, want %s", expression, got, want)
		}
	}
	if len(b.problems) > 0 {
		t.Errorf("the browser reports %s", b.problems)
	}
}

func startWeir(t *testing.T, clientName string) (client *redis.Client, adminAddr string) {
	t.Helper()
	port, err := redistest.FreePorts(2)
	if err != nil {
		t.Fatal(err)
	}
	addr, adminAddr := fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.1:", port+1)
	redistest.StartWeir(t, fmt.Sprintf(`
		listen { address = %q }
		upstream { address = %q }
		admin {
			address  = %q
			username = "admin"
			password = "the-password"
		}
		sweeper { interval = "1s" }
		rule "short" {
			match   = "s:*"
			maxlen  = 10
			max_age = "36h"
			exact   = true
		}
		rule "held" {
			match           = "held:*"
			maxlen          = 10
			protect_unacked = true
			hard_maxlen     = 5000
		}`, addr, redistest.Start(t).Addr, adminAddr))
	client = redis.NewClient(&redis.Options{Addr: addr, ClientName: clientName})
	t.Cleanup(func() { client.Close() })
	return client, adminAddr
}

func TestPageNeverShowsUnknownAsFine(t *testing.T) {
	var report atomic.Pointer[sweep.Report]
	opts := healthyOptions(startUpstream(t))
	opts.LastSweep = report.Load
	s := listen(t, opts)
	b := startBrowser(t)
	b.emulate(1280, "dark")
	b.open("http://" + hostPort(s) + "/")

	b.await(".verdict.retention.unknown", "first sweep")
	b.await(".verdict.loss.unknown", "first sweep")
	b.await("#near-loss", "Unknown")
	b.screenshot("unknown.png")

	failed := cleanSweep()
	failed.Failed, failed.Failures = 1, []keyspace.Failure{{Ref: keyspace.Ref{Key: markup}, Cause: keyspace.Denied, Error: "NOPERM " + markup}}
	report.Store(failed)
	b.await("#failures", "NOPERM "+markup)

	report.Store(cleanSweep())
	b.await(".verdict.retention.ok", "Retention holds")
	b.await(".verdict.loss.ok", "No loss seen")
	b.screenshot("fine.png")

	if err := s.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	b.await(".verdict.retention.unknown", "not answering")
	b.await(".verdict.loss.unknown", "not answering")
	b.screenshot("silent.png")

	opts.Address = s.Addr().String()
	listen(t, opts)
	b.await(".verdict.retention.ok", "Retention holds")
}

func TestPageControls(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	all := []rules.Rule{{Name: "both", Match: []string{"both:*"}, MaxLen: 100, MaxAge: time.Hour}}
	for _, r := range testRules.Rules() {
		all = append(all, *r)
	}
	set := rules.NewSet(all)
	opts.Rules = func() *rules.Set { return set }
	for i := range 10 {
		opts.Metrics.Activity.RecordUncovered(3, fmt.Append(nil, "loose:", i), int64(100-i), time.Now())
	}
	b := startBrowser(t)
	b.open("http://" + hostPort(listen(t, opts)) + "/")

	b.await("#uncovered .fold", "Show all 10")
	b.click("#uncovered .fold")
	b.await("#uncovered", "loose:9")
	b.click("#uncovered .key")
	b.await("#explanation", "No rule matches this key in database 3")

	for key, want := range map[string]string{
		"orders:1":     "XADD orders:1 MAXLEN ~ 100 * field value",
		"orders:audit": "Shadowsorders",
		"trial:1":      "XADD trial:1 * field valueWhyThe rule only observes. Enforced, it would add MAXLEN ~ 5.",
		"jobs:1":       "the sweeper applies it",
		"both:1":       "the sweeper does the rest",
		markup:         "XADD " + markup + " * field value",
		`"open`:        "whole quoted string",
	} {
		b.eval(`document.querySelector("#explain [name=key]").value = ` + strconv.Quote(key))
		b.click("#explain button")
		b.await("#explanation", want)
	}

	const refusesMarkup = `(() => { try { document.createElement("p").innerHTML = "<b>"; } catch { return true; } })()`
	if b.eval(refusesMarkup) != "true" {
		t.Error("the content policy lets a string become markup")
	}
}
