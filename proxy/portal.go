package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/upstream"
)

// refreshTimeout bounds the search for a node that a reply names. Tests change it.
var refreshTimeout = time.Second

var (
	errOutOfPorts  = errors.New("no port is left")
	errNoSuchNode  = errors.New("not a node of the cluster")
	errNotNodeList = errors.New("not a list of nodes")
)

// A portal gives each node of a cluster a listener, and knows which port stands for which.
type portal struct {
	server   *Server
	cluster  Cluster
	template Listener
	bindHost string
	errorLog rate.Sometimes

	mu     sync.Mutex // every redirect needs it, so nothing is logged under it
	gates  map[*upstream.Node]*gate
	owners map[int]string // the address of the node that each port was last given to
	closed bool
}

func newPortal(s *Server, cluster Cluster, template Listener) (*portal, error) {
	host, _, err := net.SplitHostPort(template.Address)
	if err != nil || host == "unix" {
		return nil, fmt.Errorf("in front of a cluster the first listener must be TCP, not %q", template.Address)
	}
	return &portal{
		server: s, cluster: cluster, template: template, bindHost: host,
		errorLog: rate.Sometimes{Interval: 10 * time.Second},
		gates:    make(map[*upstream.Node]*gate), owners: make(map[int]string),
	}, nil
}

// follow keeps the listeners in step with the cluster until the server stops.
func (p *portal) follow() {
	for {
		changed := p.server.upstream.Changed()
		node, err := p.mirrorNodes()
		if err != nil {
			p.errorLog.Do(func() {
				p.server.log.Error("cannot listen for a cluster node again", "node", node.Addr(), "error", err)
			})
		}
		// Primaries come first, in case the ports run out.
		for _, node := range slices.Concat(p.server.upstream.Primaries(), p.server.upstream.Nodes()) {
			_, _ = p.port(node) // it logs the failure
		}
		select {
		case <-changed:
		case <-time.After(time.Second): // a port that could not be bound may be free by now
		case <-p.server.ctx.Done():
			return
		}
	}
}

// mirrorNodes closes the listeners of nodes that have left or are down, and opens them for those
// that are back. A refused dial, unlike an error reply, makes a client look for the new primary.
// It returns the last node whose listener could not be opened, and why.
func (p *portal) mirrorNodes() (failed *upstream.Node, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	nodes := p.server.upstream.Nodes()
	for node, g := range p.gates {
		switch {
		case !slices.Contains(nodes, node):
			g.Close()
			delete(p.gates, node)
		case node.Down():
			g.Close()
			g.paused = true
		case g.paused && !p.closed:
			reopened, err := openGate(p.server, g.config, node)
			if err != nil {
				failed, cause = node, err
				continue
			}
			p.gates[node] = reopened
			p.server.background.Go(reopened.serve)
		}
	}
	return failed, cause
}

func (p *portal) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, g := range p.gates {
		g.Close()
	}
}

// resolve returns weir's port for an address in a reply from a node. Only members
// of the cluster get one: a script can make a reply name any address it likes.
func (p *portal) resolve(ctx context.Context, from *upstream.Node, host string, port int) (int, error) {
	node := p.lookup(from, host, port)
	if node == nil {
		ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		p.server.upstream.Refresh(ctx)
		if node = p.lookup(from, host, port); node == nil {
			return 0, errNoSuchNode
		}
	}
	return p.port(node)
}

// lookup finds a member. Where Redis leaves the host open, as it does behind a
// load balancer, that is the one with this port: on from's host, or else on any.
func (p *portal) lookup(from *upstream.Node, host string, port int) *upstream.Node {
	u := p.server.upstream
	if host != "" && host != "?" {
		return u.Lookup(host, port)
	}
	host, _, _ = net.SplitHostPort(from.Addr())
	return cmp.Or(u.Lookup(host, port), u.Lookup("", port))
}

// port returns the port of a node's listener, opening one if need be.
func (p *portal) port(node *upstream.Node) (int, error) {
	g, opened, err := p.gateFor(node)
	switch {
	case errors.Is(err, errNoSuchNode):
		return 0, err
	case err != nil:
		p.errorLog.Do(func() {
			p.server.log.Error("no port is left for a cluster node; clients that need it get an error",
				"node", node.Addr(), "error", err, "fix", "widen ports in the cluster block, and restart")
		})
		return 0, errOutOfPorts
	case opened:
		p.server.log.Info("listening for a cluster node", "node", node.Addr(), "address", g.config.Address)
	}
	return g.Addr().(*net.TCPAddr).Port, nil
}

// gateFor returns a node's listener, and whether it had to be opened.
func (p *portal) gateFor(node *upstream.Node) (g *gate, opened bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.gates[node]; known != nil {
		return known, false, nil
	}
	if p.closed {
		return nil, false, errNoSuchNode
	}
	err = errOutOfPorts
	for _, port := range p.candidates(node.Addr()) {
		config := p.template
		config.Address = net.JoinHostPort(p.bindHost, strconv.Itoa(port))
		g, err = openGate(p.server, config, node)
		if err != nil {
			continue
		}
		p.gates[node], p.owners[port] = g, node.Addr()
		p.server.background.Go(g.serve)
		return g, true, nil
	}
	return nil, false, err
}

// candidates lists the ports that a node may get: the one it had, then unused
// ones, and last those of nodes that have left.
func (p *portal) candidates(addr string) []int {
	present := make(map[string]bool)
	for node := range p.gates {
		present[node.Addr()] = true
	}
	var own, unused, vacated []int
	for port := p.cluster.FirstPort; port <= p.cluster.LastPort; port++ {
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
