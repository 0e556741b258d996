package proxy

import (
	"bytes"

	"weir/resp"
)

// This file finds the request that each reply answers. The relay holds the ledger's lock.

// pair takes the next token of the own connection.
func (r *relay) pair(t *resp.Token) {
	l := &r.ledger
	switch {
	case r.reply.open:
		r.continueReply(t)
	case r.notice.open:
		r.continueNotice(t)
	case r.inExec && t.Kind == resp.End:
		r.inExec = false
		l.endTransaction()
	case r.inExec:
		r.beginReply(l.take(&l.queued), t)
	case t.Kind == resp.Push, t.Kind == resp.Array && l.identity.protocol == 2 && l.subscribed():
		r.notice = notice{open: true}
		if t.Kind == resp.Push && r.tokenStart() >= r.passed {
			r.held = r.tokenStart() // until its first element shows that it may pass
		}
	case l.monitoring && t.Kind == resp.Status && len(t.Text) > 0 && t.Text[0]-'0' <= 9:
		r.beginReply(request{}, t) // a monitored command, which starts with its time
	default:
		r.beginAnswer(t)
	}
}

// beginAnswer takes the first token of a reply that some request has asked for.
func (r *relay) beginAnswer(t *resp.Token) {
	l := &r.ledger
	due := l.due(t)
	switch {
	case due == nil && t.Kind == resp.Error && l.tracking == tracked:
		r.beginReply(request{}, t) // Redis may speak first, to turn a client away
		return
	case due == nil:
		l.lose()
		return
	case due.kind.isPubSub() && t.Kind == resp.Array:
		r.notice = notice{open: true}
		return
	}

	req := r.answered(t.Kind != resp.Error)
	switch {
	case !l.checkStep(&req, t):
		l.lose()
	case l.inMulti && isStatus(t, "QUEUED"):
		l.push(&l.queued, &req)
		l.changeQueued = l.changeQueued || req.kind.changesState()
		if req.kind.breaksPairing() || l.size > maxLedgerSize {
			l.lose()
		}
		l.settle()
	case req.kind == exec && l.inMulti && t.Kind == resp.Array:
		var queued int64
		for _, q := range l.queued.all() {
			queued += int64(q.count)
		}
		if r.inExec = true; t.Len != queued {
			l.lose()
		}
	default:
		r.beginReply(req, t)
	}
}

// answered takes the request that is due off the ledger, and times it.
func (r *relay) answered(accepted bool) request {
	l := &r.ledger
	req := l.take(&l.pending)
	l.answered++
	if req.command == nil {
		commands := r.server.metrics.Commands
		if req.command = commands.Lookup([]byte(req.detail.name)); req.command == nil && accepted && l.inStep() {
			req.command = commands.Admit(req.detail.name)
		} else if req.command == nil {
			req.command = commands.Other()
		}
	}
	r.timings.add(req.command, r.now-req.sent)
	return req
}

// due returns the request that the reply starting with t answers, after dropping
// those before it that get none. CLIENT REPLY shows whether it was accepted only
// by what comes next, so this cannot be done any sooner.
func (l *ledger) due(t *resp.Token) *request {
	for l.tracking == tracked && l.pending.len() > 0 {
		r := l.pending.front()
		silenced := l.repliesOff || l.skipReply
		switch {
		case r.kind == blank:
			l.skipReply = false
		case l.inMulti:
			return r
		case r.kind == reset && l.repliesOff && string(t.Text) != "RESET":
			l.lose() // Redis refused it in silence, so t answers something later
			return nil
		case r.kind == replyOn, r.kind == reset && !l.skipReply:
			l.repliesOff, l.skipReply = false, false
			return r
		case r.kind == replyOff, r.kind == replySkip:
			if !silenced && t.Kind == resp.Error {
				if r.kind == replyOff || bytes.Contains(t.Text, []byte("'client|reply'")) {
					return r
				}
				if mayRefuseSkip(t.Text) {
					l.lose()
					return nil
				}
			}
			l.repliesOff = l.repliesOff || r.kind == replyOff
			l.skipReply = !l.repliesOff
		case silenced && r.kind.changesState():
			l.lose()
			return nil
		case silenced:
			l.skipReply = false
		case r.kind == monitor && l.monitoring:
		default:
			return r
		}
		unanswered := l.take(&l.pending)
		l.countUnseen(&unanswered, 1)
		l.answered++
	}
	return nil
}

// mayRefuseSkip reports whether an error could be the reply to CLIENT REPLY SKIP
// as well as to a later command.
func mayRefuseSkip(text []byte) bool {
	switch errorCode(text) {
	case "ERR", "NOPERM":
		return bytes.Contains(bytes.ToLower(text), []byte("client"))
	case "WRONGTYPE", "NOGROUP", "BUSYGROUP", "NOSCRIPT", "OOM", "READONLY", "MOVED", "ASK":
		return false
	}
	return true
}

// startsSync reports whether input begins Redis's consent to replicate. What
// follows is not RESP, so the connection becomes a pipe.
func (r *relay) startsSync(input []byte) bool {
	l := &r.ledger
	if l.pending.len() == 0 || len(input) == 0 {
		return false
	}
	if k := l.pending.front().kind; k != syncData && k != syncSlots || l.inMulti || l.subscribed() ||
		!r.scanner.Between() || input[0] == '-' || input[0] == '>' {
		return false
	}
	l.stop(piped)
	return true
}

func isStatus(t *resp.Token, text string) bool {
	return t.Kind == resp.Status && string(t.Text) == text
}

// errorCode returns an error reply's first word.
func errorCode(text []byte) string {
	code, _, _ := bytes.Cut(text, []byte(" "))
	return string(code)
}
