package proxy

import (
	"strings"
	"sync"
	"testing"

	"weir/internal/redistest"
	"weir/internal/upstream"
)

// wantPaired checks that an XAUTOCLAIM after whatever w has sent is counted rightly.
func (r *rig) wantPaired(w *wire) {
	r.t.Helper()
	oneDeleted(r.direct(), "s")
	before := r.metric("weir_xautoclaim_claimed_total")
	w.send("XAUTOCLAIM s g c 0 0", "ECHO end")
	for w.read() != "end" {
		continue
	}
	r.wantMetric(before+1, "weir_xautoclaim_claimed_total")
	r.wantMetric(0, "weir_untracked_connections_total")
}

func TestPairing(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, hello string) {
		r := newRig(t, capped)
		for name, raw := range map[string]string{
			"skip":               encode("CLIENT REPLY SKIP", "XAUTOCLAIM s g c 0 0 COUNT 0"),
			"skip twice":         encode("CLIENT REPLY SKIP", "CLIENT REPLY SKIP", "PING"),
			"skip, then error":   encode("CLIENT REPLY SKIP", "PING", "INCRBY n x"),
			"skip a blank line":  encode("CLIENT REPLY SKIP") + "\r\n" + encode("CLIENT REPLY SKIP") + "*0\r\n",
			"off":                encode("CLIENT REPLY OFF", "PING", "NOSUCH", "CLIENT REPLY SKIP", "XADD t * f v", "CLIENT REPLY ON"),
			"off, reset":         encode("CLIENT REPLY OFF", "PING", "RESET"),
			"no command":         "\r\n*0\r\n*-1\r\n*1\r\n$0\r\n\r\n",
			"subscribe":          encode("SUBSCRIBE a b a", "PSUBSCRIBE p*", "PING", "GET k", "UNSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE x p*"),
			"refused subscribe":  encode("SUBSCRIBE"),
			"shard channels":     encode("SSUBSCRIBE a b", "SUBSCRIBE c", "SUNSUBSCRIBE", "UNSUBSCRIBE c"),
			"subscribe, reset":   encode("SUBSCRIBE a", "RESET"),
			"looks like message": encode("EVAL return{'message','a','b'} 0", "EVAL return{'subscribe','a',1} 0"),
			"tracking":           encode("CLIENT TRACKING ON", "GET k", "SET k v", "GET k", "MULTI", "SET k w", "PING", "EXEC"),
			"monitor":            encode("MONITOR", "MONITOR", "PING", "RESET"),
			"transactions":       encode("EXEC", "MULTI", "EXEC", "MULTI", "MULTI", "PING", "EXEC", "MULTI", "PING", "EXEC x", "MULTI", "DISCARD x", "EXEC"),
			"hello in multi":     encode("MULTI", "HELLO 3", "PING", "EXEC", "SUBSCRIBE a"),
			"refused sync":       encode("PSYNC", "CLUSTER SYNCSLOTS ESTABLISH"),
		} {
			t.Log(name)
			w := r.dial()
			w.write(encode(hello) + raw)
			r.wantPaired(w)
			w.Close()
		}
	})
}

func TestPairingUnderAFloodOfMessages(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, hello string) {
		r := newRig(t, capped)
		var flood sync.WaitGroup
		publisher, done := r.redis.Client(t), make(chan struct{})
		flood.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					publisher.Eval(t.Context(), "for i=1,20 do redis.call('PUBLISH','a','subscribe') end", nil)
				}
			}
		})
		defer flood.Wait()
		defer close(done)

		w := r.dial()
		w.do(hello)
		for range 30 {
			w.send("SUBSCRIBE a b", "PSUBSCRIBE a*")
			for !strings.Contains(w.read(), "pmessage") {
				continue
			}
			w.send("PING", "UNSUBSCRIBE", "PUNSUBSCRIBE")
			for !strings.Contains(w.read(), "punsubscribe") {
				continue
			}
		}
		r.wantPaired(w)
	})
}

func TestRefusedClientReply(t *testing.T) {
	r := newRig(t, capped)
	w := r.dial()
	w.do("ACL SETUSER default -client")
	w.want("CLIENT REPLY OFF", "-NOPERM")
	r.wantPaired(w)
}

func TestResetRefusedInSilence(t *testing.T) {
	inZero := three
	inZero.Databases = []int{0}
	r := newRig(t, inZero)
	w := r.dial()
	w.do("SELECT 1")
	w.send("CLIENT REPLY OFF", "RESET x", "CLIENT REPLY ON")
	w.wantNext("+OK")
	for range 5 {
		w.do("XADD s * f v")
	}
	w.want("XLEN s", ":5")
}

// Redis 8.8 sends no reply to these logins; the other servers send an error.
func TestLoginRefusedInSilence(t *testing.T) {
	inZero := three
	inZero.Databases = []int{0}
	r := newRig(t, inZero)
	direct := r.direct()
	direct.do("SELECT 1")
	for _, login := range [][]string{{"PING", "AUTH u bad"}, {"PING", "HELLO 2 AUTH u bad"}, {"MULTI", "AUTH u bad", "EXEC"}} {
		direct.do("DEL s")
		w := r.dial()
		w.send(append(login, "SELECT 1", "hunter2", "ECHO end")...)
		for reply := ""; reply != "end"; {
			reply = w.read()
		}
		for range 5 {
			w.do("XADD s * f v")
		}
		direct.want("XLEN s", ":5")
		r.wantMetric(0, "weir_commands_total", "command", "hunter2")
	}
}

// On Redis 8.8 the SELECT seems to succeed: the login takes its error, and it takes the PONG.
func TestEmptySelectBehindALoginRefusedInSilence(t *testing.T) {
	w := newRig(t).dial()
	w.send("PING", "AUTH u bad", "SELECT", "PING", "ECHO end")
	for w.read() != "end" {
		continue
	}
}

func TestPipelinedLoginKeepsTheDatabaseKnown(t *testing.T) {
	inOne := three
	inOne.Databases = []int{1}
	r := newRig(t, inOne)
	w := r.dial()
	w.do("ACL SETUSER u on >p ~* +@all", "AUTH u p", "SELECT 1", "PING")
	for range 5 {
		w.do("XADD s * f v")
	}
	w.want("XLEN s", ":3")
	r.wantMetric(0, "weir_untracked_connections_total")
}

func TestPipelinedLoginOfAClientThatIsNeverIdle(t *testing.T) {
	inOne := three
	inOne.Databases = []int{1}
	r := newRig(t, inOne)
	w, direct := r.dial(), r.direct()
	w.send("ACL SETUSER u on >p ~* +@all", "AUTH u p", "SELECT 1", "XADD s * f v", "BLPOP list 0")
	w.wantNext("+OK", "+OK", "+OK", "1")
	w.send("XADD s * f v", "XADD s * f v", "XADD s * f v", "XLEN s")
	r.awaitMetric(4, "weir_xadd_total")
	direct.do("SELECT 1", "LPUSH list x")
	w.wantNext("[list x]", "1", "1", "1", ":3")
}

// Only Redis 8.8 leaves the reply out. There, the client must not get the unedited reply to WAIT.
func TestWaitAfterALoginRefusedInSilence(t *testing.T) {
	r, replica := newReplicatedRig(t)
	w, direct := r.onLane(""), r.direct()
	direct.do("SET k v")
	direct.want("WAIT 1 0", ":1")
	replica.Freeze()
	defer replica.Thaw()
	w.want("XADD s * f v", "1")
	w.send("PING", "AUTH u bad")
	w.wantNext("+PONG")
	w.send("WAIT 1 50", "QUIT")
	if rest := w.rest(); strings.Contains(rest, ":1") {
		t.Errorf("got %q with the replica frozen", rest)
	}
}

func TestUntrackedConnectionsStillGetTheirRule(t *testing.T) {
	r := newRig(t, three)
	for i, raw := range []string{
		encode("MULTI", "SUBSCRIBE a b", "EXEC", "RESET"),
		encode("CLIENT REPLY SKIP", "SELECT 0"),
		encode("REPLCONF ACK 1"),
		encode("BLPOP list 0") + strings.Repeat(encode("PING", "ECHO a"), 50_000), // more requests than are kept
	} {
		w := r.dial()
		w.write(raw + encode("DEL s", "XADD s * f v", "XADD s * f v", "XADD s * f v", "XADD s * f v", "ECHO end"))
		r.awaitMetric(i+1, "weir_untracked_connections_total")
		r.direct().do("DEL list", "LPUSH list x")
		for w.read() != "end" {
			continue
		}
		w.want("XLEN s", ":3")
		r.direct().do("DEL list")
	}
}

func TestCommandLabels(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--requirepass", "hunter2"), func(_ *Options, c *upstream.Config) { c.Password = "hunter2" })
	w := r.dial()
	w.do("hunter2", "AUTH hunter2", "hunter2", "PING\x00hunter2x", "LLEN")
	w.do("GeT k", "GET k", "GET")
	r.wantMetric(3, "weir_commands_total", "command", "get")
	r.wantMetric(3, "weir_command_duration_seconds_count", "command", "get")
	r.wantMetric(4, "weir_commands_total", "command", "_other")
	r.wantMetric(8, "weir_commands_total")
}

func TestByteCounts(t *testing.T) {
	r := newRig(t)
	r.dial().want("PING", "+PONG")
	r.wantMetric(len(encode("PING")), "weir_bytes_total", "direction", "in")
	r.wantMetric(len("+PONG\r\n"), "weir_bytes_total", "direction", "out")
	r.wantMetric(1, "weir_client_connections")
}
