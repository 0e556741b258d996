package proxy

import (
	"time"

	"weir/internal/metrics"
	"weir/resp"
)

// A relay passes the replies on a client's own connection back to it, as they
// arrive. It holds a reply back only to edit it.
type relay struct {
	*session
	scanner resp.Scanner
	token   resp.Token
	now     time.Duration // uptime when the input was read
	timings timings

	// Offsets in the own connection's input.
	scanned int
	passed  int // what lies before has been written, or copied to edited
	held    int // where the reply being held starts; notHeld if there is none

	edited []byte // goes out ahead of the input from passed on

	// What the token just paired calls for that may wait, such as a log line or the
	// search for a cluster node. It is done before the next, without the ledger's lock.
	deferred []func()

	// Where in a reply the scanner is; see pair.
	inExec bool
	reply  reading
	notice notice
}

const notHeld = -1

func newRelay(s *session) *relay { return &relay{session: s, held: notHeld} }

// run returns when there are no more replies to pass on. It returns with the
// outlet acquired, and all earlier replies written.
func (r *relay) run() {
	for done := false; !done && r.own.Fill() == nil; {
		// The outlet is taken before the ledger empties. From then on the client may
		// ride a lane, whose replies must not overtake these. It is kept up to the end
		// of a reply, since a push can come while the client rides.
		if !r.ledger.midReply {
			r.out.acquire()
		}
		var upTo int
		upTo, done = r.scan()
		signal(r.paired)
		r.pass(upTo)
		if !r.ledger.midReply {
			r.out.release()
		}
	}
	r.hungUp.Store(true)
	signal(r.paired)
	if !r.ledger.midReply {
		r.out.acquire()
	}
}

// scan pairs the new input with the ledger, and returns how much of it may be passed on.
func (r *relay) scan() (upTo int, done bool) {
	l, input := &r.ledger, r.own.Input()
	r.now = r.server.uptime()
	l.mu.Lock()
	defer l.mu.Unlock()
	defer r.timings.flush()

	safe := r.scanned // what lies before needs no further edit
	for l.tracking == tracked && !r.startsSync(input[r.scanned:]) {
		safe = r.scanned
		// Lane replies that came during a push go in after it, ahead of any later reply.
		if r.out.waiting.Load() > 0 && r.scanner.Between() && r.passed <= r.scanned {
			r.unlocked(func() { r.replace(r.scanned, r.scanned, r.out.takeOffered()) })
			continue
		}
		n, err := r.scanner.Next(&r.token, input[r.scanned:])
		r.scanned += n
		if err != nil {
			l.lose()
		}
		if r.token.Kind == resp.None {
			break
		}
		r.pair(&r.token)
		for _, job := range r.deferred {
			r.unlocked(job)
		}
		r.deferred = nil
	}
	if r.held != notHeld && len(input)-r.held > r.reply.maxHeld() {
		r.giveUpHolding()
	}
	l.midReply = l.tracking == tracked && (!r.scanner.Between() || r.scanned < len(input))

	switch {
	case l.broken():
		r.note(closedUntracked)
		if r.held != notHeld {
			safe = r.held
		}
		return safe, true
	case l.tracking != tracked:
		r.scanned, r.held = len(input), notHeld
		return len(input), false
	case r.held != notHeld:
		return r.held, false
	case l.editable:
		return r.scanned, l.sealed && l.idle()
	}
	return len(input), l.sealed && l.idle()
}

// unlocked runs job without the ledger's lock. The connection does not count as idle meanwhile.
func (r *relay) unlocked(job func()) {
	r.ledger.midReply = true
	r.ledger.mu.Unlock()
	defer r.ledger.mu.Lock()
	job()
}

// later has job run once the current token is paired; see relay.deferred.
func (r *relay) later(job func()) { r.deferred = append(r.deferred, job) }

// pass writes the input up to an offset, and drops what is no longer needed.
func (r *relay) pass(upTo int) {
	unedited := r.own.Input()[r.passed:max(r.passed, upTo)]
	r.passed += len(unedited)
	if r.edited == nil {
		r.out.write(unedited)
	} else {
		r.out.write(append(r.edited, unedited...))
		r.edited = nil
	}
	n := min(r.passed, r.scanned)
	r.own.Drop(n)
	r.passed, r.scanned = r.passed-n, r.scanned-n
	if r.held != notHeld {
		r.held -= n
	}
}

// tokenStart returns the offset of the token just scanned.
func (r *relay) tokenStart() int { return r.scanned - r.token.Size }

// replace puts with in the place of the input between two offsets.
func (r *relay) replace(from, to int, with []byte) {
	r.edited = append(append(r.edited, r.own.Input()[r.passed:from]...), with...)
	r.passed = to
}

// replaceToken puts with in the place of the token just scanned, if that is all there.
func (r *relay) replaceToken(with []byte) {
	if !r.token.Open && r.tokenStart() >= r.passed {
		r.replace(r.tokenStart(), r.scanned, with)
	}
}

func (r *relay) giveUpHolding() {
	if r.reply.kind == xautoclaim {
		r.held = notHeld // it goes without its annotation
	} else {
		r.ledger.lose()
	}
}

// timings observes a run of like commands in one step.
type timings struct {
	command *metrics.Command
	took    time.Duration
	count   int
}

func (t *timings) add(command *metrics.Command, took time.Duration) {
	if command != t.command || took != t.took {
		t.flush()
		t.command, t.took = command, took
	}
	t.count++
}

func (t *timings) flush() {
	if t.count > 0 {
		t.command.Observe(t.count, t.took)
		t.count = 0
	}
}
