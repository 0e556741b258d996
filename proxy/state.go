package proxy

import (
	"strconv"

	"github.com/tidwall/redcon"

	"weir/internal/display"
	"weir/resp"
)

// connState is what Redis holds for the connection.
type connState struct {
	settled  uint64 // the state reflects this many requests
	identity *identity
	name     string
	loggedIn bool // false means not proven

	inMulti, watching, monitoring bool
	repliesOff, skipReply         bool
	changeQueued                  bool // the transaction holds a command that changes this state
	subscriptions

	customized bool   // it differs from a lane in a way that only RESET undoes
	proven     bool   // an XADD has succeeded since the identity was last set
	writes     uint64 // XADDs that added an entry
}

// An identity is what a lane must have in common with its riders. It never changes.
type identity struct {
	login    string // the AUTH command, encoded; empty for none
	db       int
	protocol int
}

var anonymous = &identity{protocol: 2}

// apply records what a command that succeeded did to the connection.
func (l *ledger) apply(req *request, t *resp.Token) {
	next := *l.identity
	switch req.kind {
	case auth:
		next.login = encodeAuth(req.detail.args)
		l.become(next)
	case hello:
		if name := req.detail.args[0]; name != "" {
			l.name = display.Clip(name, maxLoggedName)
		}
		if login := req.detail.args[1:]; len(login) > 0 {
			next.login = encodeAuth(login)
		}
		if next.protocol = 2; t.Kind == resp.Map {
			next.protocol = 3
		}
		l.become(next)
	case selectDB:
		var err error
		if next.db, err = strconv.Atoi(req.detail.args[0]); err != nil {
			l.lose()
			return
		}
		l.become(next)
	case reset:
		l.endTransaction()
		l.connState = connState{identity: anonymous, writes: l.writes}
	case setName:
		l.name = display.Clip(req.detail.args[0], maxLoggedName)
	case multi:
		l.inMulti = true
	case exec, discard:
		l.endTransaction()
	case watch, unwatch:
		l.watching = req.kind == watch
	case asking:
		l.proven = false // the next command must follow on the same connection
	case customize:
		l.customized = true
	case monitor:
		l.monitoring = true
	case syncData, syncSlots, unpairable:
		l.lose()
	default:
	}
}

func (l *ledger) become(id identity) { l.identity, l.proven = &id, false }

// settle notes that the state reflects every request answered, unless a change is only
// queued or the replies may have been paired wrongly.
func (l *ledger) settle() {
	if !l.changeQueued && l.tracking == tracked && l.inStep() {
		l.settled, l.doubts = l.answered, 0
	}
}

func (l *ledger) endTransaction() {
	for l.queued.len() > 0 {
		l.size -= l.queued.front().size()
		l.queued.pop()
	}
	l.inMulti, l.watching, l.changeQueued = false, false, false
	l.settle()
}

func encodeAuth(args []string) string { return string(appendCommand(nil, "AUTH", args...)) }

func appendCommand(dst []byte, name string, args ...string) []byte {
	dst = redcon.AppendBulkString(redcon.AppendArray(dst, 1+len(args)), name)
	for _, arg := range args {
		dst = redcon.AppendBulkString(dst, arg)
	}
	return dst
}
