package proxy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"weir/internal/redistest"
	"weir/internal/upstream"
)

// rides sends an XADD, and finds out from CLIENT LIST whether it took another
// connection than the own one.
func (w *wire) rides() bool {
	w.t.Helper()
	id := w.do("CLIENT ID")[1:]
	w.want("XADD s * f v", "1")
	return !strings.Contains(w.observer.do("CLIENT LIST ID "+id), "cmd=xadd")
}

// board has w write until it rides a lane.
func (w *wire) board() {
	w.t.Helper()
	redistest.Eventually(w.t, "a lane", func() bool { return w.rides() })
}

// rider returns a client whose last XADD rode a lane, after setup if there is one.
func (r *rig) rider(setup string) *wire {
	r.t.Helper()
	w := r.dial()
	if w.observer = r.direct(); setup != "" {
		w.do(setup)
	}
	w.board()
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
		r.rider("")
	}
	if ids := r.xaddingClients(); len(ids) != 1 {
		t.Errorf("XADDs came from connections %v", ids)
	}
	r.direct().want("XLEN s", ":3")
}

func TestLanesCanBeTurnedOff(t *testing.T) {
	r := newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) { o.Lanes = false }, capped)
	w := r.dial()
	w.observer = r.direct()
	for range 50 {
		if w.rides() {
			t.Fatal("an XADD rode a lane")
		}
	}
}

func TestOnlyPlainClientsRide(t *testing.T) {
	r := newRig(t, capped)
	r.rider("HELLO 3") // keeps the lane open
	for _, tt := range []struct {
		command   string
		rideAgain bool // after one XADD on the own connection
	}{
		{"SELECT 0", true}, {"SELECT 9999", true}, {"HELLO 3", true}, {"AUTH wrong", true},
		{"WATCH k", false}, {"SUBSCRIBE a", false}, {"CLIENT TRACKING ON", false}, {"WAIT 0 1", false},
	} {
		w := r.rider("HELLO 3")
		w.do(tt.command)
		if first, second := w.rides(), w.rides(); first || second != tt.rideAgain {
			t.Errorf("after %s, XADDs rode: %t, %t", tt.command, first, second)
		}
	}

	w := r.rider("")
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

func TestLanesKeepUsersAndDatabasesApart(t *testing.T) {
	const rounds = 100
	r := newRig(t, roomy)
	direct := r.direct()
	direct.do("ACL SETUSER a on >pa ~s ~a* +@all", "ACL SETUSER b on >pb ~s ~b* +@all")
	var running sync.WaitGroup
	for i := range 8 {
		user, other, db := "ab"[i%2:][:1], "ba"[i%2:][:1], i/2%2
		w := r.rider(fmt.Sprintf("HELLO %d AUTH %s p%[2]s", 2+i/4, user))
		w.do(fmt.Sprint("SELECT ", db))
		w.board()
		running.Go(func() {
			for n := 1; n <= rounds; n++ {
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
		wantSame(t, key, direct.do(fmt.Sprint("SELECT ", i/2%2), "XLEN "+key), fmt.Sprint("+OK | :", 2*rounds))
	}
}

func TestLanesFollowTheACL(t *testing.T) {
	r := newRig(t, capped)
	direct := r.direct()
	direct.do("ACL SETUSER u on >old ~* +@all")
	w := r.rider("AUTH u old")
	direct.do("ACL SETUSER u -xadd")
	w.want("XADD s * f v", "-NOPERM")
	direct.do("ACL SETUSER u +xadd resetpass >new")
	w.want("XADD s * f v", "1") // as on any connection that has logged in

	anonymous := r.rider("")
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
	w := r.dial()
	w.want("PING", "+PONG")
	w.observer = r.direct()
	w.observer.do("CONFIG SET requirepass secret")
	for range 50 {
		if w.rides() {
			t.Fatal("an XADD rode a lane that is not logged in")
		}
	}
}

func TestWaitCoversTheLane(t *testing.T) {
	primary := redistest.Start(t, "--appendonly", "yes")
	replica := redistest.StartReplica(t, primary, "--appendonly", "yes")
	r := newRigWith(t, primary, nil, capped)

	// Each of these has had its own connection's writes acknowledged.
	riders := make([]*wire, 6)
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
		riders[4].want("WAITAOF 0 1 200", "[:")
		if got := riders[4].do("WAITAOF 0 1 200"); !strings.HasSuffix(got, " :0]") {
			t.Errorf("WAITAOF answered %s", got)
		}
	}
	riders[5].send("WAIT 1 0")
	riders[5].closeWrite()
	riders[5].wantClosed()
	r.rider("").want("EXISTS after", ":0") // others go on, and what follows WAIT does not

	replica.Thaw()
	riders[0].wantNext(":1", "+OK")
	riders[1].want("WAIT 1 0", ":1")
}

func TestBusyRiderOutlastsRedisTimeout(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--timeout", "2"), nil, capped)
	w := r.rider("")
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

func TestClientThatNeverReadsStallsNoLane(t *testing.T) {
	r := newRig(t, capped)
	deaf, other := r.rider(""), r.rider("")
	deaf.want("SET s"+strings.Repeat("k", 10)+" v", "+OK")
	batch := strings.Repeat(encode("XADD s"+strings.Repeat("k", 10)+" * f v"), 500) // each gets a long error
	for range 400 {
		deaf.write(batch)
		other.want("XADD s * f v", "1")
	}
	if !other.rides() {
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
		writers[i] = r.rider("")
	}
	bystander, lane := r.rider(""), r.xaddingClients()[0]

	acknowledged := make([]int, len(writers))
	var running sync.WaitGroup
	for i, w := range writers {
		running.Go(func() {
			for ; ; acknowledged[i]++ {
				_, _ = fmt.Fprint(w, encode(fmt.Sprintf("XADD s%d * n %d", i, acknowledged[i])))
				if _, err := w.tryRead(); err != nil {
					return
				}
			}
		})
	}
	direct.await("EXISTS s0 s1 s2 s3 s4 s5 s6 s7", ":8")
	direct.do("CLIENT PAUSE 60000 WRITE")
	redistest.Eventually(t, "a command from each writer on the lane", func() bool { return r.ridingSessions() == len(writers) })
	direct.want("CLIENT KILL ID "+lane, ":1")
	running.Wait()
	direct.do("CLIENT UNPAUSE")

	for i, n := range acknowledged {
		var want []string
		for j := range n {
			want = append(want, fmt.Sprintf("[n %d]", j))
		}
		if got := regexp.MustCompile(`\[n \d+\]`).FindAllString(direct.do(fmt.Sprintf("XRANGE s%d - +", i)), -1); !slices.Equal(got, want) {
			t.Errorf("writer %d had %d acknowledged, and Redis has %v", i, n, got)
		}
	}
	r.awaitMetric(len(writers), "weir_connections_closed_total", "reason", "lane")
	bystander.board()
}

func (r *rig) ridingSessions() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.sessions {
		if s.riding.Load() > 0 {
			n++
		}
	}
	return n
}

func (r *rig) openLanes() int {
	r.lanes.mu.Lock()
	defer r.lanes.mu.Unlock()
	return r.lanes.count
}

func TestLaneClosesWithItsLastRider(t *testing.T) {
	r := newRig(t, capped)
	r.rider("").Close()
	redistest.Eventually(t, "the lane to close", func() bool { return r.openLanes() == 0 && len(r.xaddingClients()) == 0 })
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	if raceDetector {
		t.Skip("under the race detector, sync.Pool drops buffers on purpose")
	}
	r := newRig(t, capped)
	w, reply := r.rider(""), make([]byte, 4096)
	for _, command := range []string{"XADD s * f v", "XADD other * f v", "GET k", "XRANGE s - + COUNT 1", "XREADGROUP GROUP g c STREAMS s >"} {
		w.do("XGROUP CREATE s g $", command)
		request := []byte(encode(command))
		allocations := testing.AllocsPerRun(2000, func() {
			if _, err := w.Write(request); err != nil {
				t.Fatal(err)
			}
			if _, err := w.Read(reply); err != nil {
				t.Fatal(err)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", command, allocations)
		}
	}
}
