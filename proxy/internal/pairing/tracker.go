// Package pairing finds the request that each reply on a connection answers, and keeps the
// state that the replies show: the login, the database, the transaction and the subscriptions.
//
// It does no I/O and counts nothing. What it finds comes back as [Events], which the caller
// acts on once the package's one lock is released.
package pairing

import (
	"bytes"
	"slices"
	"sync"

	"weir/resp"
)

const (
	maxSize   = 4 << 20 // bytes of requests; past that, pairing is given up
	mergeFrom = 1024    // past this many entries, like requests share one, and the first one's time
)

// A Tracker is what the two directions of a connection share: the requests that await a reply,
// and the state that the replies so far have shown. It is safe for concurrent use.
//
// A request is added before it is sent, so a reply always finds its own. Only replies
// change the state, since Redis may refuse any request.
type Tracker[T comparable] struct {
	mu     sync.Mutex
	events *Events[T] // of the call that holds mu

	pending  queue[Request[T]]
	queued   queue[Request[T]] // answered with QUEUED; their replies come inside EXEC's
	size     int               // of both
	answered uint64            // requests taken off pending
	midReply bool              // the Reader has stopped inside a reply, or has more to scan

	// Redis 8.8 leaves out the error for a failed login if other output is waiting. So what
	// seems to be a login's reply may be the next command's, and so may all that follow.
	unsureLogins int

	cluster   bool
	mustTrack bool // replies need edits: if they cannot be paired, the client is closed
	editable  bool // a reply may need an edit, so no part of a header is passed on early
	sealed    bool // no request will be added
	released  bool // see Release

	connState
}

// NewTracker returns the Tracker for a new connection, which may lead to a node of a cluster.
func NewTracker[T comparable](cluster bool) *Tracker[T] {
	return &Tracker[T]{cluster: cluster, mustTrack: cluster, editable: cluster, connState: connState{State: State{Identity: anonymous}}}
}

// State returns what is known of the connection now.
func (t *Tracker[T]) State() State {
	t.mu.Lock()
	defer t.mu.Unlock()
	ordinary := !t.inMulti && !t.watching && !t.monitoring && !t.customized && !t.subscribed()
	s := t.connState.State
	s.Idle, s.UnsureLogin, s.Shareable = t.idle(), t.unsureLogins > 0, t.proven && ordinary && t.idle()
	return s
}

// Add notes requests that are about to be sent. It returns false if the client must be closed instead.
func (t *Tracker[T]) Add(requests []Request[T], events *Events[T]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = events
	for i := range requests {
		r := &requests[i]
		if r.Kind == Wait && r.Detail != nil || r.Kind == Abort {
			t.mustTrack, t.editable = true, true
		}
		if r.Kind == XAutoClaim || r.Kind == customize || r.Kind == hello || r.Kind == AskNotifications || r.standsIn() {
			t.editable = true
		}
		if r.Kind == Unpairable && !t.nextIs(syncData) || t.size > maxSize {
			t.lose()
		}
		if t.Tracking == Tracked {
			t.push(&t.pending, r)
		} else {
			t.unseen(r)
		}
	}
	return !t.broken()
}

// Seal notes that no request will follow, and reports whether no reply is left to wait for.
func (t *Tracker[T]) Seal() (done bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sealed = true
	return t.idle() || t.broken()
}

// NothingBlocks reports whether Redis will answer all that is unanswered without blocking.
func (t *Tracker[T]) NothingBlocks() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Tracking == Tracked && !slices.ContainsFunc(t.pending.all(), func(r Request[T]) bool { return !r.Kind.neverBlocks() })
}

// A LastRead says whether all that a sealed connection waits for is one read that can block.
type LastRead uint8

// The kinds of read differ in what becomes of an entry whose reply is lost.
const (
	NoLastRead   LastRead = iota
	KeepingRead           // the entry stays in its stream, or pending in its group
	RemovingRead          // the entry is gone
)

// LastRead is [NoLastRead] until Seal has been called.
func (t *Tracker[T]) LastRead() LastRead {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.sealed || t.midReply || t.pending.len() != 1 || t.pending.front().Count != 1 {
		return NoLastRead
	}
	switch r := t.pending.front(); {
	case r.Kind == pop, r.Kind == XReadGroup && r.Detail.Read.NoAck:
		return RemovingRead
	case r.Kind == xread, r.Kind == XReadGroup:
		return KeepingRead
	}
	return NoLastRead
}

// Release notes that a QUIT will follow the last read, and that Redis will be asked to unblock that.
// The replies to both are dropped, and the read stays unanswered unless it gets a reply of its own.
func (t *Tracker[T]) Release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.released, t.editable = true, true
}

// Close reports the requests that still have no reply as unseen.
func (t *Tracker[T]) Close(events *Events[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = events
	t.stop(Untracked)
}

func (t *Tracker[T]) idle() bool         { return t.Tracking == Tracked && t.pending.len() == 0 && !t.midReply }
func (t *Tracker[T]) broken() bool       { return t.Tracking == Untracked && (t.mustTrack || t.sealed) }
func (t *Tracker[T]) nextIs(k Kind) bool { return t.pending.len() > 0 && t.pending.front().Kind == k }

// inStep reports whether each reply so far is known to have gone to its own request.
// It has if no request is left without one.
func (t *Tracker[T]) inStep() bool { return t.unsureLogins == 0 || t.pending.len() == 0 }

func (t *Tracker[T]) push(q *queue[Request[T]], r *Request[T]) {
	if q.len() >= mergeFrom && q.back().Like(r) {
		q.back().Count += r.Count
		return
	}
	q.push(*r)
	t.size += r.size()
}

// take removes one request from the front of q.
func (t *Tracker[T]) take(q *queue[Request[T]]) Request[T] {
	front := q.front()
	r := *front
	r.Count, front.Count = 1, front.Count-1
	if front.Count == 0 {
		t.size -= r.size()
		q.pop()
	}
	return r
}

// answer takes the request that is due off the list, and reports it.
func (t *Tracker[T]) answer(accepted bool) Request[T] {
	r := t.take(&t.pending)
	t.answered++
	accepted = accepted && t.inStep()
	if n := len(t.events.Replies); n > 0 {
		if last := &t.events.Replies[n-1]; last.Type == Answered && last.Accepted == accepted && last.Request.Sent == r.Sent && last.Request.Like(&r) {
			last.Request.Count++
			return r
		}
	}
	t.events.Replies = append(t.events.Replies, Event[T]{Type: Answered, Accepted: accepted, Request: r})
	return r
}

func (t *Tracker[T]) unseen(r *Request[T]) {
	switch list := t.events.Unseen; {
	case r.Kind == Blank:
	case len(list) > 0 && list[len(list)-1].Like(r):
		list[len(list)-1].Count += r.Count
	default:
		t.events.Unseen = append(t.events.Unseen, *r)
	}
}

// lose gives up pairing replies, for good.
func (t *Tracker[T]) lose() {
	if t.Tracking == Tracked {
		t.events.Untracked = true
		t.stop(Untracked)
	}
}

func (t *Tracker[T]) stop(next Tracking) {
	for _, r := range t.pending.all() {
		t.unseen(&r)
	}
	t.Tracking, t.pending, t.queued, t.size = next, queue[Request[T]]{}, queue[Request[T]]{}, 0
}

// settle notes that the state reflects every request answered, unless a change is only
// queued or the replies may have been paired wrongly.
func (t *Tracker[T]) settle() {
	if !t.changeQueued && t.Tracking == Tracked && t.inStep() {
		t.Settled, t.unsureLogins = t.answered, 0
	}
}

func (t *Tracker[T]) endTransaction() {
	for t.queued.len() > 0 {
		t.size -= t.queued.front().size()
		t.queued.pop()
	}
	t.inMulti, t.watching, t.changeQueued, t.dirty = false, false, false, false
	t.settle()
}

// due returns the request that the reply starting with token answers, after dropping
// those before it that get none. CLIENT REPLY shows whether it was accepted only
// by what comes next, so this cannot be done any sooner.
func (t *Tracker[T]) due(token *resp.Token) *Request[T] {
	for t.Tracking == Tracked && t.pending.len() > 0 {
		r := t.pending.front()
		silenced := t.repliesOff || t.skipReply
		switch {
		case r.Kind == Blank:
			t.skipReply = false
		case t.inMulti:
			return r
		case r.Kind == Reset && t.repliesOff && string(token.Text) != "RESET":
			t.lose() // Redis refused it in silence, so token answers something later
			return nil
		case r.Kind == ReplyOn, r.Kind == Reset && !t.skipReply:
			t.repliesOff, t.skipReply = false, false
			return r
		case r.Kind == ReplyOff, r.Kind == ReplySkip:
			if !silenced && token.Kind == resp.Error {
				if r.Kind == ReplyOff || bytes.Contains(token.Text, []byte("'client|reply'")) {
					return r
				}
				if mayRefuseSkip(token.Text) {
					t.lose()
					return nil
				}
			}
			t.repliesOff = t.repliesOff || r.Kind == ReplyOff
			t.skipReply = !t.repliesOff
		case silenced && r.Kind.changesState():
			t.lose()
			return nil
		case silenced:
			t.skipReply = false
		case r.Kind == monitor && t.monitoring:
		default:
			return r
		}
		unanswered := t.take(&t.pending)
		t.unseen(&unanswered)
		t.answered++
	}
	return nil
}

// checkStep keeps count of the unsure logins, given the reply starting with token, which
// has just been paired with r. It gives up pairing if that reply cannot be r's.
func (t *Tracker[T]) checkStep(r *Request[T], token *resp.Token) {
	fitsAny := isStatus(token, "QUEUED") || token.Kind == resp.Error
	if t.answered > 1 && (r.Kind == auth || r.Kind == hello && len(r.Detail.Args) > 1) {
		t.unsureLogins++
		fits := r.Kind == auth && isStatus(token, "OK") ||
			r.Kind == hello && (token.Kind == resp.Map || token.Kind == resp.Array)
		if !fits && !fitsAny {
			t.lose()
		}
	}
	// A busy producer may never have all its replies. But if one were missing, this would be the next request's.
	if t.unsureLogins == 1 && t.nextIs(XAdd) && !fitsAny && token.Kind != resp.Bulk && token.Kind != resp.Null {
		t.unsureLogins = 0
	}
}

// mayRefuseSkip reports whether an error could be the reply to CLIENT REPLY SKIP
// as well as to a later command.
func mayRefuseSkip(text []byte) bool {
	switch ErrorCode(text) {
	case "ERR", "NOPERM":
		return bytes.Contains(bytes.ToLower(text), []byte("client"))
	case "WRONGTYPE", "NOGROUP", "BUSYGROUP", "NOSCRIPT", "OOM", "READONLY", "MOVED", "ASK":
		return false
	}
	return true
}

func isStatus(t *resp.Token, text string) bool {
	return t.Kind == resp.Status && string(t.Text) == text
}

// ErrorCode returns an error reply's first word.
func ErrorCode(text []byte) string {
	code, _, _ := bytes.Cut(text, []byte(" "))
	return string(code)
}
