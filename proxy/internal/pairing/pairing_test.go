package pairing

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"weir/resp"
)

// A conn drives a Tracker and its Reader as the proxy does. Each request's tag is its number, from 1.
type conn struct {
	t       *testing.T
	tracker *Tracker[int]
	reader  *Reader[int]
	events  Events[int]
	sent    int

	input  []byte
	passed int
	done   bool

	outcome
}

// An outcome is all that the caller of the package can see.
type outcome struct {
	answered, unseen []int
	reports          []string // the other events
	output           []byte   // what the client gets, with marks for the caller's edits
	untracked        bool
}

func newConn(t *testing.T, cluster bool) *conn {
	tracker := NewTracker[int](cluster)
	return &conn{t: t, tracker: tracker, reader: NewReader(tracker, func(key string, _ int) bool { return key == "annotated" })}
}

// send adds commands, whose arguments are separated by spaces. A WAIT may answer 1 at most.
func (c *conn) send(commands ...string) {
	for _, command := range commands {
		args := bytes.Fields([]byte(command))
		c.sent++
		r := Request[int]{Count: 1, Tag: c.sent}
		r.Kind, r.Detail = Classify(KindOf(bytes.ToLower(args[0])), &resp.Request{Args: args, Argc: len(args)})
		if r.Kind == Wait {
			r.Detail = &Detail{Bounds: []int64{1, 1}}
		}
		c.tracker.Add([]Request[int]{r}, &c.events)
		c.collect()
	}
}

// receive takes replies in pieces of at most size bytes.
func (c *conn) receive(replies string, size int) {
	for piece := range slices.Chunk([]byte(replies), size) {
		if c.done {
			return
		}
		c.input = append(c.input, piece...)
		p := Progress{More: true}
		for p.More {
			p = c.reader.Scan(c.input, c.passed, false, &c.events)
			if len(c.events.Replies) > maxEvents+2 { // one token makes at most three
				c.t.Fatalf("%d events at once", len(c.events.Replies))
			}
			c.collect()
		}
		c.replace(max(c.passed, p.Pass), max(c.passed, p.Pass), "")
		c.input, c.passed, c.done = c.input[p.Drop:], c.passed-p.Drop, p.Done
		if most := 2 * resp.MaxText; !c.done && c.reader.held == NoEdit && len(c.input) > most {
			c.t.Fatalf("%d bytes of input are kept, with no reply held back", len(c.input))
		}
	}
}

func (c *conn) replace(from, to int, with string) {
	if from != NoEdit {
		c.output = append(append(c.output, c.input[c.passed:from]...), with...)
		c.passed = to
	}
}

func (c *conn) collect() {
	report := func(format string, args ...any) { c.reports = append(c.reports, fmt.Sprintf(format, args...)) }
	for _, e := range c.events.Replies {
		switch e.Type {
		case Answered:
			c.answered = append(c.answered, e.Request.Tag)
		case Failed:
			report("%d failed: %s", e.Request.Tag, ErrorCode(e.Text))
		case FirstWrite:
			report("wrote")
		case Claimed:
			report("%s %s in %d: %d live, %d nil, %d deleted", e.Claims.Command, e.Claims.Key, e.DB, e.Claims.Live, e.Claims.Nils, e.Claims.Deleted)
			c.replace(e.From, e.From, "<annotation>")
		case NodeList:
			c.replace(e.From, e.To, "<nodes>")
		case NotificationsOff:
			c.replace(e.From, e.To, "<refusal>")
		case Replace:
			c.replace(e.From, e.To, string(e.Text))
		}
	}
	for _, r := range c.events.Unseen {
		c.unseen = append(c.unseen, r.Tag)
	}
	if c.events.Untracked && c.untracked {
		c.t.Fatal("pairing was given up twice")
	}
	c.untracked = c.untracked || c.events.Untracked
	c.events.Reset()
}

// wire turns replies whose lines are separated by spaces into RESP.
func wire(replies string) string { return strings.ReplaceAll(replies+" ", " ", "\r\n") }

func TestPairing(t *testing.T) {
	const claimed = "*3 $3 0-0 *2 *2 $3 1-0 *2 $1 f $1 v _ *1 $3 2-0"
	for name, tt := range map[string]struct {
		commands, replies string
		cluster           bool
		reports, output   string // output is the replies, if empty
		unseen            []int
		tracking          Tracking
	}{
		"errors":          {commands: "GET k, XADD s, XADD s", replies: "-NOPERM $3 1-0 $3 2-0 -FULL", reports: "1 failed: NOPERM; wrote; 0 failed: FULL"},
		"refused SELECT":  {commands: "SELECT 2, SELECT 99, XCLAIM s g c", replies: "+OK -ERR *1 $-1", reports: "2 failed: ERR; xclaim s in 2: 0 live, 1 nil, 0 deleted"},
		"inside EXEC":     {commands: "MULTI, SELECT 1, XAUTOCLAIM s g c, EXEC", replies: "+OK +QUEUED +QUEUED *2 +OK " + claimed, reports: "xautoclaim s in 1: 1 live, 1 nil, 1 deleted"},
		"annotation":      {commands: "HELLO 3, XAUTOCLAIM annotated g c", replies: "%0 " + claimed, reports: "xautoclaim annotated in 0: 1 live, 1 nil, 1 deleted", output: "%0 <annotation>" + claimed},
		"history":         {commands: "XREADGROUP GROUP g c STREAMS a b 0 0", replies: "%2 $1 a *1 *2 $3 1-0 _ $1 b *0", reports: "xreadgroup a in 0: 0 live, 1 nil, 0 deleted"},
		"WAIT":            {commands: "WAIT, WAIT, WAITAOF", replies: ":0 :5 *2 :1 :2", output: ":0 :1 *2 :1 :1"},
		"nodes":           {commands: "CLUSTER SLOTS, CLUSTER NODES, PING", replies: "*1 *0 $1 x +PONG", cluster: true, output: "<nodes><nodes>+PONG"},
		"maintenance":     {commands: "HELLO 3, CLIENT MAINT_NOTIFICATIONS ON, PING", replies: "%0 +OK >2 +MOVING :1 >1 +other +PONG", output: "%0 <refusal>>1 +other +PONG"},
		"silenced":        {commands: "CLIENT REPLY SKIP, GET a, GET b", replies: "_", unseen: []int{1, 2}},
		"silenced SELECT": {commands: "CLIENT REPLY SKIP, SELECT 1, GET b", replies: "_", unseen: []int{1, 2, 3}, tracking: Untracked},
		"subscriptions":   {commands: "SUBSCRIBE a b, PING, UNSUBSCRIBE", replies: "*3 +subscribe +a :1 *3 +subscribe +b :2 *3 +message +a +x *2 +pong + *3 +unsubscribe +a :1 *3 +unsubscribe +b :0"},
		"replication":     {commands: "SYNC", replies: "$5 REDIS?", unseen: []int{1}, tracking: Piped},
		"no reply to it":  {commands: "PING, AUTH u bad, GET k", replies: "+PONG _", unseen: []int{3}, tracking: Untracked},
	} {
		for _, size := range []int{1, 1000} {
			c := newConn(t, tt.cluster)
			c.send(strings.Split(tt.commands, ", ")...)
			c.receive(wire(tt.replies), size)
			if tt.output == "" {
				tt.output = tt.replies
			}
			state := c.tracker.State()
			if got := strings.Join(c.reports, "; "); got != tt.reports || string(c.output) != wire(tt.output) || !slices.Equal(c.unseen, tt.unseen) ||
				state.Tracking != tt.tracking || state.Idle != (tt.tracking == Tracked) {
				t.Errorf("%s, by %d bytes: reports %q, output %q, unseen %v, state %+v", name, size, got, c.output, c.unseen, state)
			}
		}
	}
}

func TestGapComesAfterThePushThatHasBegun(t *testing.T) {
	c := newConn(t, false)
	c.send("PING")
	c.receive(">2\r\n+a\r\n+", 100)
	input := slices.Concat(c.input, []byte("b\r\n+PONG\r\n"))
	p := c.reader.Scan(input, c.passed, true, &c.events)
	if found := c.events.Replies; !p.More || len(found) != 1 || found[0].Type != Gap || string(input[found[0].From:]) != "+PONG\r\n" || c.tracker.State().Idle {
		t.Errorf("%+v, with the events %+v", p, found)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	c := newConn(t, false)
	for range 1_000_000 {
		c.tracker.Add([]Request[int]{{Count: 1}}, &c.events)
	}
	if n := c.tracker.pending.len(); n > mergeFrom || c.events.Untracked {
		t.Errorf("like requests take %d entries", n)
	}
	for ; !c.untracked; c.send("AUTH " + strings.Repeat("p", 1000)) {
		if c.sent > maxSize/1000 {
			t.Fatalf("%d large requests are kept", c.sent)
		}
	}

	c = newConn(t, true)
	c.send("CLUSTER NODES")
	c.receive("$99999999\r\n"+strings.Repeat("x", maxHeld), 1<<20)
	if !c.done || len(c.output) > 0 {
		t.Errorf("an endless list of nodes: the connection is done: %t, and %d bytes have passed", c.done, len(c.output))
	}
}
