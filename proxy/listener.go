package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/bind"
	"weir/internal/upstream"
	"weir/proxy/internal/sock"
)

const (
	maxAcceptPause = 250 * time.Millisecond
	maxRejections  = 64 // past this many at once, rejected clients get no explanation
)

// A listener starts a session for each client, but for those that are not allowed or are too many.
type listener struct {
	net.Listener
	server   *Server
	config   Listener
	node     *upstream.Node // the cluster node behind it; nil for any primary
	paused   bool           // closed while its node is down; clusterPorts guards it
	clients  atomic.Int64
	errorLog rate.Sometimes
}

func openListener(s *Server, config Listener, node *upstream.Node) (*listener, error) {
	ln, err := bind.Open(config.Address, config.ReusePort, s.inherited)
	if err != nil {
		return nil, err
	}
	return &listener{Listener: ln, server: s, config: config, node: node, errorLog: rate.Sometimes{Interval: 10 * time.Second}}, nil
}

// serve returns when the listener is closed.
func (l *listener) serve() {
	for pause := time.Millisecond; ; {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.errorLog.Do(func() { l.server.log.Error("cannot accept clients; retrying", "error", err) })
			time.Sleep(pause)
			pause = min(2*pause, maxAcceptPause)
			continue
		case !l.allows(conn.RemoteAddr()):
			l.reject(conn, closedDenied, errNotAllowed)
		case l.config.MaxClients > 0 && l.clients.Load() >= int64(l.config.MaxClients):
			l.reject(conn, closedMaxClients, errMaxClients)
		default:
			l.server.start(l, conn)
		}
		pause = time.Millisecond
	}
}

func (l *listener) allows(peer net.Addr) bool {
	tcp, ok := peer.(*net.TCPAddr)
	if !ok || len(l.config.Allow) == 0 {
		return true
	}
	ip := tcp.AddrPort().Addr().Unmap().WithZone("")
	return slices.ContainsFunc(l.config.Allow, func(p netip.Prefix) bool { return p.Contains(ip) })
}

func (l *listener) reject(conn net.Conn, reason closeReason, reply string) {
	s := l.server
	s.metrics.Closed.WithLabelValues(reason.String()).Inc()
	select {
	case s.rejections <- struct{}{}:
		s.background.Go(func() {
			defer context.AfterFunc(s.ctx, func() { conn.Close() })()
			turnAway(l.secure(conn), reply)
			conn.Close()
			<-s.rejections
		})
	default:
		conn.Close()
	}
}

// secure wraps conn in TLS if the listener has it. The handshake comes later.
func (l *listener) secure(conn net.Conn) net.Conn {
	if l.config.TLS == nil {
		return conn
	}
	return tls.Server(conn, cmp.Or(l.config.TLS(), new(tls.Config))) // an empty one fails the handshake
}

// turnAway gives a client its one error, and the time to read it.
func turnAway(conn net.Conn, reply string) {
	conn.SetDeadline(time.Now().Add(linger))
	if _, err := io.WriteString(conn, reply); err == nil {
		sock.CloseWrite(conn)
		_, _ = io.Copy(io.Discard, conn)
	}
}
