package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/keyspace"
	"weir/internal/plan"
	"weir/internal/redistest"
	"weir/internal/upstream"
)

func addStreams(t *testing.T, client redis.UniversalClient, keys ...string) {
	t.Helper()
	pipe := client.Pipeline()
	for _, key := range keys {
		pipe.XAdd(t.Context(), &redis.XAddArgs{Stream: key, Values: []string{"card", "the-payload"}})
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func numbered(format string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf(format, i))
	}
	return keys
}

func searchFor(t *testing.T, s *Server, text, cursor string) foundStreams {
	t.Helper()
	r := call(t, s, "GET /api/v1/streams?"+url.Values{"q": {text}, "cursor": {cursor}}.Encode())
	r.want(t, http.StatusOK, "")
	return decode[foundStreams](t, r.body)
}

func TestStreamRoute(t *testing.T) {
	const key = "orders:\xff\x00 <&"
	server := redistest.Start(t)
	opts := healthyOptions(probed(t, upstream.Config{Address: server.Addr}))
	opts.LastSweep = nil
	s := listen(t, opts)
	addStreams(t, server.Client(t), key, key)
	server.Client(t).Set(t.Context(), "text", "v", 0)

	for _, form := range []string{key, strconv.Quote(key)} {
		r := call(t, s, "GET /api/v1/stream?key="+url.QueryEscape(form))
		in := decode[plan.Inspection](t, r.body)
		if in.Key != strconv.Quote(key) || in.Rule != "orders" || in.Length != 2 || strings.Contains(r.body, "the-payload") {
			t.Errorf("%q gives %s", form, r.body)
		}
	}
	call(t, s, "GET /api/v1/stream?key=absent%1B").want(t, http.StatusNotFound, `"absent\x1b" in database 0: no such key`)
	call(t, s, "GET /api/v1/stream?key=text").want(t, http.StatusNotFound, "not a stream")
	call(t, s, "GET /api/v1/stream?key=text&db=99").want(t, http.StatusNotFound, "no such database")
	call(t, s, "GET /api/v1/stream").want(t, http.StatusBadRequest, "Name a key")
	call(t, s, "GET /api/v1/stream?key=k&db=-1").want(t, http.StatusBadRequest, "0 or more")
	call(t, s, "GET /api/v1/streams?q=100%").want(t, http.StatusBadRequest, "%25")
	call(t, s, "GET /api/v1/streams?q="+strings.Repeat("x", maxSearchLen+1)).want(t, http.StatusBadRequest, "too long")
	call(t, s, "GET /api/v1/streams?cursor=7").want(t, http.StatusBadRequest, "earlier reply")
	call(t, s, "GET /api/v1/streams?cursor=0,7,%22gone%22").want(t, http.StatusConflict, "Start it again")

	server.Kill()
	call(t, s, "GET /api/v1/stream?key=k").want(t, http.StatusBadGateway, server.Addr)
	if found := searchFor(t, s, "", ""); found.Complete || len(found.Failures) != 1 {
		t.Errorf("without Redis, the search gives %+v", found)
	}
}

func TestSearchTakesItsTextLiterally(t *testing.T) {
	u := startUpstream(t)
	node := u.Primaries()[0]
	addStreams(t, node.Client(0), "a*b", "a?b", "a[x]b", `a\b`, "axb", "a\xffb", "orders:1")
	addStreams(t, node.Client(2), "events:axb")
	node.Client(0).Set(t.Context(), "axb:text", "v", 0)
	s := listen(t, healthyOptions(u))

	for text, want := range map[string]string{
		"*": "0 a*b", "?": "0 a?b", "[x]": "0 a[x]b", `\`: `0 "a\\b"`, "\xff": `0 "a\xffb"`,
		"axb": "0 axb,2 events:axb events", "rs:1": "0 orders:1 orders", "ORDERS": "",
	} {
		found := searchFor(t, s, text, "")
		got := convert(found.Streams, func(f foundStream) string { return strings.TrimSpace(fmt.Sprintf("%d %s %s", f.DB, f.Key, f.Rule)) })
		if strings.Join(got, ",") != want || !found.Complete || slices.ContainsFunc(found.Streams, func(f foundStream) bool { return f.Bytes == 0 }) {
			t.Errorf("%q finds %+v, want %s", text, found, want)
		}
	}
}

func TestSearchGoesOnWhereItStopped(t *testing.T) {
	const streams = 3 * enoughStreams
	cluster := redistest.StartCluster(t, 2)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()})
	defer client.Close()
	addStreams(t, client, numbered("orders:%d", streams)...)
	opts := healthyOptions(probed(t, upstream.Config{Seeds: cluster.Addrs()}))
	opts.CommandsPerSecond = 1_000_000
	s := listen(t, opts)

	seen, replies := make(map[name]bool), 0
	for found := (foundStreams{}); !found.Complete; replies++ {
		found = searchFor(t, s, "orders", found.Next)
		if found.Complete == (found.Next != "") {
			t.Fatalf("complete is %t, next %q, and the failures %v", found.Complete, found.Next, found.Failures)
		}
		for _, f := range found.Streams {
			seen[f.Key] = true
		}
	}
	if len(seen) != streams || replies < 2 {
		t.Errorf("found %d streams in %d replies", len(seen), replies)
	}

	hurried := keyspace.Search{Text: "nothing", Rules: testRules, Pacer: keyspace.NewPacer(10), Enough: 1, Time: time.Nanosecond}
	if found, err := hurried.Run(t.Context(), opts.Upstream, keyspace.Cursor{}); err != nil || found.Next.String() == "" {
		t.Errorf("a search with no time gives %+v, %v", found, err)
	}
}
