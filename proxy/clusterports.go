package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/bind"
	"weir/internal/upstream"
	"weir/proxy/internal/readdress"
)

// refreshTimeout bounds the search for a node that a reply names. Tests change it.
var refreshTimeout = time.Second

var errNoSuchNode = errors.New("not a node of the cluster")

// clusterPorts gives each node of a cluster a listener, and knows which port stands for which.
type clusterPorts struct {
	server    *Server
	cluster   Cluster
	template  Listener
	inherited []string // the addresses in the range that have an inherited socket
	errorLog  rate.Sometimes

	mu        sync.Mutex // every redirect needs it, so nothing is logged under it
	listeners map[*upstream.Node]*listener
	owners    map[int]string          // the address of the node that each port was last given to
	vacant    map[string]net.Listener // by address, the inherited ports with no live node
	closed    bool
}

func newClusterPorts(s *Server, cluster Cluster, template Listener) (*clusterPorts, error) {
	host, _, err := net.SplitHostPort(template.Address)
	if err != nil || host == "unix" {
		return nil, fmt.Errorf("in front of a cluster the first listener must be TCP, not %q", template.Address)
	}
	p := &clusterPorts{
		server: s, cluster: cluster, template: template,
		errorLog:  rate.Sometimes{Interval: 10 * time.Second},
		listeners: make(map[*upstream.Node]*listener), owners: make(map[int]string), vacant: make(map[string]net.Listener),
	}
	for port := cluster.FirstPort; port <= cluster.LastPort; port++ {
		if address := p.address(port); s.inherited.Has(address) {
			p.inherited = append(p.inherited, address)
		}
	}
	return p, nil
}

func (p *clusterPorts) address(port int) string { return bind.WithPort(p.template.Address, port) }

func (p *clusterPorts) size() int { return p.cluster.LastPort - p.cluster.FirstPort + 1 }

// passedOn reports whether the ports stay open from one weir to the next. A port should then stand for the
// same node in both, so its choice depends on nothing but the nodes' addresses, and on others' as little as can be.
func (p *clusterPorts) passedOn() bool { return p.template.ReusePort || p.inherited != nil }

// follow keeps the listeners in step with the cluster until the server stops.
func (p *clusterPorts) follow() {
	probed := p.server.upstream.Probed() // nil once it has been
	for {
		changed := p.server.upstream.Changed()
		node, err := p.mirrorNodes()
		if err != nil {
			p.errorLog.Do(func() {
				p.server.log.Error("cannot listen for a cluster node again", "node", node.Addr(), "error", err)
			})
		}
		p.assign()
		if probed == nil { // until then, clients may be waiting for nodes that weir has yet to find
			p.resetVacant()
		}
		select {
		case <-probed:
			probed = nil
		case <-changed:
		case <-time.After(time.Second): // a port that could not be bound may be free by now
		case <-p.server.ctx.Done():
			return
		}
	}
}

// assign gives a port to each node that has none.
func (p *clusterPorts) assign() {
	nodes := p.server.upstream.Nodes()
	if !p.passedOn() || len(nodes) > p.size() {
		nodes = slices.Concat(p.server.upstream.Primaries(), nodes) // in case the ports run out
	}
	for _, node := range nodes {
		_, _ = p.port(node) // it logs the failure
	}
}

// mirrorNodes closes the listeners of nodes that have left or are down, and opens them for those
// that are back. A refused dial, unlike an error reply, makes a client look for the new primary.
// It returns the last node whose listener could not be opened, and why.
func (p *clusterPorts) mirrorNodes() (failed *upstream.Node, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	nodes := p.server.upstream.Nodes()
	for node, l := range p.listeners {
		switch {
		case !slices.Contains(nodes, node):
			l.Close()
			delete(p.listeners, node)
		case node.Down():
			l.Close()
			l.paused = true
		case l.paused && !p.closed:
			if _, err := p.open(l.config, node); err != nil {
				failed, cause = node, err
			}
		}
	}
	return failed, cause
}

// resetVacant resets the clients of each inherited port that has no live node behind it. weir cannot make
// such a port refuse them, and they would wait there instead of looking for the node's successor.
func (p *clusterPorts) resetVacant() {
	p.mu.Lock()
	defer p.mu.Unlock()
	served := make(map[string]bool)
	for _, l := range p.listeners {
		served[l.config.Address] = !l.paused
	}
	for _, address := range p.inherited {
		if p.closed || served[address] || p.vacant[address] != nil {
			continue
		}
		if l, err := bind.Open(address, false, p.server.inherited); err == nil { // else the next round tries again
			p.vacant[address] = l
			p.server.accepting.Go(func() { resetClients(l) })
		}
	}
}

// resetClients returns when l is closed.
func resetClients(l net.Listener) {
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(maxAcceptPause)
		default:
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn.Close()
		}
	}
}

// open starts serving a node's clients. The caller holds mu.
func (p *clusterPorts) open(config Listener, node *upstream.Node) (*listener, error) {
	l, err := openListener(p.server, config, node)
	if err != nil {
		return nil, err
	}
	if vacant := p.vacant[config.Address]; vacant != nil {
		vacant.Close()
		delete(p.vacant, config.Address)
	}
	p.listeners[node] = l
	p.server.accepting.Go(l.serve)
	return l, nil
}

// stop ends the opening of listeners, and returns those that the caller must close.
func (p *clusterPorts) stop() []net.Listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	open := slices.Collect(maps.Values(p.vacant))
	for _, l := range p.listeners {
		open = append(open, l.Listener)
	}
	return open
}

// editor returns what rewrites the addresses in a node's replies; nil if p is.
func (p *clusterPorts) editor(from *upstream.Node) *readdress.Editor {
	if p == nil {
		return nil
	}
	return &readdress.Editor{
		Host: p.cluster.AdvertiseHost, TLS: p.template.TLS != nil, Timeout: refreshTimeout,
		Port: func(ctx context.Context, host string, port int) (int, error) { return p.resolve(ctx, from, host, port) },
	}
}

// resolve returns weir's port for an address in a reply from a node. Only members
// of the cluster get one: a script can make a reply name any address it likes.
func (p *clusterPorts) resolve(ctx context.Context, from *upstream.Node, host string, port int) (int, error) {
	node := p.lookup(from, host, port)
	if node == nil {
		p.server.upstream.Refresh(ctx)
		node = p.lookup(from, host, port)
	}
	if node == nil {
		return 0, errNoSuchNode
	}
	return p.port(node)
}

// lookup finds a member. Where Redis leaves the host open, as it does behind a
// load balancer, that is the one with this port: on from's host, or else on any.
func (p *clusterPorts) lookup(from *upstream.Node, host string, port int) *upstream.Node {
	u := p.server.upstream
	if host != "" && host != "?" {
		return u.Lookup(host, port)
	}
	host, _, _ = net.SplitHostPort(from.Addr())
	return cmp.Or(u.Lookup(host, port), u.Lookup("", port))
}

// port returns the port of a node's listener, opening one if need be.
func (p *clusterPorts) port(node *upstream.Node) (int, error) {
	l, opened, err := p.listenerFor(node)
	switch {
	case errors.Is(err, errNoSuchNode):
		return 0, err
	case err != nil:
		p.errorLog.Do(func() {
			p.server.log.Error("no port is left for a cluster node; clients that need it get an error",
				"node", node.Addr(), "error", err, "fix", "widen ports in the cluster block, and restart")
		})
		return 0, readdress.ErrNoPort
	case opened:
		p.server.log.Info("listening for a cluster node", "node", node.Addr(), "address", l.config.Address)
	}
	return l.Addr().(*net.TCPAddr).Port, nil
}

// listenerFor returns a node's listener, and whether it had to be opened.
func (p *clusterPorts) listenerFor(node *upstream.Node) (l *listener, opened bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.listeners[node]; known != nil {
		return known, false, nil
	}
	if p.closed {
		return nil, false, errNoSuchNode
	}
	err = readdress.ErrNoPort
	for _, port := range p.candidates(node.Addr()) {
		config := p.template
		config.Address = p.address(port)
		l, err = p.open(config, node)
		if err != nil {
			continue
		}
		p.owners[port] = node.Addr()
		return l, true, nil
	}
	return nil, false, err
}

// candidates lists the ports that a node may get: the one it had, then unused
// ones, and last those of nodes that have left.
func (p *clusterPorts) candidates(addr string) []int {
	present := make(map[string]bool)
	for node := range p.listeners {
		present[node.Addr()] = true
	}
	var start int
	if p.passedOn() {
		start = int(crc32.ChecksumIEEE([]byte(addr)) % uint32(p.size())) // another hash would renumber the nodes in an upgrade
	}
	var own, unused, vacated []int
	for i := range p.size() {
		port := p.cluster.FirstPort + (start+i)%p.size()
		switch owner := p.owners[port]; {
		case owner == addr:
			own = append(own, port)
		case owner == "":
			unused = append(unused, port)
		case !present[owner]:
			vacated = append(vacated, port)
		}
	}
	return slices.Concat(own, unused, vacated)
}
