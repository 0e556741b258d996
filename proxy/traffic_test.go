package proxy

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"weir/internal/redistest"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

func newTrafficRig(t *testing.T, list ...rules.Rule) *rig {
	return newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) { o.Traffic = new(traffic.Table) }, list...)
}

// takeTraffic closes the clients, so that all their batches are in the table, and empties it.
func (r *rig) takeTraffic(clients ...*wire) map[traffic.Key]traffic.Writes {
	for _, w := range clients {
		w.Close()
	}
	r.awaitMetric(0, "weir_client_connections")
	taken := map[traffic.Key]traffic.Writes{}
	for key, writes := range r.traffic.Take() {
		taken[key] = *writes
	}
	return taken
}

func TestTrafficIsNoted(t *testing.T) {
	r := newTrafficRig(t,
		rules.Rule{Name: "exempt", Match: []string{"s:exempt"}, Exempt: true},
		rules.Rule{Name: "observed", Match: []string{"s:observed"}, MaxLen: 100, Mode: rules.Observe},
		rules.Rule{Name: "in two", Match: []string{"two"}, MaxLen: 100, Databases: []int{2}},
		capped)
	node := r.upstream.Nodes()[0]
	want := map[traffic.Key]traffic.Writes{}
	noted := func(db int, key string, entries, size int, newGroup bool) {
		w := want[traffic.Key{DB: db, Name: key}]
		want[traffic.Key{DB: db, Name: key}] = traffic.Writes{
			Node: node, Entries: w.Entries + int64(entries), Bytes: w.Bytes + int64(entries*size), NewGroup: w.NewGroup || newGroup,
		}
	}
	xadd := func(key string) string { return "XADD " + key + " * f v" }
	size := func(key string) int { return len(encode(xadd(key))) }

	w := r.dial()
	w.do(xadd("s1"), xadd("s1"), "PING", xadd("s2"), xadd("s1"), "MULTI", xadd("s2"), "EXEC")
	noted(0, "s1", 3, size("s1"), false)
	noted(0, "s2", 2, size("s2"), false)

	const inline = "xadd s:inline * f v\r\n"
	w.write(inline)
	w.wantNext("1")
	noted(0, "s:inline", 1, len(inline), false)

	const large = 1_000_000
	w.want("XADD s:large * f "+strings.Repeat("v", large), "1")
	noted(0, "s:large", 1, size("s:large")-len("$1\r\nv\r\n")+large, false)

	w.do("XGROUP CREATE s1 g $", "xgroup create s:new g $ MKSTREAM", "XGROUP DESTROY s2 g", "XGROUP CREATE", "XGROUP")
	noted(0, "s1", 0, 0, true)
	noted(0, "s:new", 0, 0, true)

	for _, key := range []string{"s:exempt", "s:observed", "unmatched", "two"} {
		w.do(xadd(key), "XGROUP CREATE "+key+" g $")
	}
	for _, key := range []string{"s:exempt", "unmatched", "two"} {
		noted(0, key, 0, 0, true)
	}
	noted(0, "s:observed", 1, size("s:observed"), true)
	w.do("XADD s:malformed * f", "XADD")

	w.do("SELECT 2", xadd("two")) // its rule depends on the SELECT, so it waits for the reply
	w.do("SELECT 99")
	w.do(xadd("s1"), "XGROUP CREATE two g $")
	noted(2, "two", 1, size("two"), true)
	noted(2, "s1", 1, size("s1"), false)

	// Where no rule waits for a SELECT's reply, it is taken to succeed, if its number is one of the usual.
	w.do("SELECT 1", xadd("s1"), "MULTI", "SELECT 3", xadd("s1"), "XGROUP CREATE s1 g $", "EXEC")
	noted(1, "s1", 1, size("s1"), false)
	noted(3, "s1", 1, size("s1"), true)
	w.do("MULTI", "SELECT 99", xadd("s:unknown"), "XGROUP CREATE s:unknown g $", "EXEC")

	if got := r.takeTraffic(w); !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	r.wantMetric(12, "weir_commands_total", "command", "xgroup")
}

func TestTrafficOnLanesIsNoted(t *testing.T) {
	const batches, pipeline = 50, 3
	r := newTrafficRig(t, capped)
	clients := []*wire{r.onLane(""), r.onLane(""), r.onLane("SELECT 1"), r.onLane("SELECT 1")}
	want := map[traffic.Key]traffic.Writes{}
	var running sync.WaitGroup
	for i, w := range clients {
		command := fmt.Sprintf("XADD s%d * f v", i/2)
		entries := int64(2 * batches * pipeline)
		want[traffic.Key{DB: i / 2, Name: fmt.Sprint("s", i/2)}] = traffic.Writes{
			Node: r.upstream.Nodes()[0], Entries: entries, Bytes: entries * int64(len(encode(command))),
		}
		running.Go(func() {
			for range batches {
				w.do(command, command, command)
			}
		})
	}
	running.Wait()
	if ids := r.xaddingClients(); len(ids) != 2 {
		t.Errorf("XADDs came from the connections %v, want two lanes", ids)
	}
	got := r.takeTraffic(clients...)
	maps.DeleteFunc(got, func(key traffic.Key, _ traffic.Writes) bool { return key.Name == "s" }) // from joining the lanes
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
