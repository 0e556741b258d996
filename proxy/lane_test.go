package proxy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"weir/internal/redistest"
	"weir/internal/upstream"
)

// usesLane sends an XADD, and finds out from CLIENT LIST whether it took another
// connection than the own one.
func (w *wire) usesLane() bool { w.t.Helper(); return w.rides("XADD s * f v", "1") }

// rides is like usesLane for any command, whose reply must start with prefix.
func (w *wire) rides(command, prefix string) bool {
	w.t.Helper()
	id := w.do("CLIENT ID")[1:]
	w.want(command, prefix)
	return strings.Contains(w.observer.do("CLIENT LIST ID "+id), " cmd=client")
}

// client returns a client that can tell whether it uses a lane, and has sent those of setup that are not empty.
func (r *rig) client(setup ...string) *wire {
	r.t.Helper()
	w := r.dial()
	w.observer = r.direct()
	for _, command := range setup {
		if command != "" {
			w.do(command)
		}
	}
	return w
}

// joinLane has w write until it uses a lane. If none is open, a client that has
// sent setup takes turns with it, and has gone by the end.
func (r *rig) joinLane(w *wire, setup ...string) {
	r.t.Helper()
	for range 12 {
		if w.usesLane() {
			return
		}
	}
	other := r.client(setup...)
	id := other.do("CLIENT ID")[1:]
	redistest.Eventually(r.t, "a lane", func() bool {
		other.want("XADD s * f v", "1")
		return w.usesLane()
	})
	other.Close()
	redistest.Eventually(r.t, "the other client to go", func() bool {
		return w.observer.do("CLIENT LIST ID "+id) == "" &&
			!slices.ContainsFunc(r.allSessions(), func(s *session) bool { return s.conn.RemoteAddr().String() == other.LocalAddr().String() })
	})
}

// onLane returns a client whose last XADD took a lane, after setup if there is one.
func (r *rig) onLane(setup string) *wire {
	r.t.Helper()
	w := r.client(setup)
	r.joinLane(w, setup)
	return w
}

var xaddingClient = regexp.MustCompile(`(?m)^id=(\d+) .* cmd=xadd `)

// xaddingClients returns the IDs of the connections whose last command was an XADD.
func (r *rig) xaddingClients() (ids []string) {
	for _, match := range xaddingClient.FindAllStringSubmatch(r.direct().do("CLIENT LIST"), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func TestClientsShareALane(t *testing.T) {
	r := newRig(t, three)
	for range 5 {
		r.onLane("")
	}
	if ids := r.xaddingClients(); len(ids) != 1 {
		t.Errorf("XADDs came from connections %v", ids)
	}
	r.direct().want("XLEN s", ":3")
}

func TestLanesCanBeTurnedOff(t *testing.T) {
	r := newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) { o.Lanes = false }, capped)
	a, b := r.client(), r.client()
	for range 50 {
		if a.usesLane() || b.usesLane() {
			t.Fatal("an XADD took a lane")
		}
	}
}

func TestOnlyPlainClientsUseLanes(t *testing.T) {
	r := newRig(t, capped)
	r.onLane("HELLO 3") // keeps the lane open
	for _, tt := range []struct {
		command   string
		laneAgain bool // after one XADD on the own connection
	}{
		{"SELECT 0", true}, {"SELECT 9999", true}, {"HELLO 3", true}, {"AUTH wrong", true},
		{"WATCH k", false}, {"SUBSCRIBE a", false}, {"CLIENT TRACKING ON", false}, {"WAIT 0 1", false},
	} {
		w := r.onLane("HELLO 3")
		w.do(tt.command)
		if first, second := w.usesLane(), w.usesLane(); first || second != tt.laneAgain {
			t.Errorf("after %s, XADDs took a lane: %t, %t", tt.command, first, second)
		}
	}

	w := r.onLane("")
	w.want("MONITOR", "+OK")
	w.send("XADD s * f v")
	for reply := w.read(); reply[0] != '-'; reply = w.read() {
		if reply[0] != '+' { // 6.2.6 lets a monitor write
			break
		}
	}
	if ids := r.xaddingClients(); len(ids) < 3 { // the two lanes, and the monitor
		t.Errorf("a monitor's XADD took a lane: XADDs came from %v", ids)
	}

	w = r.onLane("")
	w.want("MULTI", "+OK")
	w.want("XADD s * f v", "+QUEUED")
	w.do("DISCARD", "WATCH s")
	w.do("XADD s * f v")
	w.do("MULTI", "PING")
	w.want("EXEC", "nil")
	w.send("CLIENT REPLY SKIP")
	w.send("XADD s * f v")
	w.want("PING", "+PONG")
}

func TestXAddDoesNotOvertakeABlockedCommand(t *testing.T) {
	r := newRig(t, capped)
	w, direct := r.onLane(""), r.direct()
	w.send("BLPOP list 0")
	direct.await("INFO clients", "blocked_clients:1")
	added := r.metric("weir_xadd_total")
	w.send("XADD s2 1-0 f v")
	r.awaitMetric(added+1, "weir_xadd_total")
	r.onLane("").want("EXISTS s2", ":0")
	direct.do("LPUSH list x")
	w.wantNext("[list x]", "1-0")
}

// Valkey closes the connection that such a command comes on.
func TestIrregularCommandTakesNoLane(t *testing.T) {
	r := newRig(t, capped)
	other := r.onLane("")
	lane := r.xaddingClients()[0]
	for _, command := range []string{"XADD s * f v", "XACK s g 1-0", "XLEN s"} {
		w := r.onLane("")
		before := r.metric("weir_lane_commands_total")
		w.write(strings.TrimSuffix(encode(command), "\r\n") + "xx")
		w.read()
		other.want("CLIENT LIST ID "+lane, "id="+lane)
		r.wantMetric(before, "weir_lane_commands_total")
	}
}

func TestAskingAppliesToTheNextXAdd(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, redistest.StartCluster(t, 1).Nodes[0], nil, capped)
	w := r.onLane("")
	id := w.do("CLIENT ID")[1:]
	w.want("ASKING", "+OK")
	w.want("XADD s * f v", "1")
	if own := w.observer.do("CLIENT LIST ID " + id); !strings.Contains(own, "cmd=xadd") {
		t.Errorf("the XADD did not follow ASKING: %s", own)
	}
}

func TestLanesKeepUsersAndDatabasesApart(t *testing.T) {
	const repeats = 100
	r := newRig(t, roomy)
	direct := r.direct()
	direct.do("ACL SETUSER a on >pa ~s ~a* +@all", "ACL SETUSER b on >pb ~s ~b* +@all")
	var running sync.WaitGroup
	for i := range 8 {
		user, other, db := "ab"[i%2:][:1], "ba"[i%2:][:1], i/2%2
		login, selectDB := fmt.Sprintf("HELLO %d AUTH %s p%[2]s", 2+i/4, user), fmt.Sprint("SELECT ", db)
		w := r.onLane(login)
		w.do(selectDB)
		r.joinLane(w, login, selectDB)
		running.Go(func() {
			for n := 1; n <= repeats; n++ {
				key := fmt.Sprint(user, i)
				w.want(fmt.Sprintf("XADD %s %d-0 f v", key, n), fmt.Sprint(n, "-0"))
				w.want("XADD "+other+" * f v", "-NOPERM")
				w.send("XADD " + key + "none NOMKSTREAM * f v")
				if null, _ := w.r.ReadString('\n'); null != []string{"$-1\r\n", "_\r\n"}[i/4] {
					t.Errorf("client %d got the null %q", i, null)
				}
				w.send(fmt.Sprintf("XADD %s %d-1 f v", key, n))
				w.send("XLEN " + key) // without waiting, it must see its own write
				w.wantNext(fmt.Sprint(n, "-1"), fmt.Sprint(":", 2*n))
			}
		})
	}
	running.Wait()
	for i := range 8 {
		key := "ab"[i%2:][:1] + strconv.Itoa(i)
		wantSame(t, key, direct.do(fmt.Sprint("SELECT ", i/2%2), "XLEN "+key), fmt.Sprint("+OK | :", 2*repeats))
	}
}

func TestLanesFollowTheACL(t *testing.T) {
	r := newRig(t, capped)
	direct := r.direct()
	direct.do("ACL SETUSER u on >old ~* +@all")
	w := r.onLane("AUTH u old")
	direct.do("ACL SETUSER u -xadd")
	w.want("XADD s * f v", "-NOPERM")
	direct.do("ACL SETUSER u +xadd resetpass >new")
	w.want("XADD s * f v", "1") // as on any connection that has logged in

	anonymous := r.onLane("")
	direct.do("CONFIG SET requirepass secret")
	late := r.dial()
	late.want("AUTH u old", "-WRONGPASS")
	for range 3 {
		late.want("XADD s * f v", "-NOAUTH")
	}
	anonymous.want("XADD s * f v", "1")

	direct.do("ACL DELUSER u")
	w.wantClosed()
}

func TestOwnConnectionServesIfALaneCannotLogIn(t *testing.T) {
	r := newRig(t, capped)
	a, b := r.client("PING"), r.client("PING")
	r.direct().do("CONFIG SET requirepass secret")
	for range 50 {
		if a.usesLane() || b.usesLane() {
			t.Fatal("an XADD took a lane that is not logged in")
		}
	}
}

func TestBusyLaneClientOutlastsRedisTimeout(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, redistest.Start(t, "--timeout", "2"), nil, capped)
	w := r.onLane("")
	timedOut := make(chan struct{})
	idle := r.direct()
	go func() {
		defer close(timedOut)
		_, _ = idle.tryRead()
	}()
	for {
		select {
		case <-timedOut:
			w.want("PING", "+PONG")
			return
		default:
			w.want("XADD s * f v", "1")
		}
	}
}

func TestLaneClientHeldUpByRedisOutlastsItsTimeout(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, redistest.Start(t, "--timeout", "2"), nil, capped)
	waiting := r.onLane("")
	waiting.send("WAIT 1 3500")
	paused := r.onLane("SELECT 1")
	r.direct().want("CLIENT PAUSE 3500 WRITE", "+OK")
	paused.want("XADD s * f v", "1")
	waiting.wantNext(":0")
}

func TestIdleLaneOutlastsRedisTimeout(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, redistest.Start(t, "--timeout", "2"), nil, capped)
	r.onLane("").send("BLPOP list 0")
	lane := r.xaddingClients()[0]
	r.direct().wantClosed()
	r.direct().wantClosed() // the lane has now been without a command for longer than the first
	r.direct().want("CLIENT LIST ID "+lane, "id="+lane)
}

// A client that is another's REDIRECT target gets pushes, though its own state is plain.
func TestLaneRepliesDoNotSplitAPush(t *testing.T) {
	const keys = 5000
	r := newRig(t, capped)
	w, tracker := r.onLane("HELLO 3"), r.direct()
	tracker.do("HELLO 3")
	tracker.want("CLIENT TRACKING ON BCAST PREFIX k REDIRECT "+w.do("CLIENT ID")[1:], "+OK")
	var mset strings.Builder
	for i := range keys {
		fmt.Fprintf(&mset, " k%059d v", i)
	}
	writer := r.direct()
	for range 30 {
		writer.send("MSET" + mset.String())
		for pushed := false; !pushed; {
			w.send("XADD s * f v")
			for reply := w.read(); reply[0] != '1'; reply = w.read() {
				if pushed = true; len(reply) != len(">[invalidate []]")+keys*61-1 || strings.ContainsAny(reply, "$-") {
					t.Fatalf("got %d bytes: %.100q", len(reply), reply)
				}
			}
		}
		writer.wantNext("+OK")
	}
}

func TestClientThatNeverReadsStallsNoLane(t *testing.T) {
	r := newRig(t, capped)
	deaf, other := r.onLane(""), r.onLane("")
	deaf.want("SET s"+strings.Repeat("k", 10)+" v", "+OK")
	batch := strings.Repeat(encode("XADD s"+strings.Repeat("k", 10)+" * f v"), 500) // each gets a long error
	for range 400 {
		deaf.write(batch)
		other.want("XADD s * f v", "1")
	}
	for _, s := range r.allSessions() {
		if held := s.out.Unwritten(); held > 1<<20 {
			t.Errorf("weir holds %d bytes of replies for a client", held)
		}
	}
	if !other.usesLane() {
		t.Error("the other client has lost its lane")
	}
	for range 400 * 500 {
		deaf.wantNext("-WRONGTYPE")
	}
}

func TestKillingALane(t *testing.T) {
	r := newRig(t, roomy)
	direct := r.direct()
	writers := make([]*wire, 8)
	for i := range writers {
		writers[i] = r.onLane("")
	}
	bystander, lane := r.onLane(""), r.xaddingClients()[0]

	var killed atomic.Bool
	acknowledged := make([]int, len(writers))
	var running sync.WaitGroup
	for i, w := range writers {
		running.Go(func() {
			for ; !killed.Load(); acknowledged[i]++ {
				_, _ = fmt.Fprint(w, encode(fmt.Sprintf("XADD s%d * n %d", i, acknowledged[i])))
				if _, err := w.tryRead(); err != nil {
					return
				}
			}
		})
	}
	direct.await("EXISTS s0 s1 s2 s3 s4 s5 s6 s7", ":8")
	direct.do("CLIENT PAUSE 60000 WRITE")
	direct.await("CLIENT LIST ID "+lane, "flags=b")
	direct.want("CLIENT KILL ID "+lane, ":1")
	killed.Store(true)
	direct.do("CLIENT UNPAUSE")
	running.Wait()

	for i, n := range acknowledged {
		var want []string
		for j := range n + 1 { // the last may have run with its reply lost
			want = append(want, fmt.Sprintf("[n %d]", j))
		}
		if got := regexp.MustCompile(`\[n \d+\]`).FindAllString(direct.do(fmt.Sprintf("XRANGE s%d - +", i)), -1); !slices.Equal(got, want) && !slices.Equal(got, want[:n]) {
			t.Errorf("writer %d had %d acknowledged, and Redis has %v", i, n, got)
		}
	}
	redistest.Eventually(t, "the lane's clients to be closed", func() bool { return r.metric("weir_connections_closed_total", "reason", "lane") > 0 })
	r.joinLane(bystander)
}

func TestLaneClosesWithItsLastClient(t *testing.T) {
	r := newRig(t, capped)
	r.onLane("").Close()
	redistest.Eventually(t, "the lane to close", func() bool { return r.metric("weir_lanes") == 0 && len(r.xaddingClients()) == 0 })
}

func TestPausedLaneStaysWithinTheQueryBufferLimit(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--client-query-buffer-limit", "1mb"), nil, roomy)
	direct, writers := r.direct(), make([]*wire, 100)
	for i := range writers {
		writers[i] = r.onLane("")
	}
	lane := r.xaddingClients()[0]
	direct.want("CLIENT PAUSE 60000 WRITE", "+OK")
	for _, w := range writers { // together they pass the limit by half
		w.send("XADD s * f " + strings.Repeat("v", 16_000))
	}
	redistest.Eventually(t, "the lane to turn clients away, or to be closed", func() bool {
		ids := r.xaddingClients()
		return len(ids) > len(writers)/2 || !slices.Contains(ids, lane)
	})
	direct.do("CLIENT UNPAUSE")
	for _, w := range writers {
		w.wantNext("1")
	}

	// The lane has its room back.
	w := writers[0]
	id := w.do("CLIENT ID")[1:]
	w.want("XADD s * f "+strings.Repeat("v", 16_000), "1")
	if own := direct.do("CLIENT LIST ID " + id); strings.Contains(own, "cmd=xadd") {
		t.Error("the lane takes no more")
	}
}
