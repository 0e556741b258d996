package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/proxy/internal/lane"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/readdress"
	"weir/proxy/internal/sock"
)

const (
	handshakeTimeout = 10 * time.Second

	// linger is how long weir goes on reading from a client that it has hung up
	// on. Closing with input unread resets the connection, which can destroy
	// replies that are still on their way.
	linger = time.Second

	// quietLinger takes its place in a drain, for a client that has all its replies and has
	// sent nothing more. The next weir may be waiting for this one to exit.
	quietLinger = 200 * time.Millisecond

	deliveryPoll = 20 * time.Millisecond
)

var errNoNode = errors.New("no primary is known")

// A session is one client's connection, and its own connection to Redis, on which the client logs in as itself.
//
// That connection ends with the session. Handing it on to the next client would save a dial,
// but it would show: in CLIENT ID, and in who is logged in.
type session struct {
	lifetime
	out      replyWriter
	server   *Server
	listener *listener
	began    time.Duration // uptime
	vacated  atomic.Bool   // it no longer counts as a client

	// Set by connect.
	client, own *sock.Conn
	node        *upstream.Node
	term        context.Context
	addresses   *readdress.Editor // nil unless the upstream is a cluster
	tracker     *pairing.Tracker[lane.Counters]
}

// run starts the forwarder, and is itself the goroutine of the relay.
func (s *session) run() {
	defer s.server.forget(s)
	defer s.cancel()
	defer s.conn.Close()
	defer context.AfterFunc(s.ctx, func() { s.conn.Close() })()
	growStack()
	if connected := s.connect(); !connected {
		return
	}
	own := sock.Bare(s.own.Conn)
	defer context.AfterFunc(s.ctx, func() { own.Close() })()
	defer context.AfterFunc(s.term, func() { s.abort(closedFailover) })()

	server, paired, forwarded := s.server, make(chan struct{}, 1), make(chan struct{})
	reader := new(traffic.Reader) // no field of the session, which the traffic table would then keep alive
	f := &forwarder{
		groups:  groupReporter{traffic: server.traffic, reader: reader},
		refuser: refuser{lengths: server.lengths},
		life:    &s.lifetime, client: s.client, own: s.own.Conn, out: &s.out, tracker: s.tracker, paired: paired, metrics: server.metrics,
		sender: lane.NewClient(s.ctx, server.lanes, s, &s.out, lane.Target{Node: s.node, Term: s.term}, s.own),
		xadds:  rewriter{policies: &server.policy, node: s.node, metrics: server.metrics, log: server.log, traffic: server.traffic, client: s.conn.RemoteAddr()},
	}
	go f.run(forwarded)
	r := &relay{
		life: &s.lifetime, own: s.own, out: &s.out, reader: pairing.NewReader(s.tracker, server.claims.annotates), paired: paired,
		watcher: s, addresses: s.addresses, claims: server.claims, metrics: server.metrics,
		deliveries: deliveryCounter{traffic: server.traffic, reader: reader, claims: server.claims, metrics: server.metrics},
	}
	r.run()

	if first := s.note(closedByUpstream); first {
		s.node.Suspect()
	}
	own.Close()
	if !s.inputEnded.Load() || s.client.Conn != s.conn { // else the close says it all, but TLS has a last word
		s.hangUp(forwarded)
	}
	<-forwarded
	s.tracker.Close(&r.events)
	countUnseen(s.server.metrics, &r.events)
}

// hangUp tells the client that nothing more will come, and gives it time to leave.
func (s *session) hangUp(left <-chan struct{}) {
	sock.CloseWrite(s.client.Conn)
	if s.draining.Load() {
		s.awaitDelivery(left)
		defer time.AfterFunc(quietLinger, s.closeIfQuiet).Stop()
	}
	defer time.AfterFunc(linger, s.cancel).Stop()
	<-left
}

// growStack gives a new goroutine the stack that it will need. Growing costs by the
// depth of the calls at that moment, and would otherwise happen twice, far down.
//
//go:noinline
func growStack() {
	var frame [4 << 10]byte
	runtime.KeepAlive(&frame)
}

func (s *session) closeIfQuiet() {
	if !s.dropping.Load() {
		s.cancel()
	}
}

// vacate frees the client's slot, unless that has been done.
func (s *session) vacate() {
	if already := s.vacated.Swap(true); !already {
		s.listener.clients.Add(-1)
		s.server.metrics.Clients.Dec()
	}
}

// awaitDelivery waits until the client has taken all that was written to it, or has left.
func (s *session) awaitDelivery(left <-chan struct{}) {
	for sock.Undelivered(s.conn) {
		select {
		case <-time.After(deliveryPoll):
		case <-left:
			return
		}
	}
}

// connect completes the client's handshake and dials Redis.
func (s *session) connect() bool {
	client := s.listener.secure(s.conn)
	if secured, ok := client.(*tls.Conn); ok {
		ctx, cancel := context.WithTimeout(s.ctx, handshakeTimeout)
		defer cancel()
		if err := secured.HandshakeContext(ctx); err != nil {
			s.note(closedTLS)
			s.server.log.Debug("TLS handshake failed", "client", s.conn.RemoteAddr().String(), "error", err)
			return false
		}
	}
	own, err := s.dial()
	if err != nil {
		reply := errUnreachable
		if errors.Is(err, upstream.ErrCertificateLogin) {
			reply = errCertificate
		}
		if first := s.note(closedUnreachable); first {
			s.server.dialLog.Do(func() { s.server.log.Error("cannot connect clients to Redis", "error", err) })
		}
		turnAway(client, reply)
		return false
	}
	s.client, s.own = sock.New(client, s.server.yielder), sock.New(own, s.server.yielder)
	s.addresses = s.server.ports.editor(s.node)
	s.out.init(s.client, s.server.metrics.ReplyBytes, func(p []byte) []byte { return s.addresses.Redirects(s.ctx, p) })
	s.tracker = pairing.NewTracker[lane.Counters](s.addresses != nil)
	return true
}

func (s *session) dial() (conn net.Conn, err error) {
	select {
	case <-s.server.upstream.Probed():
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
	nodes := []*upstream.Node{s.listener.node}
	if s.listener.node == nil {
		nodes = s.server.upstream.Primaries()
		if len(nodes) == 0 {
			nodes = s.server.upstream.Nodes() // a cluster with no slots yet
		}
		if up := slices.IndexFunc(nodes, func(n *upstream.Node) bool { return !n.Down() }); up > 0 {
			nodes = nodes[up:] // a frozen one would accept the client, and never answer
		}
	}
	err = errNoNode
	for _, s.node = range nodes {
		if conn, s.term, err = s.node.Dial(s.ctx); err == nil {
			break
		}
	}
	return conn, err
}

func (s *session) notePrimary()      { s.node.NotePrimary() }
func (s *session) PeerHasLeft() bool { return sock.PeerHasLeft(s.conn) }
func (s *session) LaneBroke()        { s.abort(closedLane) }

// EditError acts on an error reply, and keeps it from leading the client around weir; see [lane.Session].
func (s *session) EditError(code string, text []byte) (with []byte, redirect bool) {
	wantsLogin := code == "NOAUTH" || bytes.HasPrefix(text, []byte("ERR Protocol error: unauthenticated"))
	if wantsLogin && s.node.Open() {
		s.node.Suspect()
	}
	if bytes.HasPrefix(text, []byte("ERR Protocol error")) {
		s.note(closedProtocol)
	}
	if s.addresses != nil {
		return nil, readdress.IsRedirect(code)
	}
	// In front of what has only ever been a replica, these errors are no news.
	wraps := code == "EXECABORT" || bytes.HasPrefix(text, []byte("ERR Error running script")) // the latter on 6.2
	readOnly := code == "READONLY" || wraps && bytes.Contains(text, []byte("READONLY"))
	if (readOnly || code == "REDIRECT") && s.node.WasPrimary() {
		s.node.Suspect()
		s.retire(closedDemoted)
	}
	switch {
	case code != "REDIRECT":
		return nil, false
	case s.node.WasPrimary():
		return []byte(errReadOnly), false
	}
	return []byte(errReplica), false
}
