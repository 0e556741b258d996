package proxy

import (
	"fmt"

	"weir/resp"
)

// This file acts on a reply whose request is known. The relay holds the ledger's lock.

// A reading is the progress through a reply of more than one token.
type reading struct {
	open bool
	request
	depth    int // of the reply itself: 1 inside EXEC
	elements int // its own elements so far
	claims   *claimReading
}

// maxHeld returns how large a reply may be held back for its edit.
func (rd *reading) maxHeld() int {
	if rd.kind == xautoclaim {
		return 1 << 20
	}
	return 16 << 20
}

// beginReply takes the first token of the reply to req.
func (r *relay) beginReply(req request, t *resp.Token) {
	if t.Kind == resp.Error {
		r.failed(&req, t)
	} else if req.count > 0 {
		r.succeeded(&req, t)
	}
	r.ledger.settle()
	if !t.Open {
		return
	}

	r.reply = reading{open: true, request: req, depth: t.Depth}
	switch {
	case t.Kind == resp.Error:
	case req.kind == xautoclaim, req.kind == xclaim, req.kind == xreadgroup:
		r.beginClaims(t)
		return
	case req.kind == wait && req.detail != nil:
		return
	case req.kind.listsNodes() && r.server.ports != nil:
		r.held = r.tokenStart()
	}
	r.scanner.Skip()
}

func (r *relay) continueReply(t *resp.Token) {
	rd := &r.reply
	if t.Kind == resp.End && t.Depth == rd.depth {
		r.endReply()
		return
	}
	if t.Kind != resp.End && t.Depth == rd.depth+1 {
		rd.elements++
	}
	switch {
	case rd.claims != nil:
		r.continueClaims(t)
	case rd.kind == wait:
		r.lowerWait(rd.detail.bounds, rd.elements-1, t)
	}
}

func (r *relay) endReply() {
	switch {
	case r.reply.claims != nil:
		r.endClaims()
	case r.held != notHeld:
		r.readdress(r.reply.kind, r.held)
	}
	r.reply, r.held = reading{}, notHeld
}

// readdress rewrites the list of nodes that starts at an offset and has just ended.
func (r *relay) readdress(k kind, start int) {
	r.later(func() {
		edit := r.addresses.Nodes
		switch k {
		case clusterSlots:
			edit = r.addresses.Slots
		case clusterShards:
			edit = r.addresses.Shards
		default:
		}
		r.replace(start, r.scanned, edit(r.ctx, r.own.Input()[start:r.scanned]))
	})
}

// redirect rewrites the MOVED or ASK that has just been scanned.
func (r *relay) redirect() {
	r.replaceToken(r.addresses.Redirects(r.ctx, fmt.Appendf(nil, "-%s\r\n", r.token.Text)))
}

func (r *relay) failed(req *request, t *resp.Token) {
	l := &r.ledger
	code := errorCode(t.Text)
	if with := r.editError(code, t); with != nil {
		r.replaceToken(with)
	}
	if r.isRedirect(code) {
		r.later(r.redirect)
	}
	switch req.kind {
	case xadd, xaddIdempotent:
		req.account.Failed(code)
	case xautoclaim:
		r.claimFailed(req.detail)
	case exec:
		if l.inMulti {
			l.endTransaction()
		}
	case hello:
		// It may have logged in before it failed.
		l.customized = l.customized || len(req.detail.args) > 1
		l.proven = false
	case auth, selectDB, reset:
		l.proven = false
	default:
	}
}

func (r *relay) succeeded(req *request, t *resp.Token) {
	l := &r.ledger
	l.loggedIn = true
	switch req.kind {
	case xadd:
		if t.Kind == resp.Bulk {
			if l.proven, l.writes = true, l.writes+1; l.writes == 1 {
				r.node.NotePrimary()
			}
		}
	case xaddIdempotent:
		l.proven = l.proven || t.Kind == resp.Bulk
	case wait:
		if req.detail != nil && !t.Open {
			r.lowerWait(req.detail.bounds, 0, t)
		}
	case askNotifications:
		r.replaceToken([]byte(errNoNotifications))
	case clusterSlots, clusterShards, clusterNodes:
		if r.server.ports != nil && !t.Open {
			r.readdress(req.kind, r.tokenStart())
		}
	default:
		l.apply(req, t)
	}
}
