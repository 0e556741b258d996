package proxy

import (
	"cmp"
	"fmt"
	"time"

	"weir/internal/metrics"
	"weir/proxy/internal/lane"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/readdress"
	"weir/proxy/internal/sock"
)

// A replyWatcher learns from a client's replies what they say about the server.
type replyWatcher interface {
	EditError(code string, text []byte) (with []byte, redirect bool) // as in lane.Session
	notePrimary()
}

// A relay passes the replies on a client's own connection back to it, as they
// arrive. It holds a reply back only to edit it, and edits only these: XAUTOCLAIM's under a rule
// that annotates, WAIT's after a lane, a refused XADD's, those that name a server, maintenance
// notifications, and those that a drain brings about.
type relay struct {
	life       *lifetime
	own        *sock.Conn
	out        *replyWriter
	reader     *pairing.Reader[lane.Counters]
	paired     chan<- struct{} // signalled when more replies have been paired, and at the end
	watcher    replyWatcher
	addresses  *readdress.Editor // nil unless the upstream is a cluster
	claims     *claimReporter
	metrics    *metrics.Metrics
	deliveries deliveryCounter

	events pairing.Events[lane.Counters]
	passed int    // the input before this offset has been written, or copied to edited
	edited []byte // goes out ahead of the input from passed on
}

// run returns when there are no more replies to pass on. It returns with the
// replyWriter acquired, and all earlier replies written.
func (r *relay) run() {
	var p pairing.Progress
	r.deliveries.reader.Rest()
	for !p.Done {
		r.life.listening.start(uptime())
		err := r.own.Fill()
		r.life.listening.stop()
		if err != nil {
			break
		}
		r.deliveries.reader.Wake()
		// The writer is taken before the last request is answered. From then on the client
		// may use a lane, whose replies must not overtake these. It is kept up to the end
		// of a reply, since a push can come while the client uses a lane.
		if !p.MidReply {
			r.out.acquire()
		}
		p = r.scan()
		sock.Signal(r.paired)
		r.pass(p)
		if !p.MidReply {
			r.out.release()
			r.deliveries.reader.Rest()
		}
	}
	r.deliveries.reader.Blind()
	r.life.hungUp.Store(true)
	sock.Signal(r.paired)
	if !p.MidReply {
		r.out.acquire()
	}
}

// scan pairs the new input, and acts on what that finds.
func (r *relay) scan() (p pairing.Progress) {
	now := uptime()
	for more := true; more; more = p.More {
		// Lane replies that came during a push go in after it, ahead of any later reply.
		p = r.reader.Scan(r.own.Input(), r.passed, r.out.Unwritten() > 0, &r.events)
		countUnseen(r.metrics, &r.events)
		for i := range r.events.Replies {
			r.handle(&r.events.Replies[i], now)
		}
		if len(r.events.Deliveries) > 0 {
			r.deliveries.count(r.events.Deliveries, started.Add(now))
		}
		r.events.Reset()
	}
	r.deliveries.reader.Answered(p.Answered)
	if p.Blind {
		r.deliveries.reader.Blind()
	}
	if p.Broken {
		r.life.note(closedUntracked)
	}
	return p
}

// handle may wait, for the log or in the search for a cluster node.
func (r *relay) handle(e *pairing.Event[lane.Counters], now time.Duration) {
	switch req := &e.Request; e.Type {
	case pairing.Answered:
		if req.Kind != pairing.Abort { // the client did not send that
			r.commandOf(req, e.Accepted).Observe(req.Count, now-req.Sent)
		}
		if req.Tag.Entries != nil {
			req.Tag.Entries.Answered(req.Count)
		}
	case pairing.Failed:
		r.failed(e)
	case pairing.FirstWrite:
		r.watcher.notePrimary()
	case pairing.Claimed:
		rule := r.claims.report(e.Claims, e.DB, req.Kind == pairing.XAutoClaim)
		if e.From != pairing.NoEdit {
			r.replace(e.From, e.From, annotation(rule, e.Claims))
		}
	case pairing.NodeList:
		r.replace(e.From, e.To, r.addresses.List(r.life.ctx, req.Kind, r.own.Input()[e.From:e.To]))
	case pairing.NotificationsOff:
		r.replace(e.From, e.To, []byte(errNoNotifications))
	case pairing.Replace:
		r.replace(e.From, e.To, e.Text)
	case pairing.Gap:
		r.replace(e.From, e.To, r.out.takeOffered())
	}
}

// commandOf returns the counters for a request. A name gets its own only once Redis
// has accepted it, since any other may be a mistyped password.
func (r *relay) commandOf(req *request, accepted bool) *metrics.Command {
	if req.Tag.Command != nil {
		return req.Tag.Command
	}
	commands := r.metrics.Commands
	switch known := commands.Lookup([]byte(req.Detail.Name)); {
	case known != nil:
		return known
	case accepted:
		return commands.Admit(req.Detail.Name)
	}
	return commands.Other()
}

func (r *relay) failed(e *pairing.Event[lane.Counters]) {
	code := pairing.ErrorCode(e.Text)
	if xadds := e.Request.Tag.XAdds; xadds != nil {
		xadds.Failed(code)
	} else if e.Request.Kind == pairing.XAutoClaim {
		_, rule := r.claims.ruleFor(e.Request.Detail.Read.Keys[0], e.DB)
		r.metrics.AutoClaimFailed(rule, e.Request.Detail.Read.Group)
	}
	with, redirect := r.watcher.EditError(code, e.Text)
	if redirect {
		with = r.addresses.Redirects(r.life.ctx, fmt.Appendf(nil, "-%s\r\n", e.Text))
	}
	if with != nil {
		r.replace(e.From, e.To, with)
	}
}

// replace puts with in the place of the input between two offsets.
func (r *relay) replace(from, to int, with []byte) {
	if from != pairing.NoEdit {
		r.edited = append(append(r.edited, r.own.Input()[r.passed:from]...), with...)
		r.passed = to
	}
}

// pass writes what may be passed on, and drops what is no longer needed.
func (r *relay) pass(p pairing.Progress) {
	upTo := max(r.passed, p.Pass)
	replies := r.own.Input()[r.passed:upTo]
	if r.edited != nil {
		replies = append(r.edited, replies...)
	}
	r.out.write(replies)
	r.own.Drop(p.Drop)
	r.passed, r.edited = upTo-p.Drop, nil
}

// countUnseen counts the commands whose replies will not be seen.
func countUnseen(m *metrics.Metrics, events *pairing.Events[lane.Counters]) {
	for _, r := range events.Unseen {
		cmp.Or(r.Tag.Command, m.Commands.Other()).Count(r.Count)
	}
	if events.Untracked {
		m.Untracked.Inc()
	}
}
