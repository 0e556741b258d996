package redistest

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// A Cluster is a Redis Cluster. Its methods return once every node agrees on the change.
type Cluster struct {
	Nodes []*Server // in the order in which they joined

	ca      *CA // nil without TLS
	args    []string
	clients map[*Server]*redis.Client
	ids     map[*Server]string
}

// StartCluster starts primaries that share the slots evenly, in order. args are extra flags for every node.
func StartCluster(t testing.TB, primaries int, args ...string) *Cluster {
	t.Helper()
	return startCluster(t, nil, primaries, args)
}

// StartTLSCluster is StartCluster with TLS on every link, as for StartTLS.
func StartTLSCluster(t testing.TB, ca *CA, primaries int) *Cluster {
	t.Helper()
	return startCluster(t, ca, primaries, []string{"--tls-cluster", "yes", "--tls-replication", "yes"})
}

func startCluster(t testing.TB, ca *CA, primaries int, args []string) *Cluster {
	t.Helper()
	c := &Cluster{
		ca:      ca,
		args:    append([]string{"--cluster-enabled", "yes", "--cluster-node-timeout", "3000"}, args...),
		clients: map[*Server]*redis.Client{},
		ids:     map[*Server]string{},
	}
	for i := range primaries {
		node := c.startNode(t)
		first, next := i*slotCount/primaries, (i+1)*slotCount/primaries
		must(t, c.clients[node].ClusterAddSlotsRange(t.Context(), first, next-1).Err())
		c.do(t, node, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
		c.meet(t, node)
	}
	c.awaitMembers(t)
	return c
}

// Addrs returns the nodes' addresses.
func (c *Cluster) Addrs() []string { return addrs(c.Nodes) }

// ID returns a node's name in the cluster.
func (c *Cluster) ID(node *Server) string { return c.ids[node] }

// Add starts a primary with no slots.
func (c *Cluster) Add(t testing.TB) *Server {
	t.Helper()
	node := c.startNode(t)
	c.meet(t, node)
	c.awaitMembers(t)
	return node
}

// AddReplica starts a replica of primary.
func (c *Cluster) AddReplica(t testing.TB, primary *Server) *Server {
	t.Helper()
	node := c.Add(t)
	c.do(t, node, "CLUSTER", "REPLICATE", c.ids[primary])
	node.awaitSync(t, primary)
	c.awaitRole(t, node, "slave")
	return node
}

// Remove makes the others forget a node that has no slots. The node keeps running.
func (c *Cluster) Remove(t testing.TB, node *Server) {
	t.Helper()
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(s *Server) bool { return s == node })
	for _, other := range c.Nodes {
		// Newer servers pass the word on, and then refuse to forget twice.
		if err := c.clients[other].ClusterForget(t.Context(), c.ids[node]).Err(); !redis.HasErrorPrefix(err, "Unknown node") {
			must(t, err)
		}
	}
	c.awaitMembers(t)
}

// Failover promotes a replica in the place of its running primary.
func (c *Cluster) Failover(t testing.TB, replica *Server) {
	t.Helper()
	c.do(t, replica, "CLUSTER", "FAILOVER")
	c.awaitRole(t, replica, "master")
}

// MoveSlot reshards one slot. halfway, unless nil, runs when the keys have moved but the slot
// has not, which is when clients are sent ASK.
func (c *Cluster) MoveSlot(t testing.TB, slot int, from, to *Server, halfway func()) {
	t.Helper()
	c.do(t, to, "CLUSTER", "SETSLOT", slot, "IMPORTING", c.ids[from])
	c.do(t, from, "CLUSTER", "SETSLOT", slot, "MIGRATING", c.ids[to])
	keys, err := c.clients[from].ClusterGetKeysInSlot(t.Context(), slot, 1<<20).Result()
	must(t, err)
	for _, key := range keys {
		c.do(t, from, "MIGRATE", "127.0.0.1", to.Port, key, 0, patience.Milliseconds())
	}
	if halfway != nil {
		halfway()
	}
	c.do(t, to, "CLUSTER", "SETSLOT", slot, "NODE", c.ids[to])
	// A node that hears of losing its last slot has become a replica, and refuses.
	if err := c.clients[from].Do(t.Context(), "CLUSTER", "SETSLOT", slot, "NODE", c.ids[to]).Err(); !redis.HasErrorPrefix(err, "Please use SETSLOT only") {
		must(t, err)
	}
	c.await(t, "the slot's new owner", func(client *redis.Client) bool {
		//nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
		return slices.ContainsFunc(client.ClusterSlots(t.Context()).Val(), func(r redis.ClusterSlot) bool {
			return r.Start <= slot && slot <= r.End && r.Nodes[0].ID == c.ids[to]
		})
	})
}

func (c *Cluster) startNode(t testing.TB) *Server {
	t.Helper()
	node := c.ca.start(t, "", c.args)
	c.clients[node] = node.Client(t)
	id, err := c.clients[node].Do(t.Context(), "CLUSTER", "MYID").Text()
	must(t, err)
	c.ids[node] = id
	return node
}

// meet introduces a node to every member, which is quicker than gossip.
func (c *Cluster) meet(t testing.TB, node *Server) {
	t.Helper()
	for _, member := range c.Nodes {
		c.do(t, member, "CLUSTER", "MEET", "127.0.0.1", node.Port)
	}
	c.Nodes = append(c.Nodes, node)
}

func (c *Cluster) awaitMembers(t testing.TB) {
	t.Helper()
	c.await(t, "the members", func(client *redis.Client) bool {
		info := client.ClusterInfo(t.Context()).Val()
		return strings.Contains(info, "cluster_state:ok") &&
			strings.Contains(info, "cluster_known_nodes:"+strconv.Itoa(len(c.Nodes))+"\r") &&
			!strings.Contains(client.ClusterNodes(t.Context()).Val(), "handshake")
	})
}

func (c *Cluster) awaitRole(t testing.TB, node *Server, role string) {
	t.Helper()
	c.await(t, "a node's role", func(client *redis.Client) bool {
		for line := range strings.Lines(client.ClusterNodes(t.Context()).Val()) {
			if fields := strings.Fields(line); fields[0] == c.ids[node] {
				return strings.Contains(fields[2], role)
			}
		}
		return false
	})
}

func (c *Cluster) await(t testing.TB, what string, agrees func(*redis.Client) bool) {
	t.Helper()
	for _, node := range c.Nodes {
		Eventually(t, "the cluster to agree on "+what, func() bool { return agrees(c.clients[node]) })
	}
}

func (c *Cluster) do(t testing.TB, node *Server, command ...any) {
	t.Helper()
	if err := c.clients[node].Do(t.Context(), command...).Err(); err != nil {
		t.Fatalf("%v on %s: %v", command, node.Addr, err)
	}
}
