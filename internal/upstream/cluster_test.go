package upstream

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"weir/internal/redistest"
)

func lookup(u *running, s *redistest.Server) *Node { return u.Lookup("127.0.0.1", s.Port) }

func wantNodes(t *testing.T, what string, nodes []*Node, servers ...*redistest.Server) {
	t.Helper()
	var got, want []string
	for _, n := range nodes {
		got = append(got, n.Addr())
	}
	for _, s := range servers {
		want = append(want, s.Addr)
	}
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestClusterMembersJoinAndLeave(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2)
	a, b := c.Nodes[0], c.Nodes[1]
	u := run(t, Config{Seeds: []string{freeAddr(t), a.Addr}})
	wantNodes(t, "Nodes", u.Nodes(), a, b)
	if !u.Up() || lookup(u, a).Status().Warning != "" || u.Lookup("", b.Port) != lookup(u, b) || u.Lookup("192.0.2.1", b.Port) != nil {
		t.Errorf("Up = %t with %+v and names %v", u.Up(), lookup(u, a).Status(), u.roster.Load().names)
	}
	_, lasting := dial(t, lookup(u, a))

	changed := u.Changed()
	joiner := c.Add(t)
	await(t, "the joiner to be noticed unasked", changed)
	wantNodes(t, "Nodes", u.Nodes(), a, b, joiner)
	wantNodes(t, "Primaries", u.Primaries(), a, b)
	n := lookup(u, joiner)
	_, term := dial(t, n)

	changed = u.Changed()
	c.Remove(t, joiner)
	await(t, "the departure to be noticed", changed)
	wantNodes(t, "Nodes", u.Nodes(), a, b)
	if term.Err() == nil || lasting.Err() != nil || lookup(u, joiner) != nil {
		t.Error("want the term of the node that left to end, and no other")
	}

	do(t, joiner, "CLUSTER", "RESET", "HARD")
	do(t, a, "CLUSTER", "MEET", "127.0.0.1", joiner.Port)
	redistest.Eventually(t, "the same Node to return", func() bool { return lookup(u, joiner) == n })
	conn, _ := dial(t, n)
	wantReply(t, conn, "PING", "+PONG")
}

func TestClusterFailoverOutlivesTheSeed(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2)
	seed, other := c.Nodes[0], c.Nodes[1]
	replica := c.AddReplica(t, seed)
	for _, node := range c.Nodes {
		do(t, node, "ACL", "SETUSER", "weir", "on", ">least", "+time", "+command|docs", "+cluster|nodes", "+cluster|shards")
	}
	u := run(t, Config{Seeds: []string{seed.Addr}, Username: "weir", Password: "least"})
	u.wantLogged(t, "Redis refuses", 0)
	wantNodes(t, "Primaries", u.Primaries(), seed, other)
	before := u.Nodes()

	changed := u.Changed()
	seed.Kill()
	await(t, "the outage to be seen", changed)
	if u.Up() || !lookup(u, seed).Down() || lookup(u, other).Down() {
		t.Errorf("Up = %t with %+v; want the seed down, and no other", u.Up(), lookup(u, seed).Status())
	}
	do(t, replica, "CLUSTER", "FAILOVER", "TAKEOVER")
	redistest.Eventually(t, "the replica to take over", u.Up)
	wantNodes(t, "Primaries", u.Primaries(), replica, other)
	if !slices.Equal(u.Nodes(), before) {
		t.Error("a failover changed the Nodes")
	}
}

func TestRefreshFindsEveryNameOfATLSNode(t *testing.T) {
	t.Parallel()
	plain, err := redistest.FreePorts(1)
	must(t, err)
	ca := redistest.NewCA(t)
	s := redistest.StartTLS(t, ca, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--port", strconv.Itoa(plain))
	do(t, s, "CLUSTER", "ADDSLOTS", 0)
	u := run(t, Config{Seeds: []string{s.Addr}, TLS: fixed(ca.ClientConfig(ca.Issue(t, "weir")))})
	wantNodes(t, "Primaries", u.Primaries(), s)
	if !s.Has(t, "spublish") {
		return // hostnames and CLUSTER SHARDS came with 7.0
	}

	do(t, s, "CONFIG", "SET", "cluster-announce-hostname", "localhost")
	u.Refresh(t.Context())
	for _, name := range []hostPort{{"localhost", s.Port}, {"localhost", plain}, {"127.0.0.1", plain}} {
		if u.Lookup(name.host, name.port) != u.node() {
			t.Errorf("Lookup(%s) misses the node", name)
		}
	}
	conn, _ := dial(t, u.node())
	wantReply(t, conn, "PING", "+PONG")

	u.stop()
	u.Refresh(t.Context()) // must not hang
}

func TestSeedThatIsNoClusterNode(t *testing.T) {
	t.Parallel()
	u := run(t, Config{Seeds: []string{redistest.Start(t).Addr}})
	u.Refresh(t.Context())
	if err := u.DiscoveryError(); err == nil || !strings.Contains(err.Error(), "cluster support disabled") || u.Up() || len(u.Nodes()) > 0 {
		t.Errorf("DiscoveryError = %v, Up = %t, Nodes = %v", err, u.Up(), u.Nodes())
	}
	u.wantLogged(t, "cannot find out where Redis is", 1)
}

func TestMergeNodeLists(t *testing.T) {
	var lists []nodeList
	for _, text := range []string{
		// b has restarted at a new address and still reports the old one. Only b has met c.
		"b 10.0.0.2:6379@16379 myself,master - 0 0 2 connected 9-16383\n" +
			"a 2001:db8::1:6379@16379,a.test,shard-id=7 master - 0 0 1 connected 0-8\n" +
			"c 10.0.0.3:6379@16379,,tls-port=0 slave b 0 0 2 connected\n",
		"a 2001:db8::1:6379@16379 myself,master - 0 0 1 connected 0-8\n" +
			"b 10.0.0.22:6379@16379 master - 0 0 2 connected 9-16383\n" +
			"h 10.0.0.4:6379@16379 handshake - 0 0 0 disconnected\n" +
			"n :0@0 master,fail,noaddr - 0 0 0 disconnected\n",
		// The others have forgotten f.
		"f :6379@16379 myself,master - 0 0 0 connected\n",
	} {
		list, err := parseNodeList(text, "10.0.0.9")
		must(t, err)
		lists = append(lists, list)
	}
	got := map[string]string{}
	for id, m := range mergeNodeLists(lists) {
		got[id] = strings.Join([]string{m.addr.String(), m.hostname, strconv.FormatBool(m.hasSlots)}, " ")
	}
	want := map[string]string{"a": "[2001:db8::1]:6379 a.test true", "b": "10.0.0.22:6379  true", "c": "10.0.0.3:6379  false"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	for _, text := range []string{"a b c\n", "a nowhere master - 0 0 0 connected\n", "a 6379 master - 0 0 0 connected\n"} {
		if _, err := parseNodeList(text, ""); err == nil {
			t.Errorf("parseNodeList accepts %q", text)
		}
	}
}
