package proxy

import (
	"sync"

	"weir/internal/metrics"
)

const (
	maxLedgerSize = 4 << 20 // bytes
	mergeFrom     = 1024    // past this many entries, like requests share one, and the first one's time
)

// tracking says how much is known of the replies on a connection.
type tracking uint8

const (
	tracked   tracking = iota
	untracked          // replies are no longer paired; requests are still rewritten
	piped              // the connection carries replication; nothing is looked at
)

// A ledger is what the two directions of a client's own connection share: the
// requests that await a reply, and the state that the replies so far have shown.
//
// The forwarder adds a request before it sends it, so a reply always finds its
// own. Only replies change the state, since Redis may refuse any request.
// Nothing waits or logs under mu.
type ledger struct {
	mu      sync.Mutex
	metrics *metrics.Metrics

	pending  queue[request]
	queued   queue[request] // answered with QUEUED; their replies come inside EXEC's
	size     int            // of both
	answered uint64         // requests taken off pending
	doubts   int            // logins whose reply may have gone missing
	midReply bool           // only the relay sets it, and keeps the outlet for as long

	tracking  tracking
	mustTrack bool // replies need edits: if they cannot be paired, the client is closed
	editable  bool // a reply may need an edit, so no part of a header is passed on early
	sealed    bool // no request will be added

	connState
}

// A view is what the forwarder needs of the ledger, at one moment.
type view struct {
	tracking tracking
	settled  uint64
	*identity
	name     string
	loggedIn bool
	writes   uint64
	idle     bool // every request has its reply
	inDoubt  bool // a login's reply may have gone missing
	mayRide  bool // nothing is outstanding, and the state is one that a lane shares
}

func (l *ledger) init(m *metrics.Metrics, cluster bool) {
	l.metrics, l.identity = m, anonymous
	l.mustTrack, l.editable = cluster, cluster
}

func (l *ledger) view() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	ordinary := !l.inMulti && !l.watching && !l.monitoring && !l.customized && !l.subscribed()
	return view{
		tracking: l.tracking, settled: l.settled, identity: l.identity, name: l.name,
		loggedIn: l.loggedIn, writes: l.writes, idle: l.idle(), inDoubt: l.doubts > 0,
		mayRide: l.proven && ordinary && l.idle(),
	}
}

func (l *ledger) idle() bool { return l.tracking == tracked && l.pending.len() == 0 && !l.midReply }

// add notes requests that are about to be sent. It returns false if the client
// must be closed instead.
func (l *ledger) add(requests []request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range requests {
		r := &requests[i]
		if r.kind == wait && r.detail != nil {
			l.mustTrack, l.editable = true, true
		}
		if r.kind == xautoclaim || r.kind == customize || r.kind == hello || r.kind == askNotifications {
			l.editable = true
		}
		if r.kind == unpairable && !l.awaitsSync() || l.size > maxLedgerSize {
			l.lose()
		}
		if l.tracking == tracked {
			l.push(&l.pending, r)
		} else {
			l.countUnseen(r, r.count)
		}
	}
	return !l.broken()
}

// awaitsSync reports whether the connection is about to become a pipe.
func (l *ledger) awaitsSync() bool { return l.pending.len() > 0 && l.pending.front().kind == syncData }

func (l *ledger) broken() bool { return l.tracking == untracked && (l.mustTrack || l.sealed) }

func (l *ledger) push(q *queue[request], r *request) {
	if q.len() >= mergeFrom && q.back().like(r) {
		q.back().count += r.count
		return
	}
	q.push(*r)
	l.size += r.size()
}

// take removes one request from the front of q.
func (l *ledger) take(q *queue[request]) request {
	front := q.front()
	r := *front
	if r.count, front.count = 1, front.count-1; front.count == 0 {
		l.size -= r.size()
		q.pop()
	}
	return r
}

// lose gives up pairing replies, for good.
func (l *ledger) lose() {
	if l.tracking == tracked {
		l.metrics.Untracked.Inc()
		l.stop(untracked)
	}
}

func (l *ledger) stop(next tracking) {
	for _, r := range l.pending.all() {
		l.countUnseen(&r, r.count)
	}
	l.tracking, l.pending, l.queued, l.size = next, queue[request]{}, queue[request]{}, 0
}

// countUnseen counts commands whose replies will not be seen.
func (l *ledger) countUnseen(r *request, n int) {
	switch {
	case r.kind == blank:
	case r.command != nil:
		r.command.Count(n)
	default:
		l.metrics.Commands.Other().Count(n)
	}
}

// seal notes that no request will follow, and reports whether all have their replies.
func (l *ledger) seal() (done bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed = true
	return l.idle() || l.broken()
}

func (l *ledger) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop(untracked)
}
