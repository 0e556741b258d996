package proxy

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/proxy/internal/readdress"
	"weir/proxy/internal/sock"
)

// A stuckLog, once armed, holds up a line with some text until it is freed, as a full pipe would.
type stuckLog struct {
	text  string
	armed atomic.Bool
	stuck chan struct{} // signalled when a line is held up
	freed chan struct{}
	free  func()
}

func newStuckLog(text string) *stuckLog {
	l := &stuckLog{text: text, stuck: make(chan struct{}, 1), freed: make(chan struct{})}
	l.free = sync.OnceFunc(func() { close(l.freed) })
	return l
}

func (l *stuckLog) Write(line []byte) (int, error) {
	if l.armed.Load() && bytes.Contains(line, []byte(l.text)) {
		sock.Signal(l.stuck)
		<-l.freed
	}
	return len(line), nil
}

func (l *stuckLog) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func TestRedirectHoldsUpNoOtherClient(t *testing.T) {
	const movedKey, movedSlot = "{b}", 3300
	defer func(d time.Duration) { refreshTimeout = d }(refreshTimeout)
	refreshTimeout = 2 * patience

	for name, tt := range map[string]struct {
		stuckAt string
		ports   int
	}{
		"while the cluster is read again": {"found a cluster node", 2},
		"while the log is stuck":          {"no port is left", 1},
	} {
		t.Run(name, func(t *testing.T) {
			first, err := redistest.FreePorts(tt.ports)
			if err != nil {
				t.Fatal(err)
			}
			cluster := redistest.StartCluster(t, 1)
			node := cluster.Nodes[0]
			log := newStuckLog(tt.stuckAt)
			r := newRigWith(t, node, func(o *Options, c *upstream.Config) {
				*c, o.Cluster = upstream.Config{Seeds: []string{node.Addr}}, &Cluster{"localhost", first, first + tt.ports - 1}
				o.Log = log.logger()
			}, capped)
			defer log.free()
			shared, other, own, lister := r.onLane(""), r.onLane(""), r.dial(), r.dial()
			own.want("PING", "+PONG")
			lister.want("PING", "+PONG")

			log.armed.Store(true)
			cluster.MoveSlot(t, movedSlot, node, cluster.Add(t), nil)
			<-log.stuck
			shared.send("XADD s 1-1 f v", "XADD "+movedKey+" * f v", "XADD s * f v")
			own.send("XADD "+movedKey+" * f v", "PING")
			lister.send("CLUSTER SLOTS")
			r.awaitMetric(2, "weir_xadd_errors_total", "code", "MOVED")

			if !other.usesLane() {
				t.Error("the other client has lost its lane")
			}
			shared.send("PING")
			own.send("SET done{s} 1") // its commands pass while its reply waits
			other.await("EXISTS done{s}", ":1")
			lister.send("SET listed{s} 1")
			other.await("EXISTS listed{s}", ":1")

			log.free()
			redirect, list := fmt.Sprintf("-MOVED %d localhost:%d", movedSlot, first+1), "[["
			if tt.ports == 1 {
				redirect = strings.TrimSpace(readdress.NoPortReply)
				list = redirect
			}
			shared.wantNext("-ERR The ID", redirect, "1", "+PONG")
			own.wantNext(redirect, "+PONG", "+OK")
			lister.wantNext(list, "+OK")
		})
	}
}

func TestCommandsPassWhileALossIsBeingLogged(t *testing.T) {
	log := newStuckLog("pending entries")
	log.armed.Store(true)
	r := newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) { o.Log = log.logger() }, capped)
	defer log.free()
	w, direct := r.dial(), r.direct()
	oneDeleted(direct, "s")
	w.send("XAUTOCLAIM s g c 0 0")
	<-log.stuck
	w.send("SET done 1")
	direct.await("EXISTS done", ":1")
	log.free()
	w.wantNext("[0-0 ", "+OK")
}
