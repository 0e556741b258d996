package proxy

import (
	"io"
	"slices"
	"strconv"
	"time"

	"weir/proxy/internal/pairing"
	"weir/resp"
	"weir/rules"
)

const (
	maxPossibleDBs = 16          // past this many, any database counts as possible
	selectPoll     = time.Second // between looks at whether a wait for SELECT may go on
)

// selection is the part of a forwarder that knows which database an XADD will run in.
// Here RESET counts as a SELECT of database 0. Requests go by [forwarder.sequence].
type selection struct {
	lastSelect  uint64
	possibleDBs []int  // while lastSelect is not settled; may hold rules.UnknownDB
	unawaited   uint64 // a SELECT whose reply may never come: no XADD waits until it has
}

func (f *forwarder) knowsDB() bool { return f.state.Settled >= f.lastSelect }

// db returns the database that the next command will run in.
func (f *forwarder) db() int {
	if f.knowsDB() {
		return f.state.DB
	}
	return rules.UnknownDB
}

// anticipateSelect notes that the next request asks for a database, which Redis may refuse.
func (f *forwarder) anticipateSelect(db int) {
	if f.knowsDB() {
		f.possibleDBs = append(f.possibleDBs[:0], f.state.DB)
	}
	if len(f.possibleDBs) >= maxPossibleDBs {
		db = rules.UnknownDB
	}
	if !slices.Contains(f.possibleDBs, db) {
		f.possibleDBs = append(f.possibleDBs, db)
	}
	f.lastSelect = f.sequence + 1
	if f.repliesOff || f.skipsReplies && f.lastSilencer == f.sequence {
		f.unawaited = f.lastSelect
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

// shouldAwaitDB reports whether the rule for the XADD r depends on a reply that is on its way.
// The outcome of a queued SELECT is not: it comes with EXEC, which is behind the XADD.
func (f *forwarder) shouldAwaitDB(r *resp.Request) bool {
	if f.knowsDB() || f.state.Tracking != pairing.Tracked || f.state.Settled < f.unawaited {
		return false
	}
	queued := f.inMulti && f.lastSelect > f.lastMulti
	return !queued && len(r.Args) > 1 && f.policy.DependsOnDB(r.Args[1], f.possibleDBs)
}

// awaitDB sends what is staged, and waits until the database is known or it is no use waiting.
func (f *forwarder) awaitDB() error {
	if err := f.flush(); err != nil {
		return err
	}
	poll := time.NewTicker(selectPoll)
	defer poll.Stop()
	for stuck := false; ; {
		f.refresh()
		switch {
		case f.hungUp.Load():
			return io.ErrClosedPipe
		case f.knowsDB():
			return nil
		case stuck || f.state.Idle || f.state.Tracking != pairing.Tracked:
			f.unawaited = f.lastSelect
			return nil
		}
		select {
		case <-f.paired:
		case <-poll.C:
			stuck = f.mayBeStuck()
		case <-f.ctx.Done():
			return f.ctx.Err()
		}
	}
}

// mayBeStuck reports whether waiting for a reply could hold up what Redis would not.
// The forwarder does not read meanwhile, so a client that has sent more may be unable to
// finish writing, or may have left. The reply may also be behind others that the client
// is not reading, or be one that Redis leaves out.
func (f *forwarder) mayBeStuck() bool {
	return f.client.Readable() || f.out.inUse() || f.lastSilencer > 0 || f.tracker.State().UnsureLogin
}
