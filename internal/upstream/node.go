package upstream

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/rules"
)

// ErrCertificateLogin means that weir's client certificate alone logs in as a named user.
// Every client that weir carried would have that user's rights without a password.
var ErrCertificateLogin = errors.New("weir's upstream certificate logs in as a Redis user, which every client would inherit; " +
	"use a certificate whose name is no user's, or turn tls-auth-clients-user off")

var (
	errNoPrimary  = errors.New("no Sentinel has named a primary yet")
	errNotPrimary = errors.New("the server that Sentinel names as the primary is a replica")
	errUnverified = errors.New("weir could not yet check whom its upstream certificate logs in as")
)

// probeWait bounds how long a client waits for a probe before it goes ahead without one.
const probeWait = time.Second

// A Node is somewhere to send clients: the plain address, whichever server Sentinel names,
// or one address in a cluster. It is safe for concurrent use.
type Node struct {
	upstream   *Upstream
	current    atomic.Pointer[server]
	wasPrimary atomic.Bool
	hostname   atomic.Value // the string that a cluster member announces
}

func (u *Upstream) newNode(addr string) *Node {
	n := &Node{upstream: u}
	n.current.Store(n.newServer(addr))
	return n
}

// Addr returns the node's current address.
func (n *Node) Addr() string { return n.current.Load().addr }

// Dial opens a connection for a client's traffic: a *net.TCPConn, a *net.UnixConn or a *tls.Conn
// past its handshake, on which nothing has been sent.
//
// The connection must be closed when term ends, which is when Sentinel names another primary
// or the node leaves its cluster. Until then every call returns the same term.
func (n *Node) Dial(ctx context.Context) (conn net.Conn, term context.Context, err error) {
	for {
		s := n.current.Load()
		if conn, err = s.dialForClient(ctx); err == nil {
			return conn, s.term, nil
		}
		if n.current.Load() == s { // else a failover overtook the dial
			return nil, nil, err
		}
	}
}

// Server returns what is known of Redis at the moment now, which must come from time.Now.
// It takes no lock and allocates nothing.
func (n *Node) Server(now time.Time) rules.Server {
	f := n.current.Load().facts.Load()
	known := f.capabilities
	known.Now = f.clock.at(now)
	return known
}

// Open reports whether the node is known to serve clients that have not logged in.
// It can lag by ten seconds, or less after Suspect.
func (n *Node) Open() bool { return n.current.Load().facts.Load().access.open }

// Down reports whether the node's last probe failed. A node that has yet to be probed is neither up nor down.
func (n *Node) Down() bool { return n.current.Load().facts.Load().down }

// WasPrimary reports whether this node has ever been seen as a primary.
func (n *Node) WasPrimary() bool { return n.wasPrimary.Load() }

// NotePrimary records that the node has acted as a primary.
func (n *Node) NotePrimary() {
	if !n.wasPrimary.Load() { // spares the cache line on the hot path
		n.wasPrimary.Store(true)
	}
}

// Suspect has the node probed soon, on a new connection. It never blocks.
func (n *Node) Suspect() { n.current.Load().reprobe.request() }

// Status returns what the last probe found. The caller must not change Denied.
func (n *Node) Status() Status { return n.current.Load().facts.Load().status }

// Client returns a RESP2 client that logs in as weir and never retries. The Node closes it
// when the server's term ends or the login changes, so ask again for each job.
func (n *Node) Client(db int) *redis.Client { return n.current.Load().client(db) }
