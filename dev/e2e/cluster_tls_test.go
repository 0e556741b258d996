package e2e

import (
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"weir/internal/redistest"
)

// CLUSTER SHARDS names a port by whether it has TLS, and the client's side is the one that counts.
func TestClusterWithTLSOnOneSide(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	for name, wantField := range map[string]string{"upstream": "port", "listen": "tls-port"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var c *redistest.Cluster
			var s setup
			var options rueidis.ClientOption
			if name == "upstream" {
				c, s.upstream = redistest.StartTLSCluster(t, ca, 2), tlsBlock(ca.Issue(t, "weir"), "ca_file", ca)
			} else {
				c, s.listen = redistest.StartCluster(t, 2), tlsBlock(ca.Issue(t, "weir"), "client_ca_file", ca)
				options.TLSConfig = ca.ClientConfig(ca.Issue(t, "app"))
			}
			block, _ := clusterBlock(t, c.Nodes[0].Addr, "localhost", 2)
			s.upstream += block
			w := startWeir(t, s)

			hasShards := c.Nodes[0].Has(t, "spublish")
			options.InitAddress, options.ClusterOption.PreferClusterShards, options.DisableRetry = []string{w.addr}, hasShards, true
			client, err := rueidis.NewClient(options)
			must(t, err)
			defer client.Close()
			for i, key := range []string{keyOnFirst, keyOnSecond} {
				for range 2 * limit {
					must(t, client.Do(t.Context(), client.B().Xadd().Key(key).Id("*").FieldValue().FieldValue("f", "v").Build()).Error())
				}
				if length, err := c.Nodes[i].Client(t).XLen(t.Context(), key).Result(); length != limit {
					t.Errorf("XLEN %s = %d, %v; want %d", key, length, err, limit)
				}
			}
			if !hasShards {
				return
			}

			raw := dial(t, w.addr)
			if options.TLSConfig != nil {
				raw = dialTLS(t, w.addr, options.TLSConfig.Clone())
			}
			for _, protocol := range []string{"2", "3"} {
				raw.want(t, "HELLO "+protocol, "")
				shards := raw.want(t, "CLUSTER SHARDS", "*2")
				if wantNoLeak(t, c, "CLUSTER SHARDS", shards); strings.Count(shards, "\n"+wantField+"\r\n:") != 2 {
					t.Errorf("RESP%s CLUSTER SHARDS = %q, want a %s for each node", protocol, shards, wantField)
				}
				raw.want(t, "PING", "+PONG")
			}
		})
	}
}
