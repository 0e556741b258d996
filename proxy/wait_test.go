package proxy

import (
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"weir/internal/redistest"
)

func TestWaitCoversTheLane(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t, "--appendonly", "yes")
	replica := redistest.StartReplica(t, primary, "--appendonly", "yes")
	r := newRigWith(t, primary, nil, capped)

	// Each of these has had its own connection's writes acknowledged.
	clients := make([]*wire, 7)
	for i := range clients {
		clients[i] = r.onLane("")
	}
	acked := r.direct()
	acked.do("SET k v")
	acked.want("WAIT 1 0", ":1")
	replica.Freeze()
	defer replica.Thaw()
	for _, w := range clients {
		w.want("XADD s * f v", "1")
	}

	clients[0].send("WAIT 1 0", "SET after 1")
	clients[1].want("WAIT 1 200", ":0")
	clients[1].want("WAIT 1 1", ":0")
	clients[2].do("MULTI", "WAIT 1 200", "PING")
	clients[2].want("EXEC", "[:0 +PONG]")
	clients[3].do("SET k v")
	clients[3].want("WAIT 1 200", ":0")
	clients[3].want("WAIT 1 x", "-ERR")
	if primary.Has(t, "waitaof") {
		clients[4].want("WAITAOF 2 1 0", "-ERR")
		clients[4].want("WAIT 1 9223372036854775807", "-ERR")
		clients[4].want("WAITAOF 0 1 200", "[:")
		if got := clients[4].do("WAITAOF 0 1 200"); !strings.HasSuffix(got, " :0]") {
			t.Errorf("WAITAOF answered %s", got)
		}
	}
	clients[6].do("SELECT 1")
	clients[6].want("XADD none NOMKSTREAM * f v", "nil") // writes nothing, so the lane still has the last write
	clients[6].want("WAIT 1 200", ":0")
	clients[5].send("WAIT 1 0")
	clients[5].closeWrite()
	clients[5].wantClosed()
	r.onLane("").want("EXISTS after", ":0") // others go on, and what follows WAIT does not
	r.awaitMetric(2, "weir_lanes")          // the sealed one and a new one

	replica.Thaw()
	clients[0].wantNext(":1", "+OK")
	clients[1].want("WAIT 1 0", ":1")
}

// awaitWaitQueries returns when Redis has had a few WAITs.
func (w *wire) awaitWaitQueries() {
	several := regexp.MustCompile(`cmdstat_wait:calls=([4-9]|\d\d)`)
	redistest.Eventually(w.t, "a few WAITs", func() bool { return several.MatchString(w.do("INFO commandstats")) })
}

func TestEndlessWaitsHoldUpNoOther(t *testing.T) {
	primary := redistest.Start(t)
	redistest.StartReplica(t, primary)
	r := newRigWith(t, primary, nil, capped)
	var clients []*wire
	for range 30 {
		clients = append(clients, r.onLane(""))
	}
	acked := r.direct()
	acked.do("SET k v")
	acked.want("WAIT 1 0", ":1")
	for _, w := range clients[1:] {
		w.send("WAIT 2 0")
	}
	acked.awaitWaitQueries()
	clients[0].want("WAIT 1 2000", ":1")
}

func TestWaitDoesNotCountAReplicaThatHasLeft(t *testing.T) {
	primary := redistest.Start(t)
	leaving, behind := redistest.StartReplica(t, primary), redistest.StartReplica(t, primary)
	r := newRigWith(t, primary, nil, capped)
	first, second, direct := r.onLane(""), r.onLane(""), r.direct()
	direct.do("SET k v")
	direct.want("WAIT 2 0", ":2")
	behind.Freeze()
	defer behind.Thaw()
	second.want("XADD s * f v", "1")
	first.send("WAIT 2 0")
	direct.awaitWaitQueries()
	leaving.Kill()
	direct.await("INFO replication", "connected_slaves:1")
	second.want("WAIT 1 200", ":0")
}

func TestWaitsCatchUpWithADistantReplica(t *testing.T) {
	primary := redistest.Start(t, "--repl-diskless-sync-delay", "0")
	link := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "link", "127.0.0.1:0", primary.Addr)
	if err := link.Start(); err != nil {
		t.Fatal(err)
	}
	defer link.Stop()
	host, port, _ := net.SplitHostPort(link.Listen)
	redistest.Start(t, "--replicaof", host, port)
	r := newRigWith(t, primary, nil, capped)
	direct := r.direct()
	direct.do("SET k v")
	direct.await("WAIT 1 100", ":1")
	if _, err := link.Toxics.AddToxicJson(strings.NewReader(`{"type": "latency", "attributes": {"latency": 700}}`)); err != nil {
		t.Fatal(err)
	}
	defer link.Toxics.ResetToxics(t.Context()) // one that still holds data would outlive the link

	clients := []*wire{r.onLane(""), r.onLane(""), r.onLane("")}
	for _, w := range clients {
		w.send("WAIT 1 0")
	}
	for _, w := range clients {
		w.wantNext(":1")
	}
}
