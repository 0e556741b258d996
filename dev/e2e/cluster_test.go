package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"weir/internal/redistest"
)

// Of two primaries, the first has the slots of {b} and {f}, and the second that of {a}.
const (
	keyOnFirst, slotOnFirst = "capped{b}", 3300
	otherKeyOnFirst         = "capped{f}"
	keyOnSecond             = "capped{a}"
)

// A clusterWeir has ports for a cluster's nodes.
type clusterWeir struct {
	*weir
	host            string
	firstPort, size int
}

func clusterBlock(t *testing.T, seed, host string, ports int) (block string, firstPort int) {
	t.Helper()
	first, err := redistest.FreePorts(ports)
	must(t, err)
	return fmt.Sprintf("cluster {\nseeds = [%q]\nadvertise_host = %q\nports = \"%d-%d\"\n}\n", seed, host, first, first+ports-1), first
}

func startClusterWeir(t *testing.T, c *redistest.Cluster, host string, ports int, rest string) *clusterWeir {
	t.Helper()
	block, first := clusterBlock(t, c.Nodes[0].Addr, host, ports)
	w := &clusterWeir{startWeir(t, setup{upstream: block, rest: rest}), host, first, ports}
	for _, node := range c.Nodes {
		redistest.Eventually(t, "a port for "+node.Addr, func() bool { return w.port(c, node) != 0 })
	}
	return w
}

// port returns weir's port for a node, found by asking each port who is behind it, or 0.
func (w *clusterWeir) port(c *redistest.Cluster, node *redistest.Server) int {
	for port := w.firstPort; port < w.firstPort+w.size; port++ {
		if bulk(once(loopback(port), "CLUSTER MYID")) == c.ID(node) {
			return port
		}
	}
	return 0
}

func (w *clusterWeir) advertised(c *redistest.Cluster, node *redistest.Server) string {
	return w.host + ":" + strconv.Itoa(w.port(c, node))
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func wantNoLeak(t *testing.T, c *redistest.Cluster, what, reply string) {
	t.Helper()
	leaks := `127\.0\.0\.1|node\.test`
	for _, node := range c.Nodes {
		leaks += `|\b` + strconv.Itoa(node.Port) + `\b`
	}
	if leak := regexp.MustCompile(leaks).FindString(reply); leak != "" {
		t.Errorf("%s leaks %s: %q", what, leak, reply)
	}
}

// topologies returns the answers to the commands that list nodes, asked alone and inside a transaction.
func topologies(t *testing.T, c *redistest.Cluster, client *conn) map[string]string {
	t.Helper()
	commands := []string{"CLUSTER SLOTS", "cluster nodes", "CLUSTER REPLICAS " + c.ID(c.Nodes[0]), "CLUSTER SLAVES " + c.ID(c.Nodes[0])}
	if c.Nodes[0].Has(t, "spublish") {
		commands = append(commands, "CLUSTER SHARDS")
	}
	answers := map[string]string{}
	for _, command := range commands {
		answers[command] = client.want(t, command, "")
		client.want(t, "MULTI", "+OK")
		client.want(t, "PING", "+QUEUED")
		client.want(t, command, "+QUEUED")
		answers[command+" in MULTI"] = client.want(t, "EXEC", "")

		_, err := client.Write([]byte(command + "\r\n"))
		must(t, err)
		answers[command+" inline"], err = client.receive()
		must(t, err)
	}
	return answers
}

func TestNoNodeAddressReachesAClient(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2)
	first, second := c.Nodes[0], c.Nodes[1]
	replica := c.AddReplica(t, first)
	dial(t, first.Addr).want(t, "XADD "+keyOnFirst+" * f v", "$") // a replica is listed once it has replicated something
	w := startClusterWeir(t, c, "weir.test", 4, "")
	front, toFirst, toSecond := loopback(w.port(c, first)), w.advertised(c, first), w.advertised(c, second)
	replicaPort := strconv.Itoa(w.port(c, replica))
	redistest.Eventually(t, "the replica to be listed", func() bool { return strings.Contains(once(first.Addr, "CLUSTER SLOTS"), c.ID(replica)) })

	checkAll := func(t *testing.T) {
		for _, protocol := range []string{"2", "3"} {
			client := dial(t, front)
			client.want(t, "HELLO "+protocol, "")
			for what, reply := range topologies(t, c, client) {
				wantNoLeak(t, c, what, reply)
				if !strings.Contains(reply, w.host) || !strings.Contains(reply, replicaPort) {
					t.Errorf("RESP%s %s lacks weir's address for the replica: %q", protocol, what, reply)
				}
			}

			moved := "-MOVED 15495 " + toSecond + "\r\n"
			client.wantCapped(t, otherKeyOnFirst) // the next XADD may ride a lane
			client.want(t, "XADD "+keyOnSecond+" * f v", moved)
			client.want(t, "XLEN "+keyOnSecond, moved)
			client.want(t, "EVAL return(1) 1 "+keyOnSecond, moved)
			client.want(t, "MULTI", "+OK")
			client.want(t, "XADD "+keyOnSecond+" * f v", moved)
			client.want(t, "EXEC", "-EXECABORT")
			if first.Has(t, "spublish") {
				client.want(t, "SSUBSCRIBE "+keyOnSecond, moved)
			}
		}
		dial(t, "127.0.0.1:"+replicaPort).want(t, "XADD "+keyOnFirst+" * f v", "-MOVED 3300 "+toFirst+"\r\n")
		wantNoLeak(t, c, "the listen block's own port", dial(t, w.addr).want(t, "CLUSTER SLOTS", "*2"))
	}
	t.Run("by IP address", checkAll)

	if first.Has(t, "spublish") {
		for _, endpoint := range []string{"hostname", "unknown-endpoint"} {
			for _, node := range c.Nodes {
				dial(t, node.Addr).want(t, "CONFIG SET cluster-announce-hostname node.test cluster-preferred-endpoint-type "+endpoint, "+OK")
			}
			redistest.Eventually(t, "the hostnames to spread", func() bool {
				return strings.Count(once(first.Addr, "CLUSTER NODES")+once(replica.Addr, "CLUSTER NODES"), "node.test") == 2*len(c.Nodes)
			})
			t.Run("by "+endpoint, checkAll)
		}
	}

	t.Run("data that looks like an address", func(t *testing.T) {
		client := dial(t, front)
		client.want(t, "SET {b}text "+second.Addr, "+OK")
		if got := bulk(client.want(t, "GET {b}text", "$")); got != second.Addr {
			t.Errorf("GET = %q, want %q", got, second.Addr)
		}
	})

	t.Run("while a slot moves", func(t *testing.T) {
		client, queued, blocked := dial(t, front), dial(t, front), dial(t, front)
		queued.want(t, "MULTI", "+OK")
		queued.want(t, "XADD "+keyOnFirst+" * f v", "+QUEUED")
		must(t, blocked.send("BLPOP {b}list 0"))
		redistest.Eventually(t, "BLPOP to block", func() bool { return strings.Contains(once(first.Addr, "INFO clients"), "blocked_clients:1") })

		c.MoveSlot(t, slotOnFirst, first, second, func() {
			ask := "-ASK 3300 " + toSecond + "\r\n"
			client.wantCapped(t, otherKeyOnFirst)
			client.want(t, "XADD "+keyOnFirst+" * f v", ask)
			client.want(t, "MULTI", "+OK")
			atQueueing, atExec := client.want(t, "XADD "+keyOnFirst+" * f v", ""), client.want(t, "EXEC", "-")
			if atQueueing != ask && atExec != ask { // Valkey waits until EXEC
				t.Errorf("XADD = %q and EXEC = %q; want one to be %q", atQueueing, atExec, ask)
			}
			wantNoLeak(t, c, "CLUSTER NODES", client.want(t, "CLUSTER NODES", "$"))

			target := dial(t, loopback(w.port(c, second)))
			target.wantCapped(t, keyOnSecond)
			for range 2 * limit { // ASKING holds for one command, on the connection that sent it
				target.want(t, "ASKING", "+OK")
				target.want(t, "XADD "+keyOnFirst+" * f v", "$")
			}
		})
		moved := "-MOVED 3300 " + toSecond + "\r\n"
		queued.want(t, "EXEC", moved)
		if reply, err := blocked.receive(); reply != moved {
			t.Errorf("BLPOP = %q, %v; want %q", reply, err, moved)
		}
		dial(t, second.Addr).want(t, "XLEN "+keyOnFirst, integer(limit))
	})
}

func TestNodesJoinUntilPortsRunOut(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2)
	first, second := c.Nodes[0], c.Nodes[1]
	roomy, cramped := startClusterWeir(t, c, "roomy.test", 4, ""), startClusterWeir(t, c, "cramped.test", 2, "")
	ports := [2]int{roomy.port(c, first), roomy.port(c, second)}
	viaRoomy, viaCramped := loopback(ports[0]), loopback(cramped.port(c, first))

	if status := cramped.status(t); strings.Contains(status, "turned away") {
		t.Errorf("with a port for each node, the status is %s", status)
	}

	joiner := c.Add(t)
	c.MoveSlot(t, slotOnFirst, first, joiner, nil)
	redirect := dial(t, viaRoomy).want(t, "XADD "+keyOnFirst+" * f v", "-MOVED 3300 roomy.test:")
	if !strings.Contains(redirect, roomy.advertised(c, joiner)+"\r\n") {
		t.Errorf("%q does not lead to the new node", redirect)
	}
	onJoiner := dial(t, loopback(roomy.port(c, joiner)))
	onJoiner.wantCapped(t, keyOnFirst)

	refusal := dial(t, viaCramped).want(t, "XADD "+keyOnFirst+" * f v", "-")
	if wantNoLeak(t, c, "the redirect", refusal); !strings.Contains(refusal, "port") {
		t.Errorf("XADD = %q, want an error about ports", refusal)
	}
	for what, reply := range topologies(t, c, dial(t, viaCramped)) {
		wantNoLeak(t, c, what, reply)
	}
	cramped.awaitLog(t, "ERROR", "port", joiner.Addr)
	if status := cramped.status(t); !strings.Contains(status, "has 3 nodes and weir has 2 ports") {
		t.Errorf("the status is silent about the ports: %s", status)
	}
	dial(t, viaCramped).wantCapped(t, otherKeyOnFirst)

	// A handshake with an address that never answers is listed too.
	_, silentPort, _ := strings.Cut(freeAddr(t), ":")
	dial(t, first.Addr).want(t, "CLUSTER MEET 127.0.0.1 "+silentPort, "+OK")
	nodes := dial(t, viaRoomy).want(t, "CLUSTER NODES", "$")
	wantNoLeak(t, c, "CLUSTER NODES during a handshake", nodes)

	c.MoveSlot(t, slotOnFirst, joiner, first, nil)
	c.Remove(t, joiner)
	onJoiner.wantClosed(t)
	if now := [2]int{roomy.port(c, first), roomy.port(c, second)}; now != ports {
		t.Errorf("the nodes' ports changed from %v to %v", ports, now)
	}
	dial(t, viaCramped).wantCapped(t, keyOnFirst)
}

func TestSweeperAndPlanCoverEveryPrimary(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2)
	replica := c.AddReplica(t, c.Nodes[0])
	homes := map[string]*redistest.Server{keyOnFirst: c.Nodes[0], otherKeyOnFirst: c.Nodes[0], keyOnSecond: c.Nodes[1]}
	const surplus = 20
	overfill := func() {
		for key, node := range homes {
			direct := dial(t, node.Addr)
			direct.want(t, "DEL "+key, ":")
			for range limit + surplus {
				direct.want(t, "XADD "+key+" * f v", "$")
			}
		}
	}
	allHave := func(length int) bool {
		for key, node := range homes {
			if once(node.Addr, "XLEN "+key) != integer(length) {
				return false
			}
		}
		return true
	}

	overfill()
	w := startClusterWeir(t, c, "weir.test", 3, "")
	var plan struct {
		Streams []struct {
			Key    string
			Remove int
		}
	}
	must(t, json.Unmarshal(w.command(t, "plan", "--json"), &plan))
	for _, stream := range plan.Streams {
		if homes[stream.Key] == nil || stream.Remove != surplus {
			t.Errorf("plan has %+v, want %d to go", stream, surplus)
		}
	}
	if len(plan.Streams) != len(homes) || !allHave(limit+surplus) {
		t.Errorf("plan has %+v, want each stream once, and unchanged", plan.Streams)
	}
	if w.command(t, "sweep"); !allHave(limit) {
		t.Error("weir sweep left a stream over its limit")
	}

	w = startClusterWeir(t, c, "weir.test", 3, cappedRule+`sweeper { interval = "1s" }`)
	c.Failover(t, replica)
	homes[keyOnFirst], homes[otherKeyOnFirst] = replica, replica
	overfill()
	redistest.Eventually(t, "the sweeper to follow the failover", func() bool { return allHave(limit) })
	w.awaitMetric(t, float64(len(homes)), "weir_streams", "rule", "capped")
}
