package proxy

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// A closeReason says why a client's connection ended.
type closeReason uint32

const (
	stillOpen         closeReason = iota
	closedByClient                // or it sent QUIT
	closedByUpstream              // Redis closed the connection, or it broke
	closedProtocol                // Redis closed it after a protocol error
	closedUnreachable             // Redis could not be dialled
	closedDenied
	closedMaxClients
	closedTLS // the handshake failed
	closedDrain
	closedDemoted   // Redis answered READONLY
	closedFailover  // the server is no longer the primary, or left the cluster
	closedLane      // a lane broke under the client's commands
	closedUntracked // replies had to be edited, and could not be paired
)

func (r closeReason) String() string {
	return [...]string{"", "client", "upstream", "protocol", "unreachable", "denied", "max_clients",
		"tls", "drain", "demoted", "failover", "lane", "untracked"}[r]
}

// A lifetime is how the parts of a session end it, and learn that it is ending. It is safe for concurrent use.
type lifetime struct {
	conn     net.Conn        // the client's, beneath any TLS
	ctx      context.Context // ends when both connections must close at once
	cancel   context.CancelFunc
	draining *atomic.Bool // the server's

	reason   atomic.Uint32 // the first closeReason given
	retiring atomic.Bool   // forward nothing after the current transaction
	hungUp   atomic.Bool   // the own connection has ended, so forward nothing at all
	sealed   atomic.Bool   // it is retiring, and has forwarded its last request
	dropping atomic.Bool   // the client has sent more than that

	inputEnded atomic.Bool // the client has stopped writing, and all that it wrote has been read

	// The forwarder's wait for Redis, during which it does not read from the client; and the relay's.
	sending, listening stopwatch
}

// silence returns how long both directions have been waiting for Redis.
func (l *lifetime) silence(now time.Duration) time.Duration {
	return min(l.sending.elapsed(now), l.listening.elapsed(now))
}

// note records why the session ends, and reports whether that is the first reason.
func (l *lifetime) note(reason closeReason) bool {
	return l.reason.CompareAndSwap(uint32(stillOpen), uint32(reason))
}

// abort closes both connections now.
func (l *lifetime) abort(reason closeReason) {
	l.note(reason)
	l.cancel()
}

// retire closes the session once its replies are delivered and it is outside a
// transaction. It does not wait.
func (l *lifetime) retire(reason closeReason) {
	l.note(reason)
	already := l.retiring.Swap(true)
	if !already {
		l.conn.SetReadDeadline(time.Now()) // wakes the forwarder, or ends a handshake
	}
}

// giveUp ends a session whose commands are being dropped, even if replies are stuck on
// their way: a client that only writes would never learn that it writes in vain.
// A drain has a deadline of its own.
func (l *lifetime) giveUp() {
	if !l.draining.Load() {
		l.abort(closedByUpstream)
	}
}
