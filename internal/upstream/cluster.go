package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	listTimeout = 2 * time.Second

	// Every member describes every other, so a larger cluster is read less often.
	// A probe that finds a change, and Refresh, have it read at once.
	clusterInterval   = time.Second
	intervalPerMember = 100 * time.Millisecond
)

// A cluster keeps an Upstream's roster current.
type cluster struct {
	upstream *Upstream
	members  map[string]member // by ID
	nodes    map[string]*Node  // by address; a node that leaves stays here, in case it returns
}

func (u *Upstream) followCluster(ctx context.Context, discovered func()) {
	c := &cluster{upstream: u, nodes: map[string]*Node{}}
	u.rediscover.run(ctx, func(bool) time.Duration {
		lists, err := c.askMembers(ctx)
		if ctx.Err() != nil {
			return 0
		}
		u.noteDiscovery(err)
		if err == nil {
			c.adopt(ctx, mergeNodeLists(lists))
		}
		discovered()
		return max(clusterInterval, time.Duration(len(c.members))*intervalPerMember)
	})
}

// askMembers asks the members that are up, and the seeds if no member with slots answers.
func (c *cluster) askMembers(ctx context.Context) ([]nodeList, error) {
	u := c.upstream
	reachable := slices.DeleteFunc(u.Nodes(), func(n *Node) bool { return !n.Status().Up })
	lists, _ := askEach(ctx, reachable, func(ctx context.Context, n *Node) (nodeList, error) {
		return readNodeList(ctx, n.Client(0), n.Addr())
	})
	// An address can pass to a node of some other cluster.
	lists = slices.DeleteFunc(lists, func(list nodeList) bool { return c.members[list.self.id].id == "" })
	if slices.ContainsFunc(lists, nodeList.fromOwner) {
		return lists, nil
	}

	seeded, failures := askEach(ctx, u.config.Seeds, func(ctx context.Context, seed string) (nodeList, error) {
		e := u.endpoint(seed)
		client, hangUp := e.connect(ctx, e.options(0))
		defer hangUp()
		list, err := readNodeList(ctx, client, seed)
		if err != nil {
			return nodeList{}, fmt.Errorf("CLUSTER NODES on %s: %s", seed, e.describeFirst(err))
		}
		return list, nil
	})
	lists = append(lists, seeded...)
	if len(lists) == 0 {
		return nil, errors.New(strings.Join(failures, "; "))
	}
	return lists, nil
}

// askEach asks all the sources at once.
func askEach[Source any](ctx context.Context, sources []Source, ask func(context.Context, Source) (nodeList, error)) (lists []nodeList, failures []string) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	answers, errs := make([]nodeList, len(sources)), make([]error, len(sources))
	var wg sync.WaitGroup
	for i, source := range sources {
		wg.Go(func() { answers[i], errs[i] = ask(ctx, source) })
	}
	wg.Wait()
	for i, err := range errs {
		if err != nil {
			failures = append(failures, err.Error())
		} else {
			lists = append(lists, answers[i])
		}
	}
	return lists, failures
}

// adopt publishes a new roster, and begins and ends the terms of nodes that joined and left.
func (c *cluster) adopt(ctx context.Context, members map[string]member) {
	u := c.upstream
	c.members = members
	before, next := u.roster.Load(), c.roster()
	for _, n := range next.nodes {
		if !slices.Contains(before.nodes, n) {
			u.log.Info("found a cluster node", "address", n.Addr())
			s := n.newServer(n.Addr())
			n.current.Swap(s).endTerm()
			u.watch(ctx, s)
		}
	}
	u.roster.Store(next)
	for _, n := range before.nodes {
		if !slices.Contains(next.nodes, n) {
			u.log.Info("a node has left the cluster", "address", n.Addr())
			n.current.Load().endTerm()
		}
	}
	if !slices.Equal(before.nodes, next.nodes) {
		u.changed.wake()
	}
}

func (c *cluster) roster() *roster {
	r := &roster{names: map[hostPort]*Node{}}
	for _, m := range slices.SortedFunc(maps.Values(c.members), byAddress) {
		n := c.nodes[m.addr.String()]
		if n == nil {
			n = c.upstream.newNode(m.addr.String())
			c.nodes[m.addr.String()] = n
		}
		n.hostname.Store(m.hostname)
		r.nodes = append(r.nodes, n)
		if m.hasSlots {
			r.primaries = append(r.primaries, n)
		}
		for _, port := range m.ports {
			for _, host := range []string{m.addr.host, m.hostname, ""} {
				r.name(hostPort{host, port}, n)
			}
		}
	}
	// A node that was reset is listed under its old ID and its new one for a while.
	r.nodes, r.primaries = slices.Compact(r.nodes), slices.Compact(r.primaries)
	return r
}

// name makes a node known by a name. A name that two nodes share finds neither.
func (r *roster) name(name hostPort, n *Node) {
	if other, taken := r.names[name]; taken && other != n {
		n = nil
	}
	r.names[name] = n
}

func byAddress(a, b member) int {
	return cmp.Or(cmp.Compare(a.addr.host, b.addr.host), cmp.Compare(a.addr.port, b.addr.port), cmp.Compare(a.id, b.id))
}
