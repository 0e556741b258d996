package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"weir/internal/upstream"
	"weir/proxy/internal/readdress"
	"weir/proxy/internal/sock"
	"weir/resp"
)

const (
	handshakeTimeout = 10 * time.Second

	// linger is how long weir goes on reading from a client that it has hung up
	// on. Closing with input unread resets the connection, which can destroy
	// replies that are still on their way.
	linger = time.Second

	deliveryPoll = 100 * time.Millisecond
)

var errNoNode = errors.New("no primary is known")

// A session is one client's connection, and its own connection to Redis.
type session struct {
	server   *Server
	listener *listener
	conn     net.Conn        // the client's, beneath any TLS
	ctx      context.Context // ends when both connections must close at once
	cancel   context.CancelFunc

	// Set by connect.
	client, own *sock.Conn
	node        *upstream.Node
	term        context.Context
	addresses   *readdress.Editor // nil unless the upstream is a cluster

	out    outlet
	ledger ledger
	paired chan struct{} // signalled when the relay has paired more replies, and when it ends

	riding atomic.Int64  // commands on a lane whose replies have yet to reach out
	landed chan struct{} // signalled when that falls to 0

	reason   atomic.Uint32 // the first closeReason given
	retiring atomic.Bool   // forward nothing after the current transaction
	hungUp   atomic.Bool   // the own connection has ended, so forward nothing at all
}

func newSession(l *listener, conn net.Conn) *session {
	s := &session{server: l.server, listener: l, conn: conn, paired: make(chan struct{}, 1), landed: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *session) run() {
	defer s.server.forget(s)
	defer s.conn.Close()
	defer s.cancel()
	context.AfterFunc(s.ctx, func() { s.conn.Close() })
	if !s.connect() {
		return
	}
	own := sock.Bare(s.own.Conn)
	context.AfterFunc(s.ctx, func() { own.Close() })
	defer context.AfterFunc(s.term, func() { s.abort(closedFailover) })()

	forwarded := make(chan struct{})
	go newForwarder(s).run(forwarded)
	newRelay(s).run()

	if s.note(closedByUpstream) {
		s.node.Suspect()
	}
	own.Close()
	sock.CloseWrite(s.client.Conn)
	if s.server.draining.Load() {
		s.awaitDelivery(forwarded)
	}
	timer := time.AfterFunc(linger, s.cancel)
	<-forwarded
	timer.Stop()
	s.ledger.close()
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

// giveUp ends a session whose commands are being dropped, even if replies are stuck on
// their way: a client that only writes would never learn that it writes in vain.
// A drain has a deadline of its own.
func (s *session) giveUp() {
	if !s.server.draining.Load() {
		s.abort(closedByUpstream)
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
		if s.note(closedUnreachable) {
			s.server.dialLog.Do(func() { s.server.log.Error("cannot connect clients to Redis", "error", err) })
		}
		turnAway(client, reply)
		return false
	}
	s.client, s.own = sock.New(client, s.server.yielder), sock.New(own, s.server.yielder)
	s.addresses = s.server.ports.editor(s.node)
	s.out.init(s.client, s.server.metrics.ReplyBytes, func(p []byte) []byte { return s.addresses.Redirects(s.ctx, p) })
	s.ledger.init(s.server.metrics, s.server.ports != nil)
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
		if nodes = s.server.upstream.Primaries(); len(nodes) == 0 {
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

// note records why the session ends, and reports whether that is the first reason.
func (s *session) note(reason closeReason) bool {
	return s.reason.CompareAndSwap(uint32(stillOpen), uint32(reason))
}

// abort closes both connections now.
func (s *session) abort(reason closeReason) {
	s.note(reason)
	s.cancel()
}

// retire closes the session once its replies are delivered and it is outside a
// transaction. It does not wait.
func (s *session) retire(reason closeReason) {
	s.note(reason)
	if !s.retiring.Swap(true) {
		s.conn.SetReadDeadline(time.Now()) // wakes the forwarder, or ends a handshake
	}
}

// signal wakes whoever waits on c, now or next. c must have room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// editError acts on an error reply, and returns what the client must get in its
// place so as not to be led around weir; nil if it may pass. It never waits, and so
// leaves a cluster's redirects to clusterPorts.
func (s *session) editError(code string, t *resp.Token) []byte {
	wantsLogin := code == "NOAUTH" || bytes.HasPrefix(t.Text, []byte("ERR Protocol error: unauthenticated"))
	if wantsLogin && s.node.Open() {
		s.node.Suspect()
	}
	if bytes.HasPrefix(t.Text, []byte("ERR Protocol error")) {
		s.note(closedProtocol)
	}
	if s.server.ports != nil {
		return nil
	}
	// In front of what has only ever been a replica, these errors are no news.
	wraps := code == "EXECABORT" || bytes.HasPrefix(t.Text, []byte("ERR Error running script")) // the latter on 6.2
	readOnly := code == "READONLY" || wraps && bytes.Contains(t.Text, []byte("READONLY"))
	if (readOnly || code == "REDIRECT") && s.node.WasPrimary() {
		s.node.Suspect()
		s.retire(closedDemoted)
	}
	switch {
	case code != "REDIRECT":
		return nil
	case s.node.WasPrimary():
		return []byte(errReadOnly)
	}
	return []byte(errReplica)
}

func (s *session) isRedirect(code string) bool {
	return s.addresses != nil && readdress.IsRedirect(code)
}
