package upstream

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"weir/internal/redistest"
)

func TestSentinelFailoverEndsTheTerm(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary)
	sentinels := redistest.StartSentinels(t, 1, primary, "--requirepass", "watch")
	do(t, sentinels[0], "ACL", "SETUSER", "weir", "on", ">least", "resetchannels",
		"+sentinel|get-master-addr-by-name", "+sentinel|master", "+subscribe", "&+switch-master", "&+promoted-slave")
	silent := redistest.StartSentinels(t, 1, primary)[0]
	silent.Freeze()

	u := run(t, Config{Sentinel: &Sentinel{
		Master:    redistest.MasterName,
		Addresses: []string{freeAddr(t), silent.Addr, sentinels[0].Addr},
		Username:  "weir",
		Password:  "least",
	}})
	n := u.node()
	must(t, u.DiscoveryError())
	if n.Addr() != primary.Addr || !u.Up() {
		t.Fatalf("Status = %+v, want %s up", n.Status(), primary.Addr)
	}
	_, term := dial(t, n)
	must(t, n.Client(0).Ping(t.Context()).Err())

	observer := sentinels[0].Client(t)
	redistest.Eventually(t, "weir to subscribe", func() bool { return strings.Contains(observer.ClientList(t.Context()).Val(), " sub=2 ") })
	if denials, err := observer.Do(t.Context(), "ACL", "LOG").Slice(); len(denials) > 0 || err != nil {
		t.Errorf("ACL LOG = %v, %v; want the documented permissions to be enough", denials, err)
	}

	sentinels.Failover(t)
	await(t, "the old primary's term to end", term.Done())
	conn, next := dial(t, n)
	must(t, next.Err())
	if u.node() != n || n.Addr() != replica.Addr || n.Server(time.Now()).Now == 0 {
		t.Errorf("Status = %+v, want the same Node at %s with a clock", n.Status(), replica.Addr)
	}
	wantReply(t, conn, "SET k v", "+OK")
	if got, err := n.Client(0).Get(t.Context(), "k").Result(); got != "v" {
		t.Errorf("weir's own client reads %q, %v; want what the new primary holds", got, err)
	}

	sentinels[0].Kill()
	redistest.Eventually(t, "the loss of the Sentinels to be seen", func() bool { return u.DiscoveryError() != nil })
	conn, _ = dial(t, n)
	wantReply(t, conn, "SET k v", "+OK")
	must(t, next.Err())
	u.wantLogged(t, "Sentinel names a primary", 2)
}

func TestSentinelNamingAReplica(t *testing.T) {
	t.Parallel()
	replica := redistest.StartReplica(t, redistest.Start(t))
	n := run(t, Config{Sentinel: &Sentinel{Master: redistest.MasterName, Addresses: redistest.StartSentinels(t, 1, replica).Addrs()}}).node()
	if _, _, err := n.Dial(t.Context()); !errors.Is(err, errNotPrimary) {
		t.Errorf("Dial = %v, want %v", err, errNotPrimary)
	}
	do(t, replica, "REPLICAOF", "NO", "ONE")
	conn, _ := dial(t, n)
	wantReply(t, conn, "SET k v", "+OK")
}

func TestSentinelWithoutThatMaster(t *testing.T) {
	t.Parallel()
	u := run(t, Config{Sentinel: &Sentinel{Master: "typo", Addresses: redistest.StartSentinels(t, 1, redistest.Start(t)).Addrs()}})
	if err := u.DiscoveryError(); err == nil || !strings.Contains(err.Error(), `no master named "typo"`) || u.Up() {
		t.Errorf("DiscoveryError = %v, Up = %t", err, u.Up())
	}
	if _, _, err := u.node().Dial(t.Context()); !errors.Is(err, errNoPrimary) {
		t.Errorf("Dial = %v, want %v", err, errNoPrimary)
	}
}

func TestChoosePrimary(t *testing.T) {
	old, current, next := opinion{addr: "old", configEpoch: 4}, opinion{addr: "current", configEpoch: 5}, opinion{addr: "next", configEpoch: 6}
	rival, failed := opinion{addr: "rival", configEpoch: 5}, opinion{err: io.EOF}
	for name, test := range map[string]struct {
		opinions map[int]opinion
		healthy  bool
		want     opinion
	}{
		"one knows of a failover":        {map[int]opinion{0: current, 1: next, 2: current}, true, next},
		"one missed a failover":          {map[int]opinion{0: old, 1: current}, false, current},
		"only the one that missed it":    {map[int]opinion{0: old, 1: failed}, true, current},
		"epochs began again":             {map[int]opinion{0: old, 1: failed}, false, old},
		"all count from zero again":      {map[int]opinion{0: old, 1: old}, true, old},
		"a tie":                          {map[int]opinion{0: rival, 1: current, 2: rival}, true, current},
		"all moved on at the same epoch": {map[int]opinion{0: rival, 1: rival}, true, rival},
		"none answers":                   {map[int]opinion{0: failed}, false, current},
	} {
		if got, _ := choosePrimary(test.opinions, current, test.healthy); got != test.want {
			t.Errorf("%s: chose %+v, want %+v", name, got, test.want)
		}
	}
}

func TestDialFollowsAFailoverThatOvertakesIt(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	old, next := redistest.StartTLS(t, ca), redistest.StartTLS(t, ca)
	sentinels := redistest.StartSentinels(t, 1, old)
	n := run(t, Config{
		TLS:      fixed(ca.ClientConfig(ca.Issue(t, "weir"))),
		Sentinel: &Sentinel{Master: redistest.MasterName, Addresses: sentinels.Addrs()},
	}).node()

	old.Freeze() // the handshake now hangs
	var dialed sync.WaitGroup
	defer dialed.Wait()
	dialed.Go(func() {
		conn, _, err := n.Dial(t.Context())
		if err != nil {
			t.Errorf("Dial = %v, want a connection to the new primary", err)
			return
		}
		defer conn.Close()
		wantReply(t, conn, "PING", "+PONG")
	})
	do(t, sentinels[0], "SENTINEL", "REMOVE", redistest.MasterName)
	do(t, sentinels[0], "SENTINEL", "MONITOR", redistest.MasterName, "127.0.0.1", next.Port, 1)
}

func TestSentinelsThatCountFromZeroAgain(t *testing.T) {
	t.Parallel()
	first, next := redistest.Start(t), redistest.Start(t)
	promoted := redistest.StartReplica(t, first)
	sentinels := redistest.StartSentinels(t, 1, first)
	sentinels.Failover(t)
	redistest.Eventually(t, "the failover", func() bool { return sentinels.Primary(t) == promoted.Addr })
	n := run(t, Config{Sentinel: &Sentinel{Master: redistest.MasterName, Addresses: sentinels.Addrs()}}).node()
	_, term := dial(t, n)

	do(t, sentinels[0], "SENTINEL", "REMOVE", redistest.MasterName)
	do(t, sentinels[0], "SENTINEL", "MONITOR", redistest.MasterName, "127.0.0.1", next.Port, 1)
	await(t, "weir to leave a primary that no Sentinel names", term.Done())
	if n.Addr() != next.Addr {
		t.Errorf("Addr = %s, want %s", n.Addr(), next.Addr)
	}
}
