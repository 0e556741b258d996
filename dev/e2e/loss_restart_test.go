package e2e

import (
	"slices"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"weir/internal/redistest"
)

// An outage is a Redis that is about to be replaced by one with the same entries.
type outage struct {
	upstream string // the upstream block's body
	// snapshot fixes the state that the replacement will have. Reads that come after it are forgotten.
	snapshot func()
	// replace returns once the replacement, which it names, is the primary.
	replace func() *redistest.Server
}

func restart(t *testing.T, server *redistest.Server) func() *redistest.Server {
	return func() *redistest.Server {
		must(t, server.Restart())
		return server
	}
}

func restartFromAOF(t *testing.T) outage {
	server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "no")
	return outage{address(server.Addr), func() {}, restart(t, server)}
}

func restartFromDump(t *testing.T) outage {
	server := redistest.Start(t)
	return outage{address(server.Addr), func() { dial(t, server.Addr).want(t, "SAVE", "+OK") }, restart(t, server)}
}

// awaitReplica waits until the primary's one replica has all that was written.
func awaitReplica(t *testing.T, primary *redistest.Server) {
	c := dial(t, primary.Addr)
	c.want(t, "INCR marker", ":")
	c.want(t, "WAIT 1 0", integer(1))
}

func sentinelFailover(t *testing.T) outage {
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary)
	sentinels := redistest.StartSentinels(t, 1, primary)
	return outage{sentinelBlock(sentinels), func() {}, func() *redistest.Server {
		awaitReplica(t, primary)
		sentinels.Failover(t)
		redistest.Eventually(t, "the failover", func() bool { return sentinels.Primary(t) == replica.Addr })
		primary.Kill()
		return replica
	}}
}

// laggingFailover moves one address, as a managed service does, to a replica that has missed the last reads.
func laggingFailover(t *testing.T) outage {
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary)
	link := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "link", freeAddr(t), primary.Addr)
	must(t, link.Start())
	t.Cleanup(link.Stop)
	detach := func() {
		awaitReplica(t, primary)
		dial(t, replica.Addr).want(t, "REPLICAOF NO ONE", "+OK")
	}
	return outage{address(link.Listen), detach, func() *redistest.Server {
		must(t, link.Update(&toxiproxy.Proxy{Listen: link.Listen, Upstream: replica.Addr, Enabled: true}))
		return replica
	}}
}

func TestLossIsBoundedAcrossRestartsAndFailovers(t *testing.T) {
	t.Parallel()
	subtests := map[string]func(*testing.T){}
	for name, prepare := range map[string]func(*testing.T) outage{
		"restart from the AOF":          restartFromAOF,
		"restart from an older dump":    restartFromDump,
		"Sentinel failover":             sentinelFailover,
		"failover to a lagging replica": laggingFailover,
	} {
		subtests[name] = func(t *testing.T) { testOutage(t, prepare(t)) }
	}
	together(t, subtests)
}

func testOutage(t *testing.T, o outage) {
	random, s := seeded(t), newStream("orders")
	w := startWeir(t, setup{upstream: o.upstream, rest: defaultSweeper + rule(s.key, exactLimit)})
	client := dial(t, w.addr)
	s.newGroup(t, client, "dead")
	readers := s.inEachStyle(t, client, random, styles, w.addr)
	writer := writer(w.addr, s.uneven(""))
	writer.lasts /= 3
	actors := append(slices.Clone(readers), writer)
	w.awaitWatch(t, s)
	act(t, random, actors...)

	// Clients rest during the change itself, since a reply that is lost on its way would leave the truth in doubt.
	must(t, s.write(client, unevenLimit/2, ""))
	o.snapshot()
	for i := range readers {
		readers[i].steps = 1
	}
	act(t, random, readers...)
	server := o.replace()
	direct := dial(t, server.Addr)
	direct.want(t, "SET replaced yes", "+OK")
	redistest.Eventually(t, "weir to reach the replacement", func() bool { return bulk(once(w.addr, "GET replaced")) == "yes" })
	must(t, s.write(dial(t, w.addr), unevenLimit/2, ""))
	act(t, random, actors...)

	settle(t, w)
	wantSomeLoss(t, direct, s)
	w.expect(t, func(c *counts) {
		for g, truth := range s.truths(t, direct) {
			c.wantBounds(g, truth, 0)
		}
		c.wantStream(s, vanishedTotal, 0, 0)
	})
}
