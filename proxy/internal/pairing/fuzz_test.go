package pairing

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A model is a small Redis that answers commands, and notes what pairing must find.
type model struct {
	commands []string
	replies  strings.Builder
	reports  []string
	unseen   []int

	db, protocol int
	writes       uint64
	inMulti      bool
	queued       []func() string
}

// run takes a command. execute does what it does, and returns its reply.
func (m *model) run(command string, execute func(number int) string) {
	m.commands = append(m.commands, command)
	number := len(m.commands)
	if m.inMulti {
		m.queued = append(m.queued, func() string { return execute(number) })
		m.replies.WriteString("+QUEUED\r\n")
	} else {
		m.replies.WriteString(execute(number))
	}
}

func (m *model) step(op byte) {
	n := int(op / 12)
	report := func(format string, args ...any) { m.reports = append(m.reports, fmt.Sprintf(format, args...)) }
	fixed := func(reply string) func(int) string { return func(int) string { return wire(reply) } }
	switch op %= 12; {
	case op == 0:
		m.run("GET k", fixed(fmt.Sprintf("$%d %s", n*50, strings.Repeat("-", n*50))))
	case op == 1:
		m.run("XADD s", func(int) string {
			m.writes++
			if m.writes == 1 {
				report("wrote")
			}
			return wire("$3 1-0")
		})
	case op == 2:
		m.run("SELECT 99", func(number int) string { report("%d failed: ERR", number); return wire("-ERR") })
	case op == 3:
		m.run(fmt.Sprint("SELECT ", n), func(int) string { m.db = n; return wire("+OK") })
	case op == 4:
		m.run("XAUTOCLAIM s g c", func(int) string {
			report("xautoclaim s in %d: %d live, 0 nil, %d deleted", m.db, n, n%3)
			return wire(fmt.Sprintf("*3 $3 0-0 *%d %s*%d%s", n, strings.Repeat("*2 $3 1-0 *2 $1 f _ ", n), n%3, strings.Repeat(" $3 2-0", n%3)))
		})
	case op == 5:
		m.run("XRANGE s - +", fixed(strings.Repeat("*2 :1 ", n)+"|1 +an +attribute *0"))
	case op == 6 && !m.inMulti:
		m.run("MULTI", fixed("+OK"))
		m.inMulti = true
	case op == 6 || op == 7 && m.inMulti:
		m.inMulti = false
		if op == 7 {
			m.run("DISCARD", fixed("+OK"))
		} else {
			m.run("EXEC", fixed(fmt.Sprint("*", len(m.queued))))
			for _, execute := range m.queued {
				m.replies.WriteString(execute())
			}
		}
		m.queued = nil
	case m.inMulti:
	case op == 8:
		m.protocol = 2 + n%2
		m.run(fmt.Sprint("HELLO ", m.protocol), fixed([]string{"*2 +proto :2", "%1 +proto :3"}[n%2]))
	case op == 9 && m.protocol == 3:
		m.replies.WriteString(wire(">2 $10 invalidate *1 $1 k"))
	case op == 10:
		m.commands = append(m.commands, "CLIENT REPLY SKIP", "GET k")
		m.unseen = append(m.unseen, len(m.commands)-1, len(m.commands))
		m.run("PING", fixed("+PONG"))
	case op == 11:
		m.db, m.protocol = 0, 2
		m.run("RESET", fixed("+RESET"))
	}
}

// FuzzAgainstModel checks what pairing finds in the replies of a server that behaves.
func FuzzAgainstModel(f *testing.F) {
	f.Add([]byte{1, 15, 52, 240, 2, 6, 27, 40, 1, 6, 20, 9, 10, 245, 11, 4, 6, 39, 7}, uint16(0))
	f.Add([]byte(strings.Repeat("\x01\x02\x28", 20)), uint16(5000))
	f.Fuzz(func(t *testing.T, ops []byte, size uint16) {
		m := &model{protocol: 2}
		for _, op := range ops {
			m.step(op)
		}
		m.step(7) // ends a transaction
		c := newConn(t, false)
		c.send(m.commands...)
		c.receive(m.replies.String(), int(size)+1)

		if !slices.Equal(c.reports, m.reports) || !slices.Equal(c.unseen, m.unseen) || string(c.output) != m.replies.String() {
			t.Errorf("%q\nreports %q, want %q\nunseen %v, want %v\noutput %q", m.commands, c.reports, m.reports, c.unseen, m.unseen, c.output)
		}
		if s := c.tracker.State(); !s.Idle || s.Settled != uint64(len(m.commands)) || s.DB != m.db || s.Protocol != m.protocol || s.Writes != m.writes {
			t.Errorf("%q\nstate %+v %+v, want database %d, protocol %d, %d writes", m.commands, s, s.Identity, m.db, m.protocol, m.writes)
		}
		c.wantEachRequestOnce()
	})
}

// wantEachRequestOnce closes c, and checks that every request was either answered, in order, or unseen.
func (c *conn) wantEachRequestOnce() {
	c.tracker.Close(&c.events)
	c.collect()
	all := slices.Sorted(slices.Values(slices.Concat(c.answered, c.unseen)))
	if !slices.IsSorted(c.answered) || len(all) != c.sent || len(slices.Compact(all)) != c.sent {
		c.t.Errorf("of %d requests, %v were answered and %v unseen", c.sent, c.answered, c.unseen)
	}
}

var (
	anyCommand = strings.Split("GET k, XADD s, XAUTOCLAIM annotated g c, XCLAIM s g c, XREADGROUP GROUP g c STREAMS a b 0 0, WAIT, "+
		"AUTH u p, HELLO 3, HELLO 2 AUTH u p, RESET, SELECT 1, SELECT, MULTI, EXEC, DISCARD, WATCH k, ASKING, MONITOR, SYNC, REPLCONF ACK 1, "+
		"CLIENT REPLY ON, CLIENT REPLY OFF, CLIENT REPLY SKIP, CLIENT SETNAME n, CLIENT TRACKING ON, CLIENT MAINT_NOTIFICATIONS ON, "+
		"CLUSTER SLOTS, SUBSCRIBE a b, UNSUBSCRIBE, SSUBSCRIBE a, SUNSUBSCRIBE", ", ")
	anyToken = strings.Split("+OK, +QUEUED, +RESET, +1.5, -ERR, -MOVED, :0, :2, _, $1 a, $3 0-0, *0, *1, *2, *3, %0, %1, >1, >3, |1, "+
		"+pong, +moving, +subscribe, +unsubscribe, +sunsubscribe, ?, $600 "+strings.Repeat("x", 600)+", -"+strings.Repeat("E", 600), ", ")
)

// FuzzAnyReplies checks what must hold even if the replies fit no request: there is no panic, every
// request is reported once, little input is kept, and it makes no difference how the input is split.
func FuzzAnyReplies(f *testing.F) {
	f.Add([]byte{7, 2, 5, 26}, []byte{15, 14, 10, 12, 8, 11, 7, 17, 21, 12, 26}, uint8(0), true)
	f.Add([]byte{12, 10, 1, 13, 27}, []byte{0, 1, 1, 13, 0, 10, 14, 22, 9, 7}, uint8(2), false)
	f.Add([]byte{11}, []byte{0}, uint8(0), false)                            // a SELECT of nothing succeeds
	f.Add([]byte{12, 14, 0, 13}, []byte{0, 1, 1, 13, 0, 0}, uint8(0), false) // a DISCARD runs inside EXEC
	f.Fuzz(func(t *testing.T, commands, tokens []byte, size uint8, cluster bool) {
		var replies strings.Builder
		for _, i := range tokens {
			replies.WriteString(wire(anyToken[int(i)%len(anyToken)]))
		}
		run := func(size int) (*conn, State) {
			c := newConn(t, cluster)
			for _, i := range commands {
				c.send(anyCommand[int(i)%len(anyCommand)])
			}
			editable := c.tracker.editable
			c.receive(replies.String(), size)
			state := c.tracker.State()
			c.wantEachRequestOnce()
			if !editable || c.done {
				c.output = nil // a push that was passed on in part is not dropped, and a closed client may miss the end
			}
			return c, state
		}
		whole, wholeState := run(replies.Len() + 1)
		split, splitState := run(int(size) + 1)
		if !reflect.DeepEqual(whole.outcome, split.outcome) || !reflect.DeepEqual(wholeState, splitState) {
			t.Errorf("%q\nwhole: %+v %+v\nsplit: %+v %+v", replies.String(), whole.outcome, wholeState, split.outcome, splitState)
		}
	})
}
