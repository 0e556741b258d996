package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"weir/internal/redistest"
)

func sentinelBlock(sentinels redistest.Sentinels) string {
	return fmt.Sprintf("sentinel {\nmaster = %q\naddresses = %s\n}", redistest.MasterName, list(sentinels.Addrs()))
}

// firstAnnouncement delivers the moment at which any Sentinel publishes +switch-master.
func firstAnnouncement(t *testing.T, sentinels redistest.Sentinels) <-chan time.Time {
	t.Helper()
	announced := make(chan time.Time, len(sentinels))
	for _, s := range sentinels {
		c := dial(t, s.Addr)
		c.want(t, "SUBSCRIBE +switch-master", "*3")
		go func() {
			if _, err := c.receive(); err == nil {
				announced <- time.Now()
			}
		}()
	}
	return announced
}

func TestWritesResumeAfterSentinelReplacesADeadPrimary(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Server){
		"killed": (*redistest.Server).Kill,
		"frozen": (*redistest.Server).Freeze,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := redistest.Start(t)
			replica := redistest.StartReplica(t, primary)
			sentinels := redistest.StartSentinels(t, 3, primary)
			w := startWeir(t, setup{upstream: sentinelBlock(sentinels), rest: cappedRule + rule("aged", `max_age = "1h"`)})
			dial(t, w.addr).wantCapped(t, "capped:before")
			announced := firstAnnouncement(t, sentinels)

			fail(primary)
			redistest.Eventually(t, "a write to succeed", func() bool { return bulk(once(w.addr, "XADD aged * f v")) != "" })
			resumed := time.Now()
			select {
			case at := <-announced:
				t.Logf("writes resumed %s after the announcement", resumed.Sub(at))
				if resumed.Sub(at) > 2*time.Second {
					t.Error("want at most 2s")
				}
			case <-time.After(patience):
				t.Fatal("no Sentinel announced the failover")
			}
			dial(t, replica.Addr).want(t, "XLEN aged", integer(1))
			if skipped := w.metric(t, "weir_xadd_total", "rule", "aged", "action", "skipped"); name == "killed" && skipped > 0 {
				t.Errorf("%v XADDs reached the new primary before its clock was known", skipped)
			}
			dial(t, w.addr).wantCapped(t, "capped:after")
		})
	}
}

func TestSentinelFailoverClosesConnectionsToTheOldPrimary(t *testing.T) {
	t.Parallel()
	// Sentinel kills a demoted primary's clients itself, unless it may not.
	primary := redistest.Start(t)
	must(t, primary.Client(t).Do(t.Context(), "ACL", "SETUSER", "default", "-client").Err())
	replica := redistest.StartReplica(t, primary)
	sentinels := redistest.StartSentinels(t, 1, primary)
	w := startWeir(t, setup{upstream: sentinelBlock(sentinels)})

	producer, blocked, subscriber := dial(t, w.addr), dial(t, w.addr), dial(t, w.addr)
	producer.wantCapped(t, "capped:before")
	must(t, blocked.send("XREAD BLOCK 0 STREAMS quiet $"))
	subscriber.want(t, "SUBSCRIBE news", "*3")

	sentinels.Failover(t)
	for _, c := range []*conn{producer, blocked, subscriber} {
		c.wantClosed(t)
	}
	dial(t, w.addr).wantCapped(t, "capped:after")
	dial(t, replica.Addr).want(t, "XLEN capped:after", integer(limit))
}

func TestDemotedPrimaryClosesItsWriters(t *testing.T) {
	t.Parallel()
	old, next := redistest.Start(t), redistest.Start(t)
	w := startWeir(t, setup{upstream: address(old.Addr)})
	producer, setter, transaction := dial(t, w.addr), dial(t, w.addr), dial(t, w.addr)
	producer.wantCapped(t, "capped")
	setter.want(t, "SET k v", "+OK")
	transaction.want(t, "MULTI", "+OK")

	direct := dial(t, old.Addr)
	direct.want(t, "REPLICAOF 127.0.0.1 "+strconv.Itoa(next.Port), "+OK")
	refusal := direct.want(t, "SET k v", "-READONLY")
	producer.want(t, "XADD capped * f v", refusal)
	producer.wantClosed(t)
	setter.want(t, "SET k v", refusal)
	setter.wantClosed(t)
	transaction.want(t, "XADD capped * f v", refusal)
	transaction.want(t, "EXEC", "-EXECABORT")
	transaction.wantClosed(t)

	direct.want(t, "REPLICAOF NO ONE", "+OK")
	dial(t, w.addr).wantCapped(t, "capped:again")
}

func TestDeliberateReplicaKeepsItsReaders(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	dial(t, primary.Addr).want(t, "XADD capped * f v", "$")
	w := startWeir(t, setup{upstream: address(redistest.StartReplica(t, primary).Addr)})
	c := dial(t, w.addr)
	for range 3 {
		c.want(t, "XADD capped * f v", "-READONLY")
		c.want(t, "XLEN capped", integer(1))
	}
}

func TestRedisThatStartsLateOrRestarts(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	w := startWeir(t, setup{upstream: address(server.Addr), rest: cappedRule + rule("aged", `max_age = "1h"`)})
	for round := range 2 {
		w.awaitMetric(t, 0, "weir_upstream_up")
		c := dial(t, w.addr)
		if reply := c.want(t, "PING", "-"); !strings.Contains(reply, "weir") {
			t.Errorf("PING = %q, want an error that says who sent it", reply)
		}
		c.wantClosed(t)

		must(t, server.Restart())
		c = dial(t, w.addr)
		c.want(t, "XADD aged * f v", "$")
		c.wantCapped(t, "capped")
		w.awaitMetric(t, float64(round+1), "weir_xadd_total", "rule", "aged", "action", "added")
		w.awaitMetric(t, 1, "weir_upstream_up")
		server.Kill()
		c.wantClosed(t)
	}
}

func TestPlainAddressThatClientsCanBypass(t *testing.T) {
	t.Parallel()
	for kind, server := range map[string]*redistest.Server{
		"cluster node": redistest.Start(t, "--cluster-enabled", "yes"),
		"Sentinel":     redistest.StartSentinels(t, 1, redistest.Start(t))[0],
	} {
		w := startWeir(t, setup{upstream: address(server.Addr)})
		w.awaitLog(t, "WARN", kind, "bypass")
		dial(t, w.addr).want(t, "PING", "+PONG")
	}
}

func TestSentinelWithTLS(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	primary := redistest.StartTLS(t, ca, "--tls-replication", "yes")
	replica := redistest.StartTLS(t, ca, "--tls-replication", "yes", "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	direct := primary.Client(t)
	redistest.Eventually(t, "the replica to be in sync", func() bool {
		return strings.Contains(direct.Info(t.Context(), "replication").Val(), "state=online")
	})
	sentinels := redistest.StartTLSSentinels(t, ca, 1, primary)

	upstream := func(forSentinels redistest.Certificate) string {
		return tlsBlock(ca.Issue(t, "weir"), "ca_file", ca) +
			strings.TrimSuffix(sentinelBlock(sentinels), "}") + tlsBlock(forSentinels, "ca_file", ca) + "}"
	}
	w := startWeir(t, setup{upstream: upstream(redistest.NewCA(t).Issue(t, "stranger"))})
	w.awaitLog(t, "ERROR", "the Sentinel at "+sentinels[0].Addr)
	dial(t, w.addr).want(t, "PING", "-ERR weir")

	w.upstream = upstream(ca.Issue(t, "weir"))
	must(t, w.reload(t))
	w.awaitMetric(t, 1, "weir_upstream_up")
	producer := dial(t, w.addr)
	producer.wantCapped(t, "capped:before")

	sentinels.Failover(t)
	producer.wantClosed(t)
	w.awaitLog(t, "Sentinel names a primary", "address="+replica.Addr)
	dial(t, w.addr).wantCapped(t, "capped:after")
	if length, err := replica.Client(t).XLen(t.Context(), "capped:after").Result(); length != limit {
		t.Errorf("XLEN on the new primary = %d, %v; want %d", length, err, limit)
	}
}
