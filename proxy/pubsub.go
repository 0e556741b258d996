package proxy

import (
	"strconv"

	"weir/resp"
)

// subscriptions counts what a connection is subscribed to.
type subscriptions struct{ channels, patterns, shards int64 }

func (s *subscriptions) subscribed() bool { return *s != subscriptions{} }

// confirm applies the count in a confirmation, and returns how many subscriptions
// of that family are left. Redis gives channels and patterns as one sum.
func (s *subscriptions) confirm(k kind, count int64) (left int64) {
	switch k {
	case subscribe, unsubscribe:
		s.channels = count - s.patterns
		return s.channels
	case psubscribe, punsubscribe:
		s.patterns = count - s.channels
		return s.patterns
	default:
		s.shards = count
		return s.shards
	}
}

// A notice is a push, or an array that stands for one in RESP2. Its first element
// tells whether it answers a request, and whether it must be dropped.
type notice struct {
	open     bool
	elements int
	confirms kind // plain if it is no confirmation
}

func (r *relay) continueNotice(t *resp.Token) {
	n, l := &r.notice, &r.ledger
	if t.Kind == resp.End {
		n.open = t.Depth > 0
		if !n.open && r.held != notHeld {
			if n.elements > 0 {
				r.replace(r.held, r.scanned, nil)
			}
			r.held = notHeld
		}
		return
	}
	if n.elements == 0 && !namesAnAddress(t.Text) {
		r.held = notHeld
	}
	if t.Open {
		r.scanner.Skip()
	}
	switch n.elements++; {
	case n.elements == 1 && string(t.Text) == "pong" && l.identity.protocol == 2:
		if l.due(t) == nil {
			l.lose()
			return
		}
		r.answered(true)
	case n.elements == 1:
		if k := kindsByName[string(t.Text)]; k.isPubSub() {
			n.confirms = k
		}
	case n.elements == 3 && n.confirms != plain:
		count, _ := strconv.ParseInt(string(t.Text), 10, 64)
		r.confirmed(n.confirms, l.confirm(n.confirms, count), t)
	}
}

// confirmed pairs one confirmation with its request.
func (r *relay) confirmed(k kind, left int64, t *resp.Token) {
	l := &r.ledger
	if k == sunsubscribe && (l.pending.len() == 0 || l.pending.front().kind != k) {
		return // Redis sends one unasked when a slot moves
	}
	due := l.due(t)
	if due == nil || due.kind != k {
		l.lose()
		return
	}
	d := due.detail
	if d.frames == 1 || d.frames == 0 && left == 0 {
		r.answered(true)
		l.settle()
	} else if d.frames > 1 {
		d.frames--
	}
}
