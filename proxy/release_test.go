package proxy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"weir/internal/redistest"
	"weir/internal/upstream"
)

// block returns a client for each command, once Redis has blocked them all.
func (r *rig) block(direct *wire, commands ...string) (clients []*wire) {
	for _, command := range commands {
		clients = append(clients, r.dial())
		clients[len(clients)-1].send(command)
	}
	direct.await("INFO clients", fmt.Sprint("blocked_clients:", len(commands)))
	return clients
}

func TestDrainReleasesBlockedReads(t *testing.T) {
	r := newRig(t, capped)
	direct := r.direct()
	direct.do("XGROUP CREATE s g $ MKSTREAM")
	clients := r.block(direct, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XREADGROUP GROUP g c NOACK BLOCK 600000 STREAMS s >",
		"XREAD BLOCK 0 STREAMS s $", "BLPOP list 0", "BLMOVE list other LEFT LEFT 0", "BZPOPMIN set 0")
	outsider := r.direct()
	outsider.send("BLPOP list 0")
	direct.await("INFO clients", "blocked_clients:7")
	if err := r.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
	for _, w := range clients {
		w.wantClosed()
	}
	direct.do("LPUSH list x")
	outsider.wantNext("[list x]")
	r.wantMetric(len(clients), "weir_connections_closed_total", "reason", "drain")
}

// received closes consumers that are to get one entry each or none, and returns how many did.
func received(t *testing.T, consumers []*wire) (n int) {
	for _, w := range consumers {
		switch rest := w.rest(); {
		case strings.Count(rest, "\r\nf\r\n") == 1 && strings.HasSuffix(rest, "$1\r\nv\r\n"):
			n++
		case rest != "":
			t.Errorf("a consumer got %q", rest)
		}
		w.Close()
	}
	return n
}

// takeOne is a read whose entry is gone once Redis has handed it out.
const takeOne = "XREADGROUP GROUP g c COUNT 1 NOACK BLOCK 0 STREAMS s >"

// Entries come one by one throughout the release, from several producers so that some share a round of Redis's with it.
func TestReleaseLosesNoEntry(t *testing.T) {
	const consumers = 400
	r := newRig(t)
	direct, producers := r.direct(), []*wire{r.direct(), r.direct(), r.direct(), r.direct()}
	direct.do("XGROUP CREATE s g $ MKSTREAM")
	clients := r.block(direct, slices.Repeat([]string{takeOne}, consumers)...)
	before := direct.stat("total_connections_received")
	stopped := r.drain()
	for coming := false; !coming; { // with no pause, or the release would be over
		coming = direct.stat("total_connections_received") > before || direct.stat("blocked_clients") == 0
	}
	added := 0
	for ; direct.stat("blocked_clients") > 0; added += len(producers) {
		for _, w := range producers {
			w.send("XADD s * f v")
		}
		for _, w := range producers {
			w.wantNext("1")
		}
	}
	got := received(t, clients)
	left := strings.Count(direct.do("XREADGROUP GROUP g last STREAMS s >"), "[f v]")
	if err := <-stopped; err != nil || got+left != added {
		t.Errorf("of %d entries, %d were received and %d are unread; error: %v", added, got, left, err)
	}
}

func TestReleaseLosesNoEntryAsAPauseEnds(t *testing.T) {
	const consumers = 300
	r := newRig(t)
	direct := r.direct()
	direct.do("XGROUP CREATE s g $ MKSTREAM")
	direct.do(slices.Repeat([]string{"XADD s * f v"}, consumers/2)...)
	direct.do("CLIENT PAUSE 60000 WRITE")
	clients := r.block(direct, slices.Repeat([]string{takeOne}, consumers)...)
	stopped := r.drain()
	attempted := regexp.MustCompile(`cmdstat_client\|unblock|errorstat_UNBLOCKED`)
	for info := ""; !attempted.MatchString(info); {
		info = direct.do("INFO everything")
	}
	direct.do("CLIENT UNPAUSE")
	got := received(t, clients)
	left := strings.Count(direct.do("XREADGROUP GROUP g last STREAMS s >"), "[f v]")
	if err := <-stopped; err != nil || got+left != consumers/2 {
		t.Errorf("%d entries were received and %d are unread; error: %v", got, left, err)
	}
}

func TestReleaseOutlastsABusyServer(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--lua-time-limit", "10"), nil)
	direct := r.direct()
	w := r.block(direct, "BLPOP list 0")[0]
	r.direct().write(encodeArgs("EVAL", "while true do end", "0"))
	direct.await("PING", "-BUSY")
	stopped := r.drain()
	redistest.Eventually(t, "time for several attempts", func() bool { return uptime()-r.onlySession().began > newcomerGrace+unblockPause })
	direct.want("SCRIPT KILL", "+OK")
	w.wantClosed()
	if err := <-stopped; err != nil || strings.Contains(r.logs.String(), "cannot unblock") {
		t.Errorf("error: %v; log: %s", err, r.logs.String())
	}
}

func TestReadsThatEndDuringADrainCauseNoWarning(t *testing.T) {
	r := newRig(t)
	for i := range 100 {
		r.dial().send(fmt.Sprintf("XREAD BLOCK %d STREAMS s $", newcomerGrace.Milliseconds()+int64(i)))
	}
	r.awaitMetric(100, "weir_client_connections")
	if err := r.Shutdown(t.Context()); err != nil || strings.Contains(r.logs.String(), "cannot unblock") {
		t.Errorf("error: %v; log: %s", err, r.logs.String())
	}
}

func TestDrainThatMayNotUnblock(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	direct := dial(t, redis.Addr)
	direct.do("ACL SETUSER weir on >p +time +info", "XGROUP CREATE s g $ MKSTREAM")
	r := newRigWith(t, redis, func(_ *Options, c *upstream.Config) { c.Username, c.Password = "weir", "p" })
	clients := r.block(direct, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XREAD BLOCK 0 STREAMS s $",
		"XREADGROUP GROUP g c NOACK BLOCK 0 STREAMS s >", "BLPOP list 0")
	stopped := r.drain()
	clients[0].wantClosed()
	clients[1].wantClosed()

	// A close could destroy what these are given.
	direct.do("XADD s 1-0 f v", "LPUSH list x")
	clients[2].wantNext("[[s [[1-0")
	clients[3].wantNext("[list x]")
	if err := <-stopped; err != nil || strings.Count(r.logs.String(), "+client|unblock") != 1 {
		t.Errorf("error: %v; log: %s", err, r.logs.String())
	}
}

func TestDrainServesANewcomer(t *testing.T) {
	usual := newcomerGrace
	t.Cleanup(func() { newcomerGrace = usual })
	newcomerGrace = patience
	r := newRig(t, capped)
	w := r.dial()
	r.awaitMetric(1, "weir_client_connections")
	stopped := make(chan error)
	go func() { stopped <- r.Shutdown(t.Context()) }()
	redistest.Eventually(t, "the drain to begin", r.draining.Load)
	for range 200 {
		w.want("XADD s * f v", "1")
	}
	w.Close()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
