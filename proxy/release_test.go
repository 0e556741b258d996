package proxy

import (
	"fmt"
	"strings"
	"sync"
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

// Each consumer takes one entry at most. They come one by one throughout the release, and each is gone once Redis hands it out.
func TestReleaseLosesNoEntry(t *testing.T) {
	const consumers = 400
	r := newRig(t)
	direct := r.direct()
	direct.do("XGROUP CREATE s g $ MKSTREAM")
	var reads []string
	for i := range consumers {
		reads = append(reads, fmt.Sprintf("XREADGROUP GROUP g c%d COUNT 1 NOACK BLOCK 0 STREAMS s >", i))
	}
	clients := r.block(direct, reads...)
	stopped := r.drain()
	added := 0
	var producer sync.WaitGroup
	producer.Go(func() {
		direct.await("INFO commandstats", map[bool]string{true: "cmdstat_client|list", false: "cmdstat_client"}[r.redis.Has(t, "spublish")])
		for ; direct.stat("blocked_clients") > 0; added++ {
			direct.want("XADD s * f v", "1")
		}
	})
	received := 0
	for _, w := range clients {
		switch rest := w.rest(); {
		case strings.HasSuffix(rest, "$1\r\nv\r\n"):
			received++
		case rest != "":
			t.Errorf("a consumer got %q", rest)
		}
		w.Close()
	}
	producer.Wait()
	left := strings.Count(direct.do("XREADGROUP GROUP g last STREAMS s >"), "[f v]")
	if err := <-stopped; err != nil || received+left != added {
		t.Errorf("of %d entries, %d were received and %d are unread; error: %v", added, received, left, err)
	}
}

func TestReleaseDoesNoHarmToAPausedServer(t *testing.T) {
	r := newRig(t)
	direct := r.direct()
	direct.do("XGROUP CREATE s g $ MKSTREAM", "XADD s 1-0 f v", "CLIENT PAUSE 60000 WRITE")
	w := r.block(direct, "XREADGROUP GROUP g c NOACK BLOCK 0 STREAMS s >")[0]
	stopped := r.drain()
	redistest.Eventually(t, "an attempt to unblock it", func() bool { return strings.Contains(direct.do("CLIENT LIST"), "unblock") || len(r.allSessions()) == 0 })
	direct.do("CLIENT UNPAUSE")
	rest := w.rest()
	w.Close()
	unread := direct.do("XREADGROUP GROUP g last STREAMS s >")
	if err := <-stopped; err != nil || strings.Count(rest+unread, "1-0") != 1 {
		t.Errorf("the consumer got %q, and the next %q; error: %v", rest, unread, err)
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
