package lane

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/redcon"

	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
)

const (
	loginTimeout = 5 * time.Second

	// maxUnanswered bounds the bytes of a lane's commands that have no reply yet. A paused Redis
	// holds them all, and closes a connection past client-query-buffer-limit, which is 1 MiB or more.
	maxUnanswered = 512 << 10

	// A batch of more commands than shortPipeline takes a lane only if there would be room for as much from
	// each of its clients. Redis reads as much at a time from every connection, so the clients on a full lane
	// would wait many times as long as those on their own connections.
	shortPipeline = 10
)

var errLoginRefused = errors.New("the login that its clients used no longer works")

type phase uint32

const (
	opening phase = iota
	accepting
	sealed // takes no more commands, but still answers WAIT
	closed
)

// A lane is an upstream connection that carries many clients' commands. Replies come in the
// order of its tickets. Nothing on a lane ever waits for a client.
type lane struct {
	pool   *Pool
	group  *group
	ctx    context.Context
	cancel context.CancelFunc
	state  atomic.Uint32 // a phase; changes under mu
	wake   chan struct{} // tells the writer that unsent has grown

	// These change under the pool's lock.
	clients atomic.Int64
	waiters int
	merged  bool // its clients count as the merge target's

	history      atomic.Pointer[history] // nil until it has answered a WAIT
	loginRefused atomic.Bool             // Redis did not take the route's login
	unanswered   atomic.Int64            // bytes; grows under mu

	mu      sync.Mutex
	unsent  []byte
	tickets []ticket              // issued, and not yet taken over by the reader
	busy    bool                  // a client has sent something since the last keep-alive
	queries map[string]*waitQuery // the latest of each command
}

// A ticket says who gets the next replies.
type ticket struct {
	pairing.Request[Counters]
	client *Client
	query  *waitQuery // in place of a client
	bytes  int        // of the batch that it ends, if it does
}

func newLane(p *Pool, g *group) *lane {
	l := &lane{pool: p, group: g, wake: make(chan struct{}, 1), queries: make(map[string]*waitQuery)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *lane) is(state phase) bool { return phase(l.state.Load()) == state }
func (l *lane) hasEnded() bool      { return phase(l.state.Load()) >= sealed }

// advance moves the lane on to a later state.
func (l *lane) advance(state phase) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Store(max(l.state.Load(), uint32(state)))
}

// covers reports whether a replica that has l's writes also has the other lane's.
func (l *lane) covers(other *lane) bool {
	return !l.is(closed) && l.history.Load().wroteAfter >= other.history.Load().wroteBefore
}

// afterMerge returns the lane that has l's clients. The caller holds the pool's lock.
func (l *lane) afterMerge() *lane {
	if l.merged {
		return l.group.mergeTarget
	}
	return l
}

// submit sends a client's n commands, and reports whether the lane could take them.
func (l *lane) submit(client *Client, commands []byte, requests []pairing.Request[Counters], n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	crowded := n > shortPipeline && l.clients.Load()*int64(len(commands)) > maxUnanswered
	if crowded || !l.is(accepting) || l.unanswered.Load()+int64(len(commands)) > maxUnanswered {
		return false
	}
	for _, r := range requests {
		l.tickets = append(l.tickets, ticket{Request: r, client: client})
	}
	l.tickets[len(l.tickets)-1].bytes = len(commands)
	l.unanswered.Add(int64(len(commands)))
	client.inFlight.Add(int64(n))
	l.busy = true
	l.enqueue(commands)
	return true
}

// ask joins the query that is under way for call's command, or else starts one.
func (l *lane) ask(call Wait, known []int64, limit time.Duration) (q *waitQuery, joined bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := l.queries[call.name]; last != nil && !last.ended() {
		return last, true
	}
	q = &waitQuery{done: make(chan struct{})}
	if l.is(closed) {
		q.abandon()
		return q, false
	}
	step, replicas := Wait{name: call.name, wanted: slices.Clone(call.wanted)}, len(known)-1
	step.wanted[replicas] = min(step.wanted[replicas], known[replicas]+1)
	l.queries[call.name] = q
	l.tickets = append(l.tickets, ticket{Request: pairing.Request[Counters]{Count: 1}, query: q})
	l.enqueue(step.encode(limit))
	return q, false
}

func (l *lane) enqueue(p []byte) {
	if len(l.unsent) == 0 {
		sock.Signal(l.wake)
	}
	l.unsent = append(l.unsent, p...)
}

func (l *lane) run() {
	defer l.cancel()
	conn, err := l.open()
	if err != nil {
		l.pool.log.Debug("cannot open a lane; its clients use their own connections", "error", err)
		l.loginRefused.Store(errors.Is(err, errLoginRefused))
		select { // its clients stay with it meanwhile, and so do not try again
		case <-time.After(retryAfter):
		case <-l.ctx.Done():
		}
		l.advance(closed)
		return
	}
	l.pool.metrics.Lanes.Inc()
	defer l.pool.metrics.Lanes.Dec()
	l.advance(accepting)

	var workers sync.WaitGroup
	workers.Go(func() { l.write(conn) })
	workers.Go(l.keepAlive)
	r := reader{lane: l, conn: conn, onlyWrites: waitsOnlyForWrites(l.group.route.Node.Status())}
	r.run()
	l.advance(closed)
	l.cancel()
	r.abandon()
	workers.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsent, l.tickets = nil, nil // idle clients may refer to the lane for long
}

// open dials the route's server and takes on its identity.
func (l *lane) open() (*sock.Conn, error) {
	route := &l.group.route
	dialed, term, err := route.Node.Dial(l.ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.ctx, func() { sock.Bare(dialed).Close() })
	conn := sock.New(dialed, l.pool.yielder)
	if term != route.Term || dialed.RemoteAddr().String() != route.peer {
		err = errors.New("the address now leads to another server")
	} else {
		err = logIn(conn, route.Identity)
	}
	if err != nil {
		sock.Bare(dialed).Close()
	}
	return conn, err
}

// logIn always sends HELLO, which needs no permission and fails unless the
// connection is logged in.
func logIn(conn *sock.Conn, id pairing.Identity) error {
	commands, replies := appendCommand([]byte(id.Login), "HELLO", strconv.Itoa(id.Protocol)), 1
	if id.Login != "" {
		replies++
	}
	if id.DB != 0 {
		commands, replies = appendCommand(commands, "SELECT", strconv.Itoa(id.DB)), replies+1
	}
	conn.SetDeadline(time.Now().Add(loginTimeout))
	defer conn.SetDeadline(time.Time{})
	err := conn.Send(commands)

	var scanner resp.Scanner
	var t resp.Token
	for err == nil && replies > 0 {
		var n int
		n, err = scanner.Next(&t, conn.Input())
		conn.Drop(n)
		switch {
		case err != nil:
		case t.Kind == resp.None:
			err = conn.Fill()
		case t.Kind == resp.Error && slices.Contains([]string{"WRONGPASS", "NOAUTH"}, pairing.ErrorCode(t.Text)):
			err = errLoginRefused
		case t.Kind == resp.Error:
			err = fmt.Errorf("the server answered %s", pairing.ErrorCode(t.Text)) // the rest may quote the password
		case t.Open:
			scanner.Skip()
		default:
			replies--
		}
	}
	return err
}

func (l *lane) write(conn *sock.Conn) {
	defer l.cancel()
	var batch []byte
	for {
		select {
		case <-l.wake:
		case <-l.ctx.Done():
			return
		}
		// The other clients that have input get to add to this batch. That is the
		// whole gain of a lane, and needs no timer.
		runtime.Gosched()
		l.mu.Lock()
		batch, l.unsent = l.unsent, batch[:0]
		l.mu.Unlock()
		if err := conn.Send(batch); err != nil {
			return
		}
	}
}

// keepAlive keeps Redis's timeout from closing the lane just as a command sets out.
// On a quiet lane it also lets go of the buffers that a burst has grown.
func (l *lane) keepAlive() {
	ticker := time.NewTicker(keepAliveEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			l.mu.Lock()
			if len(l.unsent) == 0 {
				if !l.busy {
					l.unsent = sock.Recycle(l.unsent)
				}
				l.enqueue(blankLine)
			}
			l.busy = false
			l.mu.Unlock()
		case <-l.ctx.Done():
			return
		}
	}
}

func appendCommand(dst []byte, name string, args ...string) []byte {
	dst = redcon.AppendBulkString(redcon.AppendArray(dst, 1+len(args)), name)
	for _, arg := range args {
		dst = redcon.AppendBulkString(dst, arg)
	}
	return dst
}
