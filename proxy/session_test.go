package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/proxy/internal/readdress"
)

func TestUsersSideBySide(t *testing.T) {
	r := newRig(t, three)
	r.direct().do("ACL SETUSER a on >pa ~sa +xadd +acl +hello +auth", "ACL SETUSER b on >pb ~sb +@all")
	a, b := r.dial(), r.dial()
	a.want("HELLO 3 AUTH a pa", "%[server")
	b.write(`AUTH "b" 'pb'` + "\r\n")
	b.wantNext("+OK")
	a.want("ACL WHOAMI", "a")
	b.want("ACL WHOAMI", "b")
	a.want("XADD sb * f v", "-NOPERM")
	b.want("XADD sb 1-0 f v", "1-0")
	for _, command := range []string{"CLIENT SETINFO lib-name x", "COMMAND INFO xadd", "NOSUCH x"} {
		wantSame(t, command, b.do(command), r.direct().do(command))
	}
	wantSame(t, "COMMAND", fmt.Sprint(len(b.do("COMMAND"))), fmt.Sprint(len(r.direct().do("COMMAND"))))
}

func TestBlockedReads(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--timeout", "1"), nil, capped)
	direct, patient, leaver := r.direct(), r.dial(), r.dial()
	direct.do("XGROUP CREATE s g 0 MKSTREAM")
	patient.send("XREAD BLOCK 0 STREAMS s $")
	leaver.send("XREADGROUP GROUP g c BLOCK 0 STREAMS s >")
	direct.await("INFO clients", "blocked_clients:2")
	leaver.Close()
	direct.await("INFO clients", "blocked_clients:1")

	r.dial().wantClosed() // Redis's own timeout still holds, and has now passed
	direct = r.direct()
	direct.do("XADD s 1-0 f v")
	patient.wantNext("[[s [[1-0 [f v]]]]]")
	direct.want("XPENDING s g", "[:0 ")
}

func TestHalfClose(t *testing.T) {
	r := newRig(t, capped)
	for _, w := range []*wire{r.dial(), r.onLane("")} {
		w.send("XADD s * f v")
		w.closeWrite()
		w.wantNext("1")
		w.wantClosed()
	}
	r.awaitMetric(3, "weir_connections_closed_total", "reason", "client") // one has helped to open the lane
	r.awaitMetric(0, "weir_client_connections")
}

// A close that arrives together with data makes no event of its own.
func TestSteadyLaneClientThatLeaves(t *testing.T) {
	for _, last := range []string{"XADD s * f v", "BLPOP list 0"} {
		log := newStuckLog("a rule keeps more")
		defer log.free()
		r := newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) { o.Log = log.logger() }, capped)
		w, direct := r.onLane(""), r.direct()
		for range 2 * steadyBatches {
			w.want("XADD s * f v", "1")
		}
		log.armed.Store(true)
		w.send("XADD s MAXLEN 1 * f v") // its warning holds the forwarder up in mid-batch
		<-log.stuck
		w.send(last)
		w.closeWrite()
		log.free()
		if got, want := strings.Count(w.rest(), "$"), 1+strings.Count(last, "XADD"); got != want {
			t.Errorf("%d replies, want %d", got, want)
		}
		direct.await("INFO clients", "blocked_clients:0")
		r.awaitMetric(0, "weir_client_connections")
	}
}

func (r *rig) allSessions() []*session {
	return r.sessionsWhere(func(*session) bool { return true })
}

func (r *rig) onlySession() *session { return r.allSessions()[0] }

func TestWritingBeforeReading(t *testing.T) {
	const n = 300_000 // the replies outgrow every socket buffer
	r := newRig(t, capped)
	batch := strings.Repeat(encode("XADD s * f v"), n)
	w := r.onLane("")
	w.write(batch)
	for range n {
		w.wantNext("1")
	}
	w.want("PING", "+PONG")
	r.wantMetric(0, "weir_untracked_connections_total")

	w.write(batch)
	w.Close()
	r.awaitMetric(0, "weir_client_connections")
}

func TestClientThatNeverReadsLearnsThatRedisHasGone(t *testing.T) {
	r := newRig(t, capped)
	w, direct := r.dial(), r.direct()
	id := w.do("CLIENT ID")[1:]
	w.do("SET k " + strings.Repeat("v", 1<<20))
	w.write(strings.Repeat(encode("GET k"), 100) + encode("SET done 1")) // the replies outgrow every socket buffer
	direct.await("EXISTS done", ":1")
	direct.want("CLIENT KILL ID "+id, ":1")
	redistest.Eventually(t, "a write to fail", func() bool {
		_, err := fmt.Fprint(w, encode("XADD s * f v"))
		return err != nil
	})
	r.awaitMetric(1, "weir_connections_closed_total", "reason", "upstream")
}

func TestProtocolErrorsAreCounted(t *testing.T) {
	r := newRig(t)
	for i, raw := range []string{"*1\r\n+PING\r\n", "*1\r\n$600000000\r\n", strings.Repeat("v", 1<<16+1)} {
		w := r.dial()
		w.write(raw)
		w.wantNext("-ERR Protocol error")
		w.wantClosed()
		w.Close()
		r.awaitMetric(i+1, "weir_connections_closed_total", "reason", "protocol")
	}
}

func TestFireAndForget(t *testing.T) {
	r := newRig(t, roomy)
	w := r.dial()
	w.write(strings.Repeat(encode("XADD s * f v"), 100))
	w.Close()
	r.direct().await("XLEN s", ":100")
}

func TestUnreadRepliesStayInRedis(t *testing.T) {
	const n = 100
	r := newRig(t)
	w, value := r.dial(), strings.Repeat("v", 1<<20)
	w.do("SET k " + value)
	w.write(strings.Repeat(encode("GET k"), n) + encode("SET done 1"))
	r.dial().await("EXISTS done", ":1")
	if passed := r.metric("weir_bytes_total", "direction", "out"); passed > n<<20/2 {
		t.Errorf("weir took %d bytes that the client has not read", passed)
	}
	for range n {
		w.wantNext(value)
	}
}

func TestReplicaSyncsThroughWeir(t *testing.T) {
	for _, diskless := range []string{"yes", "no"} {
		r := newRigWith(t, redistest.Start(t, "--repl-diskless-sync", diskless, "--repl-diskless-sync-delay", "0"), nil, three)
		w := r.dial()
		w.do("SET before 1")
		host, port, _ := net.SplitHostPort(r.addr)
		replica := dial(t, redistest.Start(t, "--replicaof", host, port).Addr)
		replica.await("EXISTS before", ":1")
		w.do("XADD s 1-0 f v", "XADD s 2-0 f v", "XADD s 3-0 f v", "XADD s 4-0 f v")
		w.await("WAIT 1 100", ":1")
		replica.await("XRANGE s - + COUNT 1", "2-0")
		r.wantMetric(0, "weir_untracked_connections_total")
	}
}

func TestRuleHoldsAfterARefusedSync(t *testing.T) {
	r := newRig(t, three)
	w := r.dial()
	w.do("ACL SETUSER default -sync")
	w.send("SYNC", "XADD s * f v", "XADD s * f v", "XADD s * f v", "XADD s * f v", "XLEN s")
	w.wantNext("-NOPERM", "1", "1", "1", "1", ":3")
}

// A slot migration sends its entries as XADDs, without waiting for the reply to SYNCSLOTS.
func TestXAddsBehindSyncSlotsAreLeftAlone(t *testing.T) {
	w := newRig(t, three).dial()
	w.send("CLUSTER SYNCSLOTS ESTABLISH", "XADD s * f v", "XADD s * f v", "XADD s * f v", "XADD s * f v", "XLEN s")
	w.wantNext("-ERR", "1", "1", "1", "1", ":4")
	w.do("XADD s * f v")
	w.want("XLEN s", ":3")
}

func TestMonitor(t *testing.T) {
	r := newRig(t, capped)
	w := r.dial()
	w.want("MONITOR", "+OK")
	r.dial().do("XADD s * f v")
	wantSame(t, "MONITOR", nextXAdd(w), "XADD s MAXLEN ~ 100 * f v")
}

func TestRedisUnreachable(t *testing.T) {
	r := newRig(t, three)
	before := r.dial()
	before.want("PING", "+PONG")
	r.redis.Kill()
	before.wantClosed()

	w := r.dial()
	w.send("PING", "PING")
	wantSame(t, "the error", w.rest(), errUnreachable)
	w.Close()
	r.awaitMetric(1, "weir_connections_closed_total", "reason", "unreachable")

	if err := r.redis.Restart(); err != nil {
		t.Fatal(err)
	}
	r.dial().want("XADD s 1-0 f v", "1-0")
}

func TestAllowAndMaxClients(t *testing.T) {
	r := newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) {
		o.Listeners = []Listener{
			{Address: "127.0.0.1:0", Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, MaxClients: 1},
			{Address: "127.0.0.1:0", Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}},
		}
	})
	first := r.dial()
	first.want("PING", "+PONG")
	for addr, want := range map[string]string{r.addr: errMaxClients, r.Addrs()[1].String(): errNotAllowed} {
		w := dial(t, addr)
		w.send("SET k v")
		wantSame(t, "the refusal", w.rest(), want)
	}
	first.Close()
	r.awaitMetric(0, "weir_client_connections")
	r.dial().want("EXISTS k", ":0")
	r.wantMetric(1, "weir_connections_closed_total", "reason", "denied")
	r.wantMetric(1, "weir_connections_closed_total", "reason", "max_clients")
}

func TestDemotion(t *testing.T) {
	r := newRig(t, capped)
	own, shared, inMulti, queued, scripted := r.dial(), r.onLane(""), r.dial(), r.dial(), r.dial()
	queued.do("MULTI", "SET k v")
	inMulti.want("MULTI", "+OK")
	host, port, _ := net.SplitHostPort(redistest.Start(t).Addr)
	r.direct().want("REPLICAOF "+host+" "+port, "+OK")
	for _, w := range []*wire{own, shared} {
		w.want("XADD s * f v", "-READONLY")
		w.wantClosed()
		w.Close()
	}
	inMulti.want("SET k v", "-READONLY")
	inMulti.want("EXEC", "-EXECABORT")
	inMulti.wantClosed()
	inMulti.Close()
	queued.want("EXEC", "-EXECABORT")
	queued.wantClosed()
	queued.Close()
	scripted.want("EVAL return(redis.call('XADD',KEYS[1],'*','f','v')) 1 s", "-")
	scripted.wantClosed()
	scripted.Close()
	r.awaitMetric(5, "weir_connections_closed_total", "reason", "demoted")
}

func TestRedirectNamesNoServer(t *testing.T) {
	demoted := newRig(t, capped)
	if !demoted.redis.IsValkey(t) {
		t.Skip("only Valkey has REDIRECT")
	}
	primary := redistest.Start(t)
	replica := newRigWith(t, redistest.StartReplica(t, primary), nil, capped)
	demoted.direct().want(fmt.Sprint("REPLICAOF 127.0.0.1 ", primary.Port), "+OK")
	for r, want := range map[*rig]string{demoted: errReadOnly, replica: errReplica} {
		w := r.dial()
		w.want("CLIENT CAPA redirect", "+OK")
		w.want("XADD s * f v", strings.TrimSpace(want))
	}
}

func TestDemotedClientGetsItsLaterReplies(t *testing.T) {
	r := newRig(t, capped)
	w, last, direct := r.dial(), r.dial(), r.direct()
	host, port, _ := net.SplitHostPort(redistest.Start(t, "--requirepass", "no-sync").Addr)
	direct.want("REPLICAOF "+host+" "+port, "+OK")
	id := w.do("CLIENT ID")[1:]
	w.send("XADD s * f v", "XREAD BLOCK 0 STREAMS s $")
	w.wantNext("-READONLY")
	last.want("XADD s * f v", "-READONLY")
	r.outlastLinger(last, "demoted")
	direct.want("CLIENT UNBLOCK "+id, ":1")
	w.wantNext("nil")
	w.wantClosed()
}

func TestClusterWithNoSlotsAnswersForItself(t *testing.T) {
	port, err := redistest.FreePorts(1)
	if err != nil {
		t.Fatal(err)
	}
	node := redistest.StartCluster(t, 1).Nodes[0]
	dial(t, node.Addr).want("CLUSTER FLUSHSLOTS", "+OK")
	r := newRigWith(t, node, func(o *Options, c *upstream.Config) {
		*c, o.Cluster = upstream.Config{Seeds: []string{node.Addr}}, &Cluster{"localhost", port, port}
	})
	r.dial().want("GET k", "-CLUSTERDOWN")
}

func TestDocsListEveryErrorAndReason(t *testing.T) {
	doc, err := os.ReadFile("../docs/appendix.md")
	if err != nil {
		t.Fatal(err)
	}
	listed := []string{errUnreachable, errCertificate, errNotAllowed, errMaxClients, readdress.NoPortReply, readdress.UnknownNodeReply, errReadOnly, errReplica, errNoNotifications,
		fmt.Sprintf(errFull, "NAME")}
	for reason := closedByClient; reason <= closedUntracked; reason++ {
		listed = append(listed, reason.String())
	}
	for _, text := range listed {
		if text = "`" + strings.Trim(text, "-\r\n") + "`"; !strings.Contains(string(doc), text) {
			t.Errorf("docs/appendix.md does not list %s", text)
		}
	}
}
