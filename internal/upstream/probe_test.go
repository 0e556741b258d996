package upstream

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
	"weir/rules"
)

func TestCapabilitiesAreWhatXADDAccepts(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	accepts := func(args ...any) bool {
		return s.Client(t).Do(t.Context(), append(append([]any{"XADD", "s"}, args...), "f", "v")...).Err() == nil
	}
	want := rules.Server{
		Known:       true,
		AutoSeq:     accepts("1-*"),
		References:  accepts("ACKED", "*"),
		Idempotency: accepts("IDMPAUTO", "p", "*"),
		ExactMinID:  s.TakesExactMinID(t),
	}
	do(t, s, "CONFIG", "SET", "maxmemory", "1") // a full Redis is when retention matters most

	u := run(t, Config{Address: s.Addr})
	got := u.node().Server(time.Now())
	if got.Now == 0 {
		t.Error("the clock is unknown")
	}
	if got.Now = 0; got != want {
		t.Errorf("Server = %+v, want %+v", got, want)
	}
	status := u.node().Status()
	if !u.Up() || status.Role != Primary || status.Server == "" || status.Version == "" ||
		status.Error+status.Warning != "" || status.Denied != nil || !u.node().Open() || !u.node().WasPrimary() {
		t.Errorf("Status = %+v, want an open, healthy primary", status)
	}
}

func TestDefectsGoByVersion(t *testing.T) {
	for server, want := range map[[2]string]rules.Server{
		{"redis", "6.2.6"}:  {},
		{"redis", "7.0.15"}: {ExactMinID: true},
		{"redis", "7.2.4"}:  {},
		{"redis", "8.2.0"}:  {AckedCrashes: true},
		{"redis", "8.2.1"}:  {},
		{"redis", "17.0.0"}: {},
		{"valkey", "8.2.0"}: {ExactMinID: true},
		{"other", "7.0.0"}:  {},
		{}:                  {},
	} {
		f := facts{status: Status{Server: server[0], Version: server[1]}}
		if f.noteDefects(); f.capabilities != want {
			t.Errorf("%q: %+v, want %+v", server, f.capabilities, want)
		}
	}
}

func TestClockNeverRunsAheadOfRedis(t *testing.T) {
	s := redistest.Start(t)
	n, client := run(t, Config{Address: s.Addr}).node(), s.Client(t)
	for range 500 {
		ours := n.Server(time.Now()).Now
		theirs, err := client.Time(t.Context()).Result()
		must(t, err)
		if lag := theirs.UnixMilli() - ours; lag < 0 || lag > time.Minute.Milliseconds() {
			t.Fatalf("weir's clock lags by %d ms", lag)
		}
	}
	now := time.Now()
	if allocations := testing.AllocsPerRun(1000, func() { n.Server(now) }); allocations != 0 {
		t.Errorf("Server allocates %v times", allocations)
	}
}

func TestClockIgnoresTheLocalDate(t *testing.T) {
	received := time.Now()
	c := clock{reading: time.UnixMilli(1_500_000_000_000), received: received}
	for elapsed, want := range map[time.Duration]int64{
		0:                1_500_000_000_000,
		10 * time.Second: 1_500_000_009_990,
		-time.Second:     1_499_999_998_999,
	} {
		if got := c.at(received.Add(elapsed)); got != want {
			t.Errorf("after %s: %d, want %d", elapsed, got, want)
		}
	}
}

func TestOutageIsForgottenAndLoggedOnce(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	u := run(t, Config{Address: s.Addr})
	n := u.node()
	_, term := dial(t, n)

	s.Kill()
	redistest.Eventually(t, "the outage to be seen", func() bool { return !u.Up() })
	reprobe(t, n)
	if got := n.Server(time.Now()); got != (rules.Server{}) || n.Open() || !strings.Contains(n.Status().Error, "refused") {
		t.Errorf("while down: %+v, %+v", got, n.Status())
	}
	if _, _, err := n.Dial(t.Context()); err == nil {
		t.Error("Dial reached a dead server")
	}

	must(t, s.Restart())
	conn, again := dial(t, n)
	if got := n.Server(time.Now()); got.Now == 0 || !got.Known {
		t.Errorf("the first client after an outage finds %+v", got)
	}
	wantReply(t, conn, "PING", "+PONG")
	if again != term || term.Err() != nil {
		t.Error("an outage ended the term")
	}
	u.wantLogged(t, "Redis is unreachable", 1)
	u.wantLogged(t, "Redis is up", 2)
}

func TestSilentServerIsDown(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	u := run(t, Config{Address: s.Addr})
	s.Freeze()
	redistest.Eventually(t, "the silence to be seen", func() bool { return !u.Up() })
	if status := u.node().Status(); status.Error != errSilent.Error() || u.node().Server(time.Now()).Now != 0 {
		t.Errorf("Status = %+v, want silence and no clock", status)
	}
	s.Thaw()
	redistest.Eventually(t, "recovery", u.Up)
}

func TestLostConnectionIsNoOutageAndCapabilitiesAreAskedAgain(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	u := run(t, Config{Address: s.Addr})
	do(t, s, "ACL", "SETUSER", "default", "-command")
	do(t, s, "CLIENT", "KILL", "TYPE", "normal")
	redistest.Eventually(t, "the capabilities to be asked again", func() bool { return !u.node().Server(time.Now()).Known })
	u.wantLogged(t, "Redis is unreachable", 0)
}

func TestDeniedQueriesAreAskedUntilAllowed(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--requirepass", "root")
	do(t, s, "ACL", "SETUSER", "weir", "on", ">hunter2")
	u := run(t, Config{Address: s.Addr, Username: "weir", Password: "hunter2"})
	n := u.node()

	status := reprobe(t, n)
	if !status.Up || len(status.Denied) != 2 || n.Server(time.Now()) != (rules.Server{ExactMinID: s.TakesExactMinID(t)}) || n.Open() {
		t.Fatalf("Status = %+v, want up with two denials", status)
	}
	conn, _ := dial(t, n)
	wantReply(t, conn, "PING", "-NOAUTH")
	u.wantLogged(t, "Redis refuses", 2)

	for _, denial := range status.Denied { // each fix ends with the ACL rule to add
		words := strings.Fields(denial.Fix)
		do(t, s, "ACL", "SETUSER", "weir", words[len(words)-1])
	}
	redistest.Eventually(t, "the answers", func() bool {
		got := n.Server(time.Now())
		return got.Known && got.Now != 0 && n.Status().Denied == nil
	})
}

func TestFailedLoginLeavesRedisUp(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		password, want string
		args           []string
	}{
		"no password":    {"", "NOAUTH", nil},
		"wrong password": {"hunter2", "WRONGPASS", nil},
		"AUTH renamed":   {"hunter2", "", []string{"--rename-command", "AUTH", "LOGIN"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := redistest.Start(t, append(test.args, "--requirepass", "root")...)
			u := run(t, Config{Address: s.Addr, Password: test.password})
			status := u.node().Status()
			if !status.Up || len(status.Denied) == 0 || !strings.Contains(status.Denied[0].What, test.want) ||
				u.node().Server(time.Now()) != (rules.Server{}) {
				t.Errorf("Status = %+v, want up, %s and nothing known", status, test.want)
			}
			u.wantLogged(t, "hunter2", 0)
		})
	}
}

func TestFullServerKeepsItsClock(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	u := run(t, Config{Address: s.Addr})
	do(t, s, "CONFIG", "SET", "maxclients", "1")
	if status := reprobe(t, u.node()); !status.Up || u.node().Server(time.Now()).Now == 0 {
		t.Errorf("Status = %+v, want up on the connection that it had", status)
	}
	if status := run(t, Config{Address: s.Addr}).node().Status(); status.Up || status.Error != errFull.Error() {
		t.Errorf("Status of a newcomer = %+v, want %q", status, errFull)
	}
}

func TestSomethingElseOnThePort(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	run(t, Config{Address: l.Addr().String()}).wantLogged(t, "not Redis", 1)
}

func TestProbesFollowANameThatMoved(t *testing.T) {
	t.Parallel()
	dir := redistest.SocketDir(t)
	first, second, name := filepath.Join(dir, "1"), filepath.Join(dir, "2"), filepath.Join(dir, "name")
	redistest.StartReplica(t, redistest.Start(t, "--unixsocket", second), "--unixsocket", first)
	must(t, os.Symlink(first, name))

	n := run(t, Config{Address: "unix:" + name}).node()
	conn, _ := dial(t, n)
	wantReply(t, conn, "SET k v", "-READONLY")
	if _, bare := conn.(*net.UnixConn); !bare || n.Status().Role != Replica || n.WasPrimary() {
		t.Errorf("%T to %+v, want a Unix connection to a replica", conn, n.Status())
	}

	must(t, os.Remove(name))
	must(t, os.Symlink(second, name))
	conn, _ = dial(t, n)
	wantReply(t, conn, "SET k v", "+OK")
	n.Suspect()
	redistest.Eventually(t, "the probe to follow", n.WasPrimary)
}

func TestDemotedPrimaryIsRemembered(t *testing.T) {
	t.Parallel()
	s, other := redistest.Start(t), redistest.Start(t)
	n := run(t, Config{Address: s.Addr}).node()
	do(t, s, "REPLICAOF", "127.0.0.1", other.Port)
	if status := reprobe(t, n); status.Role != Replica || !n.WasPrimary() {
		t.Errorf("Status = %+v, WasPrimary = %t; want a replica that was a primary", status, n.WasPrimary())
	}
}

func TestSuspicionIsRateLimited(t *testing.T) {
	t.Parallel()
	n := run(t, Config{Address: redistest.Start(t).Addr}).node()
	start := time.Now()
	for range requestBurst + 3 {
		reprobe(t, n)
	}
	if took := time.Since(start); took < 2*requestGap {
		t.Errorf("%d probes took only %s", requestBurst+3, took)
	}
}

func TestPlainAddressWarnsOfBypass(t *testing.T) {
	t.Parallel()
	for kind, s := range map[string]*redistest.Server{
		"cluster node": redistest.Start(t, "--cluster-enabled", "yes"),
		"Sentinel":     redistest.StartSentinels(t, 1, redistest.Start(t))[0],
	} {
		u := run(t, Config{Address: s.Addr})
		if status := reprobe(t, u.node()); !status.Up || !strings.Contains(status.Warning, "this is a "+kind) {
			t.Errorf("Status = %+v, want a warning about a %s", status, kind)
		}
		u.wantLogged(t, "bypass weir", 1)
	}
}

func TestStoppingClosesOwnConnectionsOnly(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	u := run(t, Config{Address: s.Addr})
	conn, term := dial(t, u.node())
	must(t, u.node().Client(3).Set(t.Context(), "k", "v", 0).Err())
	wantReply(t, conn, "SELECT 3", "+OK")

	u.stop()
	wantReply(t, conn, "EXISTS k", ":1")
	must(t, term.Err())
	if err := u.node().Client(4).Ping(t.Context()).Err(); !errors.Is(err, redis.ErrClosed) {
		t.Errorf("a client taken after the end: %v, want it closed", err)
	}
	observer := s.Client(t)
	redistest.Eventually(t, "only the client and the observer to remain", func() bool {
		return strings.Contains(observer.Info(t.Context(), "clients").Val(), "connected_clients:2\r")
	})
}
