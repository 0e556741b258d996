package proxy

import (
	"strconv"
	"time"

	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
)

// A laneReader hands a lane's replies to the holders of its tickets. They all depend
// on it, so it waits for nothing but Redis, and does not log.
type laneReader struct {
	*lane
	conn    *sock.Conn
	scanner resp.Scanner
	token   resp.Token
	now     time.Duration // uptime when the input was read

	due  []ticket // taken over from the lane; due[next] gets the next reply
	next int

	// Consecutive replies for one rider go out in one write.
	rider      *session
	replies    []byte
	count      int64
	redirected bool // one of them is a redirect, which the rider's outlet will have rewritten
}

// run returns when the lane has broken or been closed.
func (r *laneReader) run() {
	for r.conn.Fill() == nil {
		r.now = uptime()
		inStep := r.scan()
		r.deliver()
		if !inStep {
			return
		}
	}
}

// scan reports false if Redis sent something that no ticket accounts for.
func (r *laneReader) scan() bool {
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
		if ticket.rider != nil {
			r.collect(ticket, input[:n])
		} else if t.Kind == resp.Integer {
			number, _ := strconv.ParseInt(string(t.Text), 10, 64)
			ticket.round.answer = append(ticket.round.answer, number)
		}
		if t.Kind != resp.None && r.scanner.Between() {
			r.complete(ticket)
		}
	}
}

// ticket returns the ticket for the current reply, or nil.
func (r *laneReader) ticket() *ticket {
	if r.next == len(r.due) {
		clear(r.due)
		r.mu.Lock()
		r.due, r.tickets, r.next = r.tickets, r.due[:0], 0
		r.mu.Unlock()
		if len(r.due) == 0 {
			return nil
		}
	}
	return &r.due[r.next]
}

func (r *laneReader) collect(ticket *ticket, p []byte) {
	if ticket.rider != r.rider {
		r.deliver()
		r.rider = ticket.rider
	}
	if t := &r.token; t.Kind == resp.Error {
		code := pairing.ErrorCode(t.Text)
		ticket.Tag.XAdds.Failed(code)
		with, redirect := ticket.rider.EditError(code, t.Text)
		if with != nil && !t.Open {
			p = with
		}
		r.redirected = r.redirected || redirect
		if code == "READONLY" {
			r.advance(laneRetired) // the address may lead to the new primary by now
		}
	}
	r.replies = append(r.replies, p...)
}

func (r *laneReader) complete(ticket *ticket) {
	if ticket.rider != nil {
		ticket.Tag.Command.Observe(1, r.now-ticket.Sent)
		r.count++
	} else {
		close(ticket.round.done)
	}
	ticket.Count--
	if ticket.Count == 0 {
		r.unanswered.Add(-int64(ticket.bytes))
		r.next++
	}
}

func (r *laneReader) deliver() {
	if r.rider == nil {
		return
	}
	r.rider.out.offer(r.replies, r.redirected)
	if r.rider.riding.Add(-r.count) == 0 {
		signal(r.rider.landed)
	}
	r.rider, r.replies, r.count, r.redirected = nil, r.replies[:0], 0, false
}

// abandon closes the clients that have commands on a closed lane. Whether those
// ran cannot be known, and they are never sent again.
func (r *laneReader) abandon() {
	for ticket := r.ticket(); ticket != nil; ticket = r.ticket() {
		if ticket.rider != nil {
			ticket.Tag.Command.Count(ticket.Count)
			ticket.rider.abort(closedLane)
		} else {
			ticket.round.abandon()
		}
		r.next++
	}
}
