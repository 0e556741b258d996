// Package lane sends many clients' small stream commands over one connection, so that Redis reads and
// answers them in batches, where it would pay for a read and a write on every command. It keeps
// each client's commands in order, and its WAIT truthful.
//
// Only XADD, XACK, XDEL, XACKDEL and XLEN take a lane, since their replies are small. They do so a whole
// batch at a time, and only while the client's own connection is idle, has proven its login, and has
// no transaction, subscription or other special state. Anything else waits for the lane's replies, and
// then takes the own connection. So does a batch for which no lane is open or has room.
//
// A lane has three goroutines: a reader, a writer and a keep-alive.
package lane

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"weir/internal/metrics"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
)

// MaxCommand is the largest command for a lane. A larger one gains little, and holds up others.
const MaxCommand = 16 << 10

const (
	// So many batches that could take a lane take the own connection first. Most clients
	// that soon leave or WAIT have done so by then, and would only have cost a lane.
	warmUp = 8

	// A client goes back to its own connection when it has more than this on a lane.
	maxInFlight  = 64       // commands
	maxUnwritten = 64 << 10 // bytes of replies that it has not read

	waitGrace = 100 * time.Millisecond // for the last answer to a WAIT to arrive
	leftPoll  = 250 * time.Millisecond // between looks at whether a waiting client is still there
)

// Counters says where a request is counted.
type Counters struct {
	Command *metrics.Command // nil until Redis has accepted a command of this name
	XAdds   *metrics.XAdds   // of an XADD's rule
	Entries Entries          // nil unless the request has taken room below a ceiling
}

// Entries is told when requests that add entries have their replies. It must not wait.
type Entries interface{ Answered(requests int) }

// A Writer takes a client's replies. A lane's reader calls it and [Session], and all of
// the lane's clients depend on that reader, so no method of either may wait.
type Writer interface {
	// Offer delivers replies, which may hold redirects that have yet to be rewritten.
	Offer(replies []byte, redirects bool)
	// Unwritten returns how many of the bytes offered are still on their way.
	Unwritten() int64
}

// A Session is what else a lane needs of a client.
type Session interface {
	// EditError returns what to deliver in the place of an error, or nil, and whether it is a redirect.
	EditError(code string, text []byte) (with []byte, redirect bool)
	// PeerHasLeft reports whether the client has stopped writing.
	PeerHasLeft() bool
	// LaneBroke closes the client, and ends the context given to NewClient.
	LaneBroke()
}

// A Client sends one client's commands, on a lane or on its own connection. One goroutine uses it.
//
// It changes path only with nothing outstanding on the other, which keeps its commands
// and its replies in order. It stays with a lane for as long as that carried its latest
// write, since only there can WAIT learn that write's fate.
type Client struct {
	ctx     context.Context
	pool    *Pool
	session Session
	out     Writer
	target  Target
	own     ownWriter

	inFlight atomic.Int64 // commands on the lane whose replies have yet to be offered
	awaiting atomic.Bool
	answered chan struct{} // signalled when inFlight falls to 0, if the client is awaiting that

	membership
	memberAs  *pairing.Identity
	batches   int    // of the warm-up
	used      bool   // the lane has carried a command of this client
	ownWrites uint64 // State.Writes when it last did
	barred    bool   // the client has used WAIT
}

// NewClient returns the Client for a session whose own connection leads to target.
// With a nil pool it uses no lanes. The caller must call Leave in the end.
func NewClient(ctx context.Context, pool *Pool, session Session, out Writer, target Target, own *sock.Conn) *Client {
	c := &Client{ctx: ctx, pool: pool, session: session, out: out, target: target, answered: make(chan struct{}, 1)}
	c.own.conn, c.own.inFlight = own, &c.inFlight
	return c
}

// Send puts commands on a lane, and returns their number. That is 0 if the client may not use
// a lane now, or none is open. state is that of the client's own connection.
func (c *Client) Send(state *pairing.State, commands []byte, requests []pairing.Request[Counters]) (n int, err error) {
	for i := range requests {
		n += requests[i].Count
	}
	if c.pool == nil || !state.Shareable || c.barred || c.inFlight.Load() > maxInFlight || c.out.Unwritten() > maxUnwritten {
		return 0, nil
	}
	if c.batches < warmUp {
		c.batches++
		return 0, nil
	}
	if c.group != nil && (c.memberAs != state.Identity || c.lane != nil && c.lane.hasEnded()) {
		// Another try with a stale password would only fill the ACL log.
		if c.hasLatestWrite(state) || c.memberAs == state.Identity && c.lane.loginRefused.Load() {
			return 0, nil
		}
		c.Leave()
	}
	if c.group == nil {
		c.membership, c.memberAs = c.pool.enter(route{c.target, c.own.conn.RemoteAddr().String(), *state.Identity}), state.Identity
	}
	if c.lane == nil {
		c.pool.join(&c.membership)
	}
	if c.lane == nil {
		return 0, nil
	}
	if taken := c.lane.submit(c, commands, requests, n); !taken {
		return 0, nil
	}
	c.used, c.ownWrites = true, state.Writes
	return n, c.own.keepAlive()
}

// Await waits until the lane has delivered all of the client's replies, which takes Redis alone,
// and lets go of a lane that will not be used again. It fails if the session was aborted.
func (c *Client) Await(state *pairing.State) error {
	if c.inFlight.Load() > 0 {
		c.awaitReplies()
	}
	if c.barred && !c.hasLatestWrite(state) {
		c.Leave()
	}
	return c.ctx.Err()
}

func (c *Client) awaitReplies() {
	c.awaiting.Store(true)
	defer c.awaiting.Store(false)
	for c.inFlight.Load() > 0 && c.ctx.Err() == nil {
		select {
		case <-c.answered:
		case <-c.ctx.Done():
		}
	}
}

// SendOwn writes commands to the client's own connection. It must follow Await.
func (c *Client) SendOwn(commands []byte) error { return c.own.write(commands) }

// Leave lets go of the lane, if there is one.
func (c *Client) Leave() {
	if c.group != nil {
		c.pool.leave(c.membership)
	}
	c.membership, c.used = membership{}, false
}

func (c *Client) hasLatestWrite(state *pairing.State) bool {
	return c.used && state.Writes == c.ownWrites
}

// NoteWait keeps the client off lanes from the WAIT or WAITAOF r on. Those commands cover only the
// writes of the connection that they run on, so it also reports whether the lane must be asked first.
func (c *Client) NoteWait(state *pairing.State, r *resp.Request) (call Wait, ask bool) {
	c.barred = true
	call, ok := parseWait(r)
	return call, ok && c.hasLatestWrite(state)
}

// Wait runs call on the lane, and returns the most that it can truthfully answer for the writes
// there. That seals the lane, so that it takes no more commands. With keepAlive, blank lines go down
// the client's own connection meanwhile.
func (c *Client) Wait(call Wait, keepAlive bool) (bounds []int64, err error) {
	l := c.pool.beginWait(c.lane)
	defer c.pool.endWait(l)
	if keepAlive {
		c.own.waiting.Store(true)
		defer c.own.waiting.Store(false)
		if err := c.own.keepAlive(); err != nil {
			return nil, err
		}
	}
	deadline := time.Now().Add(call.Timeout)
	var overdue <-chan time.Time
	if call.Timeout > 0 {
		overdue = time.After(call.Timeout + waitGrace)
	}
	poll := time.NewTicker(leftPoll)
	defer poll.Stop()

	// Only an answer that has just come may be returned: a replica can leave at any time.
	none := make([]int64, len(call.wanted))
	for known, queries := none, 0; ; queries++ {
		limit := queryLimit(c.target.Node.Status(), queries)
		if call.Timeout > 0 {
			limit = min(limit, time.Until(deadline))
		}
		q, joined := l.ask(call, known, limit)
		if ended, err := c.awaitQuery(q, overdue, poll.C); !ended {
			return none, err
		}
		failed := len(q.answer) != len(none)
		switch {
		case failed && !joined:
			return none, nil // the own connection will repeat the error
		case failed:
		case call.satisfiedBy(q.answer), call.Timeout > 0 && !time.Now().Before(deadline):
			return q.answer, nil
		default:
			known = q.answer
		}
	}
}

// awaitQuery reports whether q ended before the client's time, or its session.
func (c *Client) awaitQuery(q *waitQuery, overdue, poll <-chan time.Time) (ended bool, err error) {
	for {
		select {
		case <-q.done:
			if q.abandoned {
				c.session.LaneBroke()
			}
			return !q.abandoned, c.ctx.Err()
		case <-poll:
			if c.session.PeerHasLeft() {
				return false, io.EOF // Redis, too, drops a blocked client that stops writing
			}
		case <-overdue:
			return false, nil
		case <-c.ctx.Done():
			return false, c.ctx.Err()
		}
	}
}
