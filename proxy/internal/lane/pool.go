package lane

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
)

const (
	maxLanes   = 256
	retryAfter = 5 * time.Second // between attempts to open a lane that could not be opened
)

// A Node is somewhere to connect to. *upstream.Node is one.
type Node interface {
	Dial(ctx context.Context) (conn net.Conn, term context.Context, err error)
	Status() upstream.Status
}

// A Target is a node during one term: what a client's own connection leads to.
type Target struct {
	Node Node
	Term context.Context
}

// A route is all that an XADD's outcome depends on, besides the command itself.
type route struct {
	Target
	peer string // the address that the node's name led to
	pairing.Identity
}

// A Pool holds a lane for each route in use. A lane lasts as long as it has clients.
type Pool struct {
	log     *slog.Logger
	yielder *sock.Yielder
	clock   func() time.Duration
	running *sync.WaitGroup

	mu      sync.Mutex
	byRoute map[route]*lane // the lanes that take new clients
	count   int             // sealed ones included
}

// NewPool returns an empty pool. clock is the one that requests are stamped with.
// running is done once every client has left, and the lanes' goroutines have ended.
func NewPool(log *slog.Logger, yielder *sock.Yielder, clock func() time.Duration, running *sync.WaitGroup) *Pool {
	return &Pool{log: log, yielder: yielder, clock: clock, running: running, byRoute: make(map[route]*lane)}
}

// Len returns the number of lanes that have clients.
func (p *Pool) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count
}

// join returns the lane for a route, which may still be opening; nil if there
// are too many. The caller must leave it.
func (p *Pool) join(r route) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.byRoute[r]
	if l == nil || l.hasEnded() {
		if p.count == maxLanes {
			return nil
		}
		l = &lane{pool: p, route: r, wake: make(chan struct{}, 1), queries: make(map[string]*waitQuery)}
		l.ctx, l.cancel = context.WithCancel(context.Background())
		p.byRoute[r] = l
		p.count++
		p.running.Go(l.run)
	}
	l.clients++
	return l
}

func (p *Pool) leave(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.clients--
	if l.clients > 0 {
		return
	}
	if p.byRoute[l.route] == l {
		delete(p.byRoute, l.route)
	}
	p.count--
	l.cancel()
}
