package e2e

import (
	"strings"
	"testing"

	"weir/internal/redistest"
)

// Only Linux answers on every 127.x address.
func TestRedirectWithNoHostToANodeOnAnotherHost(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2, "--bind", "127.0.0.1", "127.0.0.2")
	first, second := c.Nodes[0], c.Nodes[1]
	if !first.Has(t, "spublish") {
		return // endpoint types came with 7.0
	}
	dial(t, second.Addr).want(t, "CONFIG SET cluster-announce-ip 127.0.0.2", "+OK")
	dial(t, first.Addr).want(t, "CONFIG SET cluster-announce-ip 127.0.0.1", "+OK")
	redistest.Eventually(t, "the address to spread", func() bool { return strings.Contains(once(first.Addr, "CLUSTER NODES"), "127.0.0.2") })
	w := startClusterWeir(t, c, "weir.test", 3, "")

	// The redirects name ":port" and, since no hostname is announced, "?:port".
	for _, endpoint := range []string{"unknown-endpoint", "hostname"} {
		dial(t, first.Addr).want(t, "CONFIG SET cluster-preferred-endpoint-type "+endpoint, "+OK")
		dial(t, loopback(w.port(c, first))).want(t, "XADD "+keyOnSecond+" * f v", "-MOVED 15495 "+w.advertised(c, second)+"\r\n")
	}
}
