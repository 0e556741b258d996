package proxy

import (
	"slices"
	"strconv"

	"weir/proxy/internal/pairing"
	"weir/resp"
	"weir/rules"
)

const (
	maxPossibleDBs = 16 // past this many, any database counts as possible
	usualDBs       = 16 // how many a server has by default
)

// An intent is what a client has asked of its own connection, whether or not Redis will agree.
// Requests are numbered from 1 as they are sent, and pairing.State.Settled says up to which
// number the outcome is known.
type intent struct {
	sent uint64

	// The last request of each kind whose outcome matters to an XADD.
	lastReset, lastImport, lastMulti uint64
	lastSelect                       uint64 // RESET counts as a SELECT of database 0
	lastLogin                        uint64 // AUTH, HELLO or RESET
	lastSilencer                     uint64 // CLIENT REPLY OFF or SKIP
	unawaited                        uint64 // a SELECT whose reply may never come: no XADD waits until it has

	possibleDBs []int // while lastSelect is not settled; may hold rules.UnknownDB
	selected    int   // what lastSelect names

	inMulti, watching, repliesOff, skipsReplies bool
}

// db returns the database that the next command will run in, or rules.UnknownDB.
func (in *intent) db(state *pairing.State) int {
	if state.Settled < in.lastSelect {
		return rules.UnknownDB
	}
	return state.DB
}

// likelyDB is like db, but takes it that a SELECT of one of the usual databases succeeds. It
// guesses no other: a SELECT can name any number, and the sweeper keeps a client for each that it visits.
func (in *intent) likelyDB(state *pairing.State) int {
	if state.Settled < in.lastSelect && in.selected < usualDBs {
		return in.selected
	}
	return in.db(state)
}

// mayAwaitDB reports whether the database depends on a reply that is on its way. The outcome
// of a queued SELECT is not: it comes with EXEC, which is behind the next command.
func (in *intent) mayAwaitDB(state *pairing.State) bool {
	queued := in.inMulti && in.lastSelect > in.lastMulti
	return state.Settled < in.lastSelect && state.Settled >= in.unawaited && state.Tracking == pairing.Tracked && !queued
}

// note records what the next request, r, is about to change. k is its kind, and byName that of its name.
func (in *intent) note(state *pairing.State, r *resp.Request, byName, k pairing.Kind) {
	if k.LogsIn() {
		in.lastLogin = in.sent + 1
	}
	switch next := in.sent + 1; {
	case byName == pairing.Select:
		in.noteSelect(state, selectedDB(r))
	case k == pairing.Reset:
		in.noteSelect(state, 0)
		in.lastReset = next
		in.inMulti, in.watching, in.repliesOff = false, false, false
	case k == pairing.SyncSlots:
		in.lastImport = next
	case k == pairing.Multi && !in.inMulti:
		in.inMulti, in.lastMulti = true, next
	case (k == pairing.Exec || k == pairing.Discard) && in.inMulti:
		in.inMulti, in.watching = false, false
	case (k == pairing.Watch || k == pairing.Unwatch) && !in.inMulti:
		in.watching = k == pairing.Watch
	case k == pairing.ReplySkip:
		in.skipsReplies, in.lastSilencer = true, next
	case k == pairing.ReplyOff:
		in.repliesOff, in.lastSilencer = true, next
	case k == pairing.ReplyOn:
		in.repliesOff = false
	}
}

func (in *intent) noteSelect(state *pairing.State, db int) {
	in.selected = db
	if state.Settled >= in.lastSelect {
		in.possibleDBs = append(in.possibleDBs[:0], state.DB)
	}
	if len(in.possibleDBs) >= maxPossibleDBs {
		db = rules.UnknownDB
	}
	if !slices.Contains(in.possibleDBs, db) {
		in.possibleDBs = append(in.possibleDBs, db)
	}
	in.lastSelect = in.sent + 1
	if in.repliesOff || in.skipsReplies && in.lastSilencer == in.sent {
		in.unawaited = in.lastSelect
	}
}

// selectedDB returns the database that a SELECT names.
func selectedDB(r *resp.Request) int {
	if len(r.Args) == 2 {
		if db, err := strconv.Atoi(string(r.Args[1])); err == nil && db >= 0 {
			return db
		}
	}
	return rules.UnknownDB
}
