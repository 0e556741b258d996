package lane

import (
	"strconv"
	"time"

	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
)

// A reader hands a lane's replies to the holders of its tickets. They all depend
// on it, so it waits for nothing but Redis, and does not log.
type reader struct {
	lane    *lane
	conn    *sock.Conn
	scanner resp.Scanner
	token   resp.Token
	now     time.Duration // when the input was read

	history    history
	onlyWrites bool // see waitsOnlyForWrites

	due     []ticket // taken over from the lane; due[next] gets the next reply
	next    int
	untimed int // replies to due[next] that have yet to be observed

	// Consecutive replies for one client go out in one write.
	client     *Client
	replies    []byte
	whole      int // bytes of them; a part of a reply waits, or a push could get into it
	count      int64
	redirected bool // one of them is a redirect, which the client's Writer has to rewrite
}

// run returns when the lane has broken or been closed.
func (r *reader) run() {
	for inStep := true; inStep; {
		if err := r.conn.Fill(); err != nil {
			return
		}
		r.now = r.lane.pool.clock()
		inStep = r.scan()
		r.observe()
		r.deliver()
	}
}

// scan reports false if Redis sent something that no ticket is for.
func (r *reader) scan() bool {
	t := &r.token
	for {
		input := r.conn.Input()
		n, err := r.scanner.Next(t, input)
		r.conn.Drop(n)
		if n == 0 && t.Kind == resp.None {
			return err == nil
		}
		ticket := r.ticket()
		if err != nil || ticket == nil || t.Kind == resp.Push {
			return false
		}
		if ticket.client != nil {
			r.collect(ticket, input[:n])
		} else if t.Kind == resp.Integer {
			number, _ := strconv.ParseInt(string(t.Text), 10, 64)
			ticket.query.answer = append(ticket.query.answer, number)
		}
		if t.Kind != resp.None && r.scanner.Between() {
			r.complete(ticket)
		}
	}
}

// ticket returns the ticket for the current reply, or nil.
func (r *reader) ticket() *ticket {
	if r.next == len(r.due) {
		clear(r.due)
		r.lane.mu.Lock()
		r.due, r.lane.tickets, r.next = r.lane.tickets, r.due[:0], 0
		r.lane.mu.Unlock()
		if len(r.due) == 0 {
			return nil
		}
	}
	return &r.due[r.next]
}

func (r *reader) collect(ticket *ticket, p []byte) {
	if ticket.client != r.client {
		r.deliver()
		r.client = ticket.client
	}
	if t := &r.token; t.Kind == resp.Error {
		code := pairing.ErrorCode(t.Text)
		if xadds := ticket.Tag.XAdds; xadds != nil {
			xadds.Failed(code)
		}
		with, redirect := ticket.client.session.EditError(code, t.Text)
		if with != nil && !t.Open {
			p = with
		}
		r.redirected = r.redirected || redirect
		if code == "READONLY" {
			r.lane.advance(sealed) // the address may lead to the new primary by now
		}
	}
	switch {
	case ticket.Kind.Wrote(&r.token):
		r.history = history{wroteAfter: ticket.Sent, wroteBefore: r.now}
	case !r.onlyWrites, ticket.Kind == pairing.XAddIdempotent, r.token.Kind == resp.Array: // the last two do not tell
		r.history.wroteBefore = r.now
	}
	r.replies = append(r.replies, p...)
}

func (r *reader) complete(ticket *ticket) {
	if ticket.client != nil {
		r.untimed++
		r.count++
		r.whole = len(r.replies)
	} else {
		r.lane.history.Store(new(r.history))
		close(ticket.query.done)
	}
	ticket.Count--
	if ticket.Count == 0 {
		r.lane.unanswered.Add(-int64(ticket.bytes))
		r.observe()
		r.next++
	}
}

// observe times the replies to one ticket in one step.
func (r *reader) observe() {
	if r.untimed > 0 {
		ticket := &r.due[r.next]
		ticket.Tag.Command.Observe(r.untimed, r.now-ticket.Sent)
		if entries := ticket.Tag.Entries; entries != nil {
			entries.Answered(r.untimed)
		}
		r.untimed = 0
	}
}

func (r *reader) deliver() {
	if r.count == 0 {
		return
	}
	r.lane.pool.metrics.LaneCommands.Add(float64(r.count))
	r.client.out.Offer(r.replies[:r.whole], r.redirected)
	if left := r.client.inFlight.Add(-r.count); left == 0 && r.client.awaiting.Load() {
		sock.Signal(r.client.answered)
	}
	r.replies = r.replies[:copy(r.replies, r.replies[r.whole:])]
	r.client, r.count, r.redirected = nil, 0, false
}

// abandon closes the clients that have commands on a closed lane. Whether those
// ran cannot be known, and they are never sent again.
func (r *reader) abandon() {
	for ticket := r.ticket(); ticket != nil; ticket = r.ticket() {
		if ticket.client != nil {
			ticket.Tag.Command.Count(ticket.Count)
			ticket.client.session.LaneBroke()
		} else {
			ticket.query.abandon()
		}
		r.next++
	}
}
