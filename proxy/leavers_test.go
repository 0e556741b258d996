package proxy

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/redistest"
	"weir/internal/upstream"
)

func TestClientsThatLeaveAFrozenRedisFreeTheirSlots(t *testing.T) {
	usual := abandonAfter
	t.Cleanup(func() { abandonAfter = usual })
	abandonAfter = vacateAfter + 2*leaverPoll
	r := newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) { o.Listeners[0].MaxClients = 6 }, capped)
	onLane, behindLane := r.onLane(""), r.onLane("")
	idle, asking, flooding, staying := r.client("PING"), r.client("PING"), r.client("PING"), r.client("PING")
	r.redis.Freeze()
	defer r.redis.Thaw()

	added := r.metric("weir_xadd_total")
	onLane.send("XADD s * f v")
	behindLane.send("XADD s * f v")
	r.awaitMetric(added+2, "weir_xadd_total")
	behindLane.send("GET k")
	asking.send("GET k")
	staying.send("PING")
	for err, batch := error(nil), []byte(strings.Repeat(encode("GET k"), 10_000)); err == nil; _, err = flooding.Write(batch) {
		flooding.SetWriteDeadline(time.Now().Add(200 * time.Millisecond)) // until every buffer is full
	}
	_ = flooding.Conn.(*net.TCPConn).SetLinger(0) // an orderly close would wait behind the commands
	for _, w := range []*wire{onLane, behindLane, idle, asking, flooding} {
		w.Close()
	}
	r.awaitMetric(1, "weir_client_connections")
	next := r.dial()
	next.send("PING")
	r.awaitMetric(2, "weir_client_connections")
	redistest.Eventually(t, "the sessions to end", func() bool { return len(r.allSessions()) == 2 })
	r.redis.Thaw()
	staying.wantNext("+PONG")
	next.wantNext("+PONG")
	r.wantMetric(2, "weir_client_connections")
}

func TestHalfClosedClientGetsALateReply(t *testing.T) {
	r := newRig(t, capped)
	w := r.client("PING")
	r.redis.Freeze()
	defer r.redis.Thaw()
	w.send("ECHO late")
	w.closeWrite()
	r.awaitMetric(0, "weir_client_connections")
	r.redis.Thaw()
	w.wantNext("late")
	w.wantClosed()
}

func TestShortConnectionsLeaveNoPortTaken(t *testing.T) {
	const clients = 100
	r := newRig(t, roomy)
	before := takenPorts(t, r.redis.Port) // an earlier server may have had that port
	for i := range clients {
		w := r.dial()
		if w.send("XADD s * f v"); i%2 == 0 {
			w.wantNext("1")
		}
		w.Close()
		r.awaitMetric(i+1, "weir_connections_closed_total") // so that one stall makes only one reply late
	}
	r.direct().await("XLEN s", fmt.Sprint(":", clients))
	taken := slices.DeleteFunc(takenPorts(t, r.redis.Port), func(s string) bool { return slices.Contains(before, s) })
	if len(taken) > clients/5 { // a probe's, and those that Redis was slow to answer
		t.Errorf("%d of weir's ports are still taken", len(taken))
	}
}

// takenPorts lists the closed connections to a loopback port that the kernel still keeps.
func takenPorts(t *testing.T, port int) []string {
	t.Helper()
	sockets, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		t.Skip("only Linux lists its sockets there")
	}
	const finWait2, timeWait = "05", "06"
	return regexp.MustCompile(fmt.Sprintf(`:\w{4} 0100007F:%04X (%s|%s) `, port, finWait2, timeWait)).FindAllString(string(sockets), -1)
}
