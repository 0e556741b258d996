package lane

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/redcon"
	"go.uber.org/goleak"

	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
)

func TestQueryLimit(t *testing.T) {
	for version, long := range map[string]bool{"": true, "6.2.6": true, "7.0.15": true, "7.2.4": false, "8.0.0": false, "10.1.0": false} {
		if got := queryLimit(upstream.Status{Version: version}, 100); (got == time.Second) != long {
			t.Errorf("%q: %v", version, got)
		}
	}
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeNode lets a test play the server, one connection at a time.
type fakeNode struct {
	t    *testing.T
	ln   net.Listener
	pool *Pool
}

func newFakeNode(t *testing.T) *fakeNode {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	yielder, err := sock.NewYielder()
	if err != nil {
		t.Fatal(err)
	}
	n := &fakeNode{t, ln, NewPool(slog.New(slog.DiscardHandler), metrics.New(), yielder, func() time.Duration { return 0 }, new(sync.WaitGroup))}
	t.Cleanup(func() { n.pool.running.Wait(); yielder.Close(); ln.Close() })
	return n
}

func (n *fakeNode) Status() upstream.Status { return upstream.Status{Version: "8.0.0"} }

func (n *fakeNode) Dial(context.Context) (net.Conn, context.Context, error) {
	conn, err := net.Dial("tcp", n.ln.Addr().String())
	return conn, context.Background(), err
}

// A peer is the server's end of a connection.
type peer struct {
	net.Conn
	t        *testing.T
	commands *redcon.Reader
}

func (n *fakeNode) accept() peer {
	conn, err := n.ln.Accept()
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(time.Minute))
	return peer{conn, n.t, redcon.NewReader(conn)}
}

// answer reads a command, which must be the given one, and sends a reply.
func (p peer) answer(want, reply string) {
	p.t.Helper()
	command, err := p.commands.ReadCommand()
	if got := string(bytes.Join(command.Args, []byte(" "))); got != want || err != nil {
		p.t.Errorf("got the command %q, want %q; error: %v", got, want, err)
	}
	_, _ = io.WriteString(p, reply)
}

// A fakeSession is a client, with the replies that it has been given.
type fakeSession struct {
	*Client
	state  pairing.State
	cancel context.CancelFunc

	mu      sync.Mutex
	replies string
}

func (s *fakeSession) Offer(p []byte, _ bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replies += string(p)
}

func (s *fakeSession) delivered() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replies
}

func (s *fakeSession) Unwritten() int64                        { return 0 }
func (s *fakeSession) EditError(string, []byte) ([]byte, bool) { return nil, false }
func (s *fakeSession) PeerHasLeft() bool                       { return false }
func (s *fakeSession) LaneBroke()                              { s.cancel() }

func (n *fakeNode) connect(id pairing.Identity) *fakeSession {
	own, term, err := n.Dial(n.t.Context())
	if err != nil {
		n.t.Fatal(err)
	}
	n.accept()
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	s := &fakeSession{state: pairing.State{Identity: &id, Shareable: true}, cancel: cancel}
	s.Client = NewClient(ctx, n.pool, s, s, Target{n, term}, sock.New(own, n.pool.yielder))
	s.batches = warmUp
	n.t.Cleanup(func() { s.Leave(); cancel(); own.Close() })
	return s
}

// send reports whether a lane took an XADD.
func (s *fakeSession) send(key string) bool {
	n, _ := s.Send(&s.state, appendCommand(nil, "XADD", key), []pairing.Request[Counters]{{Count: 1, Tag: Counters{Command: new(metrics.Command)}}})
	return n == 1
}

// dial has s take turns with another client, which starts a lane that has yet to log in.
func (n *fakeNode) dial(s *fakeSession) peer {
	other := n.connect(*s.state.Identity)
	defer other.Leave()
	if s.send("s") || other.send("s") || s.send("s") {
		n.t.Fatal("a lane took a command before its login")
	}
	return n.accept()
}

// open has s open a lane, and send an XADD to "first" on it.
func (n *fakeNode) open(s *fakeSession) peer {
	p := n.dial(s)
	p.answer("HELLO 2", "*0\r\n")
	redistest.Eventually(n.t, "the lane to open", func() bool { return s.send("first") })
	p.answer("XADD first", "+first\r\n")
	return p
}

var plain = pairing.Identity{Protocol: 2}

func TestEachClientGetsItsOwnReplies(t *testing.T) {
	n := newFakeNode(t)
	a, b := n.connect(plain), n.connect(plain)
	p := n.open(a)
	if !b.send("b") || !a.send("a") {
		t.Fatal("the lane takes no commands")
	}
	p.answer("XADD b", "$1\r")
	p.answer("XADD a", "\nb\r\n+a\r\n")
	if err := errors.Join(a.Await(&a.state), b.Await(&b.state)); err != nil || a.replies != "+first\r\n+a\r\n" || b.replies != "$1\r\nb\r\n" {
		t.Errorf("the replies are %q and %q; error: %v", a.replies, b.replies, err)
	}
	b.state.Shareable = false
	if b.send("b") {
		t.Error("the lane took a command from a client in a special state")
	}
}

// A push on the client's own connection could otherwise get between the parts.
func TestOnlyWholeRepliesAreDelivered(t *testing.T) {
	n := newFakeNode(t)
	a := n.connect(plain)
	p := n.open(a)
	a.send("1")
	a.send("2")
	p.answer("XADD 1", ":1\r\n*2\r\n:1\r\n")
	redistest.Eventually(t, "the first reply", func() bool { return a.inFlight.Load() == 1 && a.delivered() != "+first\r\n" })
	if got := a.delivered(); got != "+first\r\n:1\r\n" {
		t.Errorf("the client has %q", got)
	}
	p.answer("XADD 2", ":2\r\n")
	if err := a.Await(&a.state); err != nil || a.delivered() != "+first\r\n:1\r\n*2\r\n:1\r\n:2\r\n" {
		t.Errorf("the client has %q; error: %v", a.delivered(), err)
	}
}

func TestBrokenLaneClosesOnlyThoseWithCommandsOnIt(t *testing.T) {
	n := newFakeNode(t)
	idle, busy := n.connect(plain), n.connect(plain)
	p := n.open(idle)
	busy.send("lost")
	p.answer("XADD lost", ">1\r\n+push\r\n")
	if err := busy.Await(&busy.state); !errors.Is(err, context.Canceled) || idle.Await(&idle.state) != nil {
		t.Errorf("the busy client got %v, and the idle one %v", err, idle.ctx.Err())
	}
}

func TestLaneTakesOnTheIdentity(t *testing.T) {
	n := newFakeNode(t)
	s := n.connect(pairing.Identity{Login: string(appendCommand(nil, "AUTH", "p")), DB: 4, Protocol: 3})
	p := n.dial(s)
	p.answer("AUTH p", "")
	p.answer("HELLO 3", "")
	p.answer("SELECT 4", "-WRONGPASS\r\n")
	redistest.Eventually(t, "the refusal", s.lane.loginRefused.Load)
	if s.send("s") {
		t.Error("a lane that is not logged in took a command")
	}
}

func TestWaitAsksForOneMoreReplicaAtATime(t *testing.T) {
	n := newFakeNode(t)
	s := n.connect(plain)
	p := n.open(s)
	r := &resp.Request{Args: bytes.Fields([]byte("WAIT 2 0")), Argc: 3}
	call, ask := s.NoteWait(&s.state, r)
	var server sync.WaitGroup
	defer server.Wait()
	server.Go(func() {
		p.answer("WAIT 1 20", ":0\r\n")
		p.answer("WAIT 1 20", ":1\r\n")
		p.answer("WAIT 2 20", ":2\r\n")
	})
	if bounds, err := s.Wait(call, true); !ask || err != nil || !slices.Equal(bounds, []int64{2}) || s.send("s") {
		t.Errorf("asked: %t; the bounds are %v; error: %v", ask, bounds, err)
	}
	s.state.Writes++
	if _, ask := s.NoteWait(&s.state, r); ask {
		t.Error("the lane is asked about a write on the own connection")
	}
}
