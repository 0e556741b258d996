package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"

	"weir/internal/redistest"
)

// drain starts Shutdown, and returns once every session has been told to retire.
func (r *rig) drain() <-chan error {
	stopped := make(chan error, 1)
	go func() { stopped <- r.Shutdown(r.t.Context()) }()
	redistest.Eventually(r.t, "the drain to begin", func() bool {
		return r.draining.Load() && r.sessionsWhere(func(s *session) bool { return !s.retiring.Load() }) == nil
	})
	return stopped
}

func TestDrain(t *testing.T) {
	r := newRig(t, roomy)
	idle, blocked, inMulti, streaming := r.dial(), r.dial(), r.dial(), r.dial()
	idle.do("SUBSCRIBE a")
	inMulti.do("MULTI", "SET k v")
	blocked.send("BLPOP list 0", "PING") // it is not only waiting
	large := encode("SET large " + strings.Repeat("v", 1<<20))
	streaming.write(large[:1<<19])
	direct := r.direct()
	direct.await("INFO clients", "blocked_clients:1")
	r.awaitMetric(len(encode("SUBSCRIBE a", "MULTI", "SET k v", "BLPOP list 0", "PING"))+1<<19, "weir_bytes_total", "direction", "in")

	stopped := r.drain()
	idle.wantClosed()
	if conn, err := net.Dial("tcp", r.addr); err == nil {
		conn.Close()
		t.Error("a new client got in")
	}
	inMulti.send("EXEC", "SET late 1")
	inMulti.wantNext("[+OK]")
	streaming.write(large[1<<19:])
	streaming.wantNext("+OK")
	direct.do("LPUSH list x")
	blocked.wantNext("[list x]", "+PONG")
	for _, w := range []*wire{idle, blocked, inMulti, streaming} {
		w.wantClosed()
		w.Close()
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	direct.want("EXISTS late", ":0")
	r.wantMetric(4, "weir_connections_closed_total", "reason", "drain")
}

func TestDrainAnswersAllThatItForwarded(t *testing.T) {
	r := newRig(t, roomy)
	w, direct := r.onLane(""), r.direct()
	direct.do("DEL s")
	go func() {
		for batch := []byte(strings.Repeat(encode("XADD s * f v"), 10)); ; {
			if _, err := w.Write(batch); err != nil {
				return
			}
		}
	}()
	w.wantNext("1")
	stopped := r.drain()
	answered := 1 + strings.Count(w.rest(), "$")
	w.Close()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	wantSame(t, "XLEN", direct.do("XLEN s"), fmt.Sprint(":", answered))
}

// outlastLinger returns once a retiring session that came after all others has lingered and been closed.
func (r *rig) outlastLinger(last *wire, reason string) {
	r.t.Helper()
	last.wantClosed()
	r.awaitMetric(1, "weir_connections_closed_total", "reason", reason)
}

func TestDrainAnswersAClientThatHasQuit(t *testing.T) {
	r := newRig(t)
	w, last, direct := r.dial(), r.dial(), r.direct()
	last.want("MULTI", "+OK")
	w.send("BLPOP list 0", "QUIT")
	direct.await("INFO clients", "blocked_clients:1")
	stopped := r.drain()
	w.send("PING")
	r.awaitMetric(len(encode("MULTI", "BLPOP list 0", "QUIT", "PING")), "weir_bytes_total", "direction", "in")
	last.want("DISCARD", "+OK")
	r.outlastLinger(last, "drain")
	direct.do("LPUSH list x")
	w.wantNext("[list x]", "+OK")
	w.Close()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestDrainTimeout(t *testing.T) {
	r := newRig(t)
	w := r.dial()
	w.want("MULTI", "+OK")
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.Shutdown(expired); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown returned %v", err)
	}
	w.wantClosed()
}

func TestDrainWaitsForASlowReader(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells what a peer has yet to take")
	}
	r := newRig(t)
	value := strings.Repeat("v", 256<<10) // more than the client's socket takes, and less than weir's
	slow := r.dial()
	if err := slow.Conn.(*net.TCPConn).SetReadBuffer(64 << 10); err != nil {
		t.Fatal(err)
	}
	slow.do("SET k " + value)
	session := r.onlySession()
	slow.send("GET k")
	r.awaitMetric(1, "weir_commands_total", "command", "get")
	later := r.dial()
	later.want("MULTI", "+OK")

	stopped := r.drain()
	redistest.Eventually(t, "the reply to be written", session.hungUp.Load)
	later.want("DISCARD", "+OK")
	r.outlastLinger(later, "drain")
	slow.send("PING") // a closed socket would answer with a reset
	slow.wantNext(value)
	slow.wantClosed()
	slow.Close()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
