package proxy

import (
	"context"
	"sync"
	"time"

	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
)

const (
	maxLanes   = 256
	retryAfter = 5 * time.Second // between attempts to open a lane that could not be opened
)

// A route is all that an XADD's outcome depends on, besides the command itself.
type route struct {
	node *upstream.Node
	term context.Context
	peer string // the address that the node's name led to
	pairing.Identity
}

// A lanePool holds a lane for each route in use. A lane lasts as long as it has riders.
type lanePool struct {
	server *Server

	mu      sync.Mutex
	byRoute map[route]*lane // the lanes that take new riders
	count   int             // retired ones included
}

func newLanePool(s *Server) *lanePool { return &lanePool{server: s, byRoute: make(map[route]*lane)} }

// join returns the lane for a session, which may still be opening; nil if there
// are too many. The caller must leave it.
func (p *lanePool) join(s *session, id *pairing.Identity) *lane {
	r := route{s.node, s.term, s.own.RemoteAddr().String(), *id}
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.byRoute[r]
	if l == nil || l.hasEnded() {
		if p.count == maxLanes {
			return nil
		}
		l = newLane(p.server, r)
		p.byRoute[r] = l
		p.count++
		p.server.background.Go(l.run)
	}
	l.riders++
	return l
}

func (p *lanePool) leave(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.riders--; l.riders > 0 {
		return
	}
	if p.byRoute[l.route] == l {
		delete(p.byRoute, l.route)
	}
	p.count--
	l.cancel()
}
