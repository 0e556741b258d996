package lane

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/metrics"
	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
)

const (
	maxLanes   = 256             // that take commands; one that WAIT has sealed takes no place
	retryAfter = 5 * time.Second // between attempts to open a lane that could not be opened
)

// A Node is somewhere to connect to. *upstream.Node is one.
type Node interface {
	Dial(ctx context.Context) (conn net.Conn, term context.Context, err error)
	Status() upstream.Status
}

// A Target is what a client's own connection leads to: a node, during one term. A term ends
// when the node's server is no longer the primary, or has left the cluster.
type Target struct {
	Node Node
	Term context.Context
}

// A route is all that the outcome of a command on a lane depends on, besides the command itself:
// the server, the login, the database and the protocol. A lane serves one route.
type route struct {
	Target
	peer string // the address that the node's name led to
	pairing.Identity
}

// A group is the clients of one route, and their lanes. The pool's lock guards it.
type group struct {
	route       route
	clients     int
	turns       uint64 // batches that have found no lane
	current     *lane  // takes new clients; may be nil
	mergeTarget *lane  // the sealed lane that answers WAIT for the merged ones; may be nil
}

// A membership is one client's place in a group.
type membership struct {
	group *group
	lane  *lane  // nil until it has joined one
	turn  uint64 // its latest; 0 before the first
}

// A Pool holds a lane for each route that clients share. A lane lasts as long as it has clients.
type Pool struct {
	log     *slog.Logger
	metrics *metrics.Metrics
	yielder *sock.Yielder
	clock   func() time.Duration
	running *sync.WaitGroup
	fullLog rate.Sometimes

	mu      sync.Mutex
	groups  map[route]*group
	current int // groups that have a current lane
}

// NewPool returns an empty pool. clock is the one that requests are stamped with.
// running is done once every client has left, and the lanes' goroutines have ended.
func NewPool(log *slog.Logger, m *metrics.Metrics, yielder *sock.Yielder, clock func() time.Duration, running *sync.WaitGroup) *Pool {
	return &Pool{
		log: log, metrics: m, yielder: yielder, clock: clock, running: running,
		fullLog: rate.Sometimes{Interval: time.Hour}, groups: make(map[route]*group),
	}
}

// enter returns a client's membership of a route's group. The caller must leave it.
func (p *Pool) enter(r route) membership {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.groups[r]
	if g == nil {
		g = &group{route: r}
		p.groups[r] = g
	}
	g.clients++
	return membership{group: g}
}

// join gives a member that has a batch to send its group's lane, which may still be opening.
// If there is none, it opens one once clients take turns: a lane gains nothing for one at a time.
func (p *Pool) join(m *membership) {
	if full := p.tryJoin(m); full {
		p.fullLog.Do(func() {
			p.log.Warn("every lane is taken, so further users and databases get none, and cost Redis more", "lanes", maxLanes)
		})
	}
}

func (p *Pool) tryJoin(m *membership) (full bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := m.group
	if g.current != nil && g.current.hasEnded() {
		p.displace(g.current)
	}
	if g.current == nil {
		shared := m.turn != 0 && m.turn != g.turns && g.clients > 1
		g.turns++
		m.turn = g.turns
		if !shared || p.current == maxLanes {
			return shared
		}
		g.current = newLane(p, g)
		p.current++
		p.running.Go(g.current.run)
	}
	m.lane = g.current
	m.lane.clients.Add(1)
	return false
}

func (p *Pool) leave(m membership) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.lane != nil {
		l := m.lane.afterMerge()
		l.clients.Add(-1)
		p.closeIfUnused(l)
	}
	m.group.clients--
	if m.group.clients == 0 {
		delete(p.groups, m.group.route)
	}
}

// beginWait returns the sealed lane that answers WAIT for the writes on l. It stays open until endWait.
func (p *Pool) beginWait(l *lane) *lane {
	l.advance(sealed) // a WAIT there would hold up other clients' commands
	p.mu.Lock()
	defer p.mu.Unlock()
	p.displace(l)
	l = l.afterMerge()
	l.waiters++
	return l
}

// endWait keeps sealed lanes from piling up under idle clients, any of which may WAIT again.
// Of two such lanes, the one that wrote later can answer for both.
func (p *Pool) endWait(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.waiters--
	switch g := l.group; {
	case l.merged || l == g.mergeTarget || l.history.Load() == nil:
	case g.mergeTarget == nil:
		g.mergeTarget = l
	case l.covers(g.mergeTarget):
		earlier := g.mergeTarget
		g.mergeTarget = l
		p.merge(earlier)
	case g.mergeTarget.covers(l):
		p.merge(l)
	}
	p.closeIfUnused(l)
}

// merge hands l's clients to its group's merge target.
func (p *Pool) merge(l *lane) {
	l.group.mergeTarget.clients.Add(l.clients.Swap(0))
	l.merged = true
	p.closeIfUnused(l)
}

// displace makes room for another lane, if l is its group's current one.
func (p *Pool) displace(l *lane) {
	if l.group.current == l {
		l.group.current = nil
		p.current--
	}
}

func (p *Pool) closeIfUnused(l *lane) {
	if l.clients.Load() > 0 || l.waiters > 0 {
		return
	}
	p.displace(l)
	if l.group.mergeTarget == l {
		l.group.mergeTarget = nil
	}
	l.cancel()
}
