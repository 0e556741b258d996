package proxy

import (
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"weir/internal/redistest"
	"weir/internal/upstream"
)

func TestWaitCoversTheLane(t *testing.T) {
	primary := redistest.Start(t, "--appendonly", "yes")
	replica := redistest.StartReplica(t, primary, "--appendonly", "yes")
	r := newRigWith(t, primary, nil, capped)

	// Each of these has had its own connection's writes acknowledged.
	riders := make([]*wire, 7)
	for i := range riders {
		riders[i] = r.rider("")
	}
	acked := r.direct()
	acked.do("SET k v")
	acked.want("WAIT 1 0", ":1")
	replica.Freeze()
	defer replica.Thaw()
	for _, w := range riders {
		w.want("XADD s * f v", "1")
	}

	riders[0].send("WAIT 1 0", "SET after 1")
	riders[1].want("WAIT 1 200", ":0")
	riders[1].want("WAIT 1 1", ":0")
	riders[2].do("MULTI", "WAIT 1 200", "PING")
	riders[2].want("EXEC", "[:0 +PONG]")
	riders[3].do("SET k v")
	riders[3].want("WAIT 1 200", ":0")
	riders[3].want("WAIT 1 x", "-ERR")
	if primary.Has(t, "waitaof") {
		riders[4].want("WAITAOF 2 1 0", "-ERR")
		riders[4].want("WAIT 1 9223372036854775807", "-ERR")
		riders[4].want("WAITAOF 0 1 200", "[:")
		if got := riders[4].do("WAITAOF 0 1 200"); !strings.HasSuffix(got, " :0]") {
			t.Errorf("WAITAOF answered %s", got)
		}
	}
	riders[6].do("SELECT 1")
	riders[6].want("XADD none NOMKSTREAM * f v", "nil") // writes nothing, so the lane still has the last write
	riders[6].want("WAIT 1 200", ":0")
	riders[5].send("WAIT 1 0")
	riders[5].closeWrite()
	riders[5].wantClosed()
	r.rider("").want("EXISTS after", ":0") // others go on, and what follows WAIT does not
	if n := r.openLanes(); n != 2 {
		t.Errorf("%d lanes, want the retired one and a new one", n)
	}

	replica.Thaw()
	riders[0].wantNext(":1", "+OK")
	riders[1].want("WAIT 1 0", ":1")
}

// awaitRounds returns when Redis has had a few WAITs.
func (w *wire) awaitRounds() {
	several := regexp.MustCompile(`cmdstat_wait:calls=([4-9]|\d\d)`)
	redistest.Eventually(w.t, "a few rounds", func() bool { return several.MatchString(w.do("INFO commandstats")) })
}

func TestEndlessWaitsHoldUpNoOther(t *testing.T) {
	primary := redistest.Start(t)
	redistest.StartReplica(t, primary)
	r := newRigWith(t, primary, nil, capped)
	var riders []*wire
	for range 30 {
		riders = append(riders, r.rider(""))
	}
	acked := r.direct()
	acked.do("SET k v")
	acked.want("WAIT 1 0", ":1")
	for _, w := range riders[1:] {
		w.send("WAIT 2 0")
	}
	acked.awaitRounds()
	riders[0].want("WAIT 1 2000", ":1")
}

func TestWaitDoesNotCountAReplicaThatHasLeft(t *testing.T) {
	primary := redistest.Start(t)
	leaving, behind := redistest.StartReplica(t, primary), redistest.StartReplica(t, primary)
	r := newRigWith(t, primary, nil, capped)
	first, second, direct := r.rider(""), r.rider(""), r.direct()
	direct.do("SET k v")
	direct.want("WAIT 2 0", ":2")
	behind.Freeze()
	defer behind.Thaw()
	second.want("XADD s * f v", "1")
	first.send("WAIT 2 0")
	direct.awaitRounds()
	leaving.Kill()
	direct.await("INFO replication", "connected_slaves:1")
	second.want("WAIT 1 200", ":0")
}

func TestRoundLimit(t *testing.T) {
	for version, long := range map[string]bool{"": true, "6.2.6": true, "7.0.15": true, "7.2.4": false, "8.0.0": false, "10.1.0": false} {
		if got := roundLimit(upstream.Status{Version: version}, 100); (got == time.Second) != long {
			t.Errorf("%q: %v", version, got)
		}
	}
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

	riders := []*wire{r.rider(""), r.rider(""), r.rider("")}
	for _, w := range riders {
		w.send("WAIT 1 0")
	}
	for _, w := range riders {
		w.wantNext(":1")
	}
}
