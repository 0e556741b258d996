//go:build monitoring

package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/sweep"
	"weir/internal/upstream"
	"weir/rules"
)

const markup = `<img/src=x/onerror=document.title='hit'><script>document.title='hit'</script>`

// TestPageKeepsNamesAsText sends awkward names through a real weir to every part of the page.
func TestPageKeepsNamesAsText(t *testing.T) {
	key, group, loose := "s:"+markup+"\xff\x00\n\u202e", `"'&amp;`+markup, "\x1b[2J"+markup+strings.Repeat("W", 30)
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
	b.wantAllInSight()
	b.click("#losses .key")
	b.await("#stream-rule", "XADD "+strconv.Quote(key)+" MAXLEN = 10 * field value")
	b.await("#stream-groups", strconv.Quote(group))
	b.click("#stream-close")
	b.search("<script>")
	b.await("#found", strconv.Quote(loose))
	b.screenshot("light.png")
	light := b.eval("getComputedStyle(document.body).backgroundColor")

	b.emulate(400, "dark")
	b.screenshot("narrow-dark.png")
	for expression, want := range map[string]string{
		`document.querySelectorAll("body script, main img, dialog img, #verdicts img").length`: "0",
		`/the-payload|the-password/.test(document.body.textContent)`:                           "false",
		`document.documentElement.scrollWidth <= innerWidth`:                                   "true",
		`getComputedStyle(document.body).backgroundColor === "` + light + `"`:                  "false",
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
	b.await(".verdict.loss.ok", "No loss")
	b.screenshot("fine.png")

	b.eval(`getSelection().selectAllChildren(document.querySelector(".verdict.loss h2"))`) // which must not freeze the cards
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
	b.await("#stream-rule", "No rule matches this key in database 3")
	b.await("#stream-state", "no such key")
	b.click("#stream-close")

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

func TestPageFollowsAReloadAndANewPassword(t *testing.T) {
	var set atomic.Pointer[rules.Set]
	set.Store(testRules)
	u := startUpstream(t)
	addStreams(t, u.Primaries()[0].Client(0), "fresh:1")
	opts := healthyOptions(u)
	opts.Rules, opts.Username, opts.Password = set.Load, "admin", "old"
	s := listen(t, opts)
	b := startBrowser(t)
	b.open("http://admin:old@" + hostPort(s) + "/#q=fresh")
	b.await("#found", "no rule")
	link := b.eval(`document.querySelector("#found .key").href`)
	if want := "http://" + hostPort(s) + "/#key=fresh%3A1&db=0"; link != want {
		t.Errorf("the stream's link is %s, want %s", link, want)
	}
	b.eval(`document.querySelector("#explain [name=key]").value = "fresh:1"`)
	b.click("#explain button")
	b.await("#explanation", "No rule matches")
	b.eval(`location.hash = "key=fresh:1"`)
	b.await("#stream-state", "No rule matches")

	set.Store(rules.NewSet([]rules.Rule{{Name: "added", Match: []string{"fresh:*"}, MaxLen: 5}}))
	b.await("#explanation", "added")
	b.await("#found", "added")
	b.await("#stream-state", "within its limits")

	if err := s.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	opts.Address, opts.Password = s.Addr().String(), "new"
	listen(t, opts)
	b.await(".verdict.retention.unknown", "Log in again")
}

// TestPageAtScale runs a real weir with 300 rules and 5,000 streams, whose names differ only in the middle.
func TestPageAtScale(t *testing.T) {
	const format = "acme:production:eu-west-1:order-fulfilment:tenant-%03d:shard-%02d:events:v2"
	server := redistest.Start(t)
	client := server.Client(t)
	var keys []string
	for i := range 5000 {
		keys = append(keys, fmt.Sprintf(format, i%300, i/300))
	}
	stuck := fmt.Sprintf(format, 299, 7)
	for range 250 {
		keys = append(keys, stuck)
	}
	addStreams(t, client, keys...)
	for i, group := range numbered("fulfilment-pipeline-workers-%02d", 30) {
		client.XGroupCreate(t.Context(), stuck, group, "0")
		client.XReadGroup(t.Context(), &redis.XReadGroupArgs{Group: group, Consumer: "worker-7f9c", Streams: []string{stuck, ">"}, Count: int64(5 + i), Block: -1})
	}
	var hcl strings.Builder
	for i := range 300 {
		fmt.Fprintf(&hcl, `
			rule "order-fulfilment-tenant-%03d" {
				match           = "acme:production:eu-west-1:order-fulfilment:tenant-%03[1]d:*"
				maxlen          = 100
				protect_unacked = true
				hard_maxlen     = 300
			}`, i)
	}
	port, err := redistest.FreePorts(2)
	if err != nil {
		t.Fatal(err)
	}
	redistest.StartWeir(t, fmt.Sprintf(`
		listen { address = "127.0.0.1:%d" }
		admin { address = "127.0.0.1:%d" }
		upstream { address = %q }
		sweeper {}`, port, port+1, server.Addr)+hcl.String())

	b := startBrowser(t)
	b.emulate(1280, "light")
	b.open(fmt.Sprintf("http://127.0.0.1:%d/", port+1))
	b.await("#over-limit", stuck)
	b.await("#near-loss", stuck)
	b.await("#rules", "300. order-fulfilment-tenant-299") // the one in trouble, though the table is folded
	b.wantRows("#rules", 8)
	b.atEveryWidth("overview")
	b.click("#rules .fold")
	b.wantRows("#rules", 300)

	b.search("tenant-299")
	b.await("#found-state", "16 found")
	b.wantRows("#rules", 1)
	b.await("#found b", "00:events:v2")
	b.atEveryWidth("search")

	b.click("#over-limit .key")
	b.await("#stream-state", "consumer worker-7f9c has not acknowledged")
	b.atEveryWidth("stream")
	shared := b.eval("location.href")
	b.eval("history.back()")
	b.await("dialog:not([open])", "Close")
	b.search("")
	b.await("#found-state", "so far")
	for b.eval(`document.querySelector("#found-more .further")?.click() ?? document.querySelector("#found-state").textContent`) == "searching…" {
		b.await("#found-state", "found")
	}
	b.await("#found .fold", "Show all 5,000")

	b.do("Page.navigate", object{"url": "about:blank"})
	b.open(shared)
	b.await("dialog[open]", "Show all 30")
	if len(b.problems) > 0 {
		t.Errorf("the browser reports %s", b.problems)
	}
}

// TestPageShowsEveryKindOfRow adds rows to a real status, since no one run of weir gives them all.
func TestPageShowsEveryKindOfRow(t *testing.T) {
	s := listen(t, healthyOptions(probed(t, upstream.Config{Address: redistest.Start(t).Addr})))
	status := decode[object](t, call(t, s, "GET /api/v1/status").body)
	loss := func(kind, state string, count int) object {
		return object{
			"db": 0, "key": "orders:eu:1", "rule": "orders", "group": "billing", "kind": kind, "state": state, "count": count,
			"time": time.Now().Add(-150 * time.Second), "since": time.Now().Add(-8 * time.Minute),
			"from": "1767000000000-0", "below": "1767000004000-12", "why": "removed by XADD under maxlen",
		}
	}
	status["losses"] = append(slices.Repeat([]object{loss("unaccounted", "happening", 9000)}, 5),
		loss("unread", "happening", 1402), loss("pending", "past", 77), loss("unaccounted", "earlier", 300), loss("unbounded", "past", 0), loss("vanished", "past", 500))
	status["near_loss"] = []object{{"db": 0, "key": "orders:eu:1", "rule": "orders", "group": "billing", "unread": 12, "ratio": 0.12, "pending": 80, "pending_ratio": 0.92}}
	status["groups"] = []object{{"rule": "orders", "group": "billing", "delivered": 12_345_678, "lost": 1402, "unaccounted": 300, "pending_trimmed": 77}}
	status["upstream"].(object)["nodes"] = []object{
		{"address": "10.0.0.7:6379", "up": true, "role": "primary", "server": "redis", "version": "8.8.0", "loading": true, "memory_ratio": 0.87, "eviction_policy": "allkeys-lru"},
	}
	var findings []object
	for _, text := range numbered("Group g%d lost 99 entries of orders:eu:1.", 20) {
		findings = append(findings, object{"level": "critical", "text": text})
	}
	status["verdicts"].(object)["loss"] = object{"level": "critical", "summary": "Messages are being lost", "findings": findings}

	mux := http.NewServeMux()
	mux.Handle("/", s.http.Handler)
	mux.HandleFunc("/api/v1/status", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(status) })
	server := httptest.NewServer(mux)
	defer server.Close()
	b := startBrowser(t)
	b.open(server.URL)
	b.await("#losses", "772m ago") // folded, among larger bounds
	b.click("#losses .fold")
	for selector, texts := range map[string][]string{
		"#losses": {
			"1,402nowlast 2m agoover 5m", "772m ago", "trimmed while pending", "up to 300earlier", "unknown2m ago", "up to 500", "vanished",
			"removed by XADD", "from 1767000000000-0below 1767000004000-12",
		},
		"#near-loss .meter.warning": {"92%"},
		"#groups":                   {"12,345,678", "1,402", "300", "77"},
		"#nodes":                    {"loading", "87%", "allkeys-lru"},
	} {
		for _, text := range texts {
			b.await(selector, text)
		}
	}
	b.atEveryWidth("rows")
	b.click(".verdict.loss .fold")
	b.await(".verdict.loss", "Group g19 lost")
	b.search("nothing")
	b.await("#losses", "The search hides all 10.")
}

func TestPageShowsAGroupThatLosesPendingEntries(t *testing.T) {
	u := startUpstream(t)
	client := u.Primaries()[0].Client(0)
	addStreams(t, client, slices.Repeat([]string{"orders:1"}, 3000)...)
	client.XGroupCreate(t.Context(), "orders:1", "billing", "0")
	client.XReadGroup(t.Context(), &redis.XReadGroupArgs{Group: "billing", Consumer: "c", Streams: []string{"orders:1", ">"}, Block: -1})
	client.XTrimMaxLen(t.Context(), "orders:1", 90)

	b := startBrowser(t)
	b.open("http://" + hostPort(listen(t, healthyOptions(u))) + "/#key=orders:1")
	b.await("#stream-state .summary.critical", "Group billing is near loss")
	b.await("#stream-groups .meter.warning", "90%")
	b.await("#stream-groups", "at least 2,910 trimmed")
	b.atEveryWidth("pending")
}

func TestPageShowsWhichRulesArchive(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	archiving(&opts, "orders")
	b := startBrowser(t)
	b.open("http://" + hostPort(listen(t, opts)) + "/")
	b.await("#rules", "maxlen 100 · archive")
	if text := b.eval(`document.querySelector("#rules").textContent`); strings.Count(text, "archive") != 1 {
		t.Errorf("one rule archives, but the page has: %s", text)
	}
}

func TestPageClampsLongNames(t *testing.T) {
	u := startUpstream(t)
	client, prefix := u.Primaries()[0].Client(0), "jobs:"+strings.Repeat("x", 1017)
	addStreams(t, client, append(slices.Repeat([]string{prefix + ":a"}, 20), prefix+":b")...)
	client.XGroupCreate(t.Context(), prefix+":a", strings.Repeat("a group ", 128), "0")

	b := startBrowser(t)
	b.emulate(360, "light")
	b.open("http://" + hostPort(listen(t, healthyOptions(u))) + "/#q=jobs")
	for _, end := range []string{":a", ":b"} {
		b.await("#found", prefix[:60]+"…"+strings.Repeat("x", 58)+end)
	}
	if got := b.eval(`document.querySelector("#found .name").title`); got != prefix+":a" {
		t.Errorf("the tooltip is %q", got)
	}
	b.click("#found .key")
	b.await("#stream-state", "holds it back")
	b.screenshot("long-names.png")
	if got := b.eval(`document.querySelector("#stream").textContent`); len(got) > len(prefix)*3/2 {
		t.Errorf("the detail has %d bytes: %s", len(got), got)
	}
}
