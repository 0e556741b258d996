package e2e

import (
	"slices"
	"testing"

	"weir/internal/redistest"
)

// The one sweep of these weirs is over before the stream exists, so only the proxy can tell the sweeper of it.
func TestXAddThroughWeirBringsAVisitForward(t *testing.T) {
	t.Parallel()
	rest := rule("capped", "max_bytes = 20000") + `sweeper { interval = "1h" }`
	overfill := func(t *testing.T, w *weir, addr, key string, first ...string) {
		t.Helper()
		redistest.Eventually(t, "the first sweep", func() bool { return w.metric(t, "weir_sweep_last_success_timestamp_seconds") > 0 })
		const entries = 5000
		trimmed, client := w.metric(t, "weir_sweep_trimmed_entries_total"), dial(t, addr)
		for _, command := range first {
			client.want(t, command, "+OK")
		}
		commands := slices.Repeat([]string{"XADD " + key + " * field a-value-of-some-thirty-bytes"}, entries)
		must(t, client.send(commands...))
		for range commands {
			_, err := client.receive()
			must(t, err)
		}
		redistest.Eventually(t, key+" to be trimmed, and each entry to be counted", func() bool {
			left := entries - int(w.metric(t, "weir_sweep_trimmed_entries_total")-trimmed)
			return left < 1000 && client.want(t, "XLEN "+key, ":") == integer(left)
		})
	}

	t.Run("in another database", func(t *testing.T) {
		t.Parallel()
		w := startWeir(t, setup{upstream: address(redistest.Start(t).Addr), rest: rest})
		overfill(t, w, w.addr, "capped", "SELECT 3")
	})
	t.Run("on each primary of a cluster", func(t *testing.T) {
		t.Parallel()
		c := redistest.StartCluster(t, 2)
		w := startClusterWeir(t, c, "weir.test", 2, rest)
		overfill(t, w.weir, loopback(w.port(c, c.Nodes[0])), keyOnFirst)
		overfill(t, w.weir, loopback(w.port(c, c.Nodes[1])), keyOnSecond)
	})
}
