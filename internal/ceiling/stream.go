package ceiling

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"weir/rules"
)

const (
	// maxWait is the longest that an XADD waits. Then it passes.
	maxWait = 2 * time.Second

	// How long the reply to an XLEN holds.
	fullFor = 20 * time.Millisecond  // after this, a length refuses no XADD, and a redirect lets none pass
	roomFor = 250 * time.Millisecond // after this, a length lets at most a thousandth of the ceiling pass

	// Other weirs and scripts add entries too, so one length is good for only a part of the room that it shows.
	shares = 4

	// A busy stream's length is asked for again after 1/200 of its ceiling, but not for fewer entries or sooner than this.
	minStep  = 64
	minPause = 5 * time.Millisecond

	// For so long after it was last found at its ceiling, a stream counts as full:
	drainingFor = time.Second      // while it is above reopensAt, which only a maxlen is sure to reach
	stalledFor  = 30 * time.Second // while Redis does not answer

	maxBackoff = 32 * time.Millisecond
	tallyFor   = time.Second // see Stream.rotate
)

// A Verdict is what becomes of some entries.
type Verdict uint8

// The verdicts.
const (
	Pass   Verdict = iota
	Refuse         // they do not fit
	Wait           // it takes a new length to tell
)

// A Tally counts the entries that were let pass in one period, and those that Redis has since answered for.
// The rest may be in the stream or on their way to it, so XLEN cannot be trusted to include them.
type Tally struct {
	passed   int64 // guarded by the stream's lock
	answered atomic.Int64
}

// Answered notes that n of the entries are now in the stream, or never will be.
func (t *Tally) Answered(n int) { t.answered.Add(int64(n)) }

// A Stream is what is known of one stream's length. It is safe for concurrent use.
type Stream struct {
	table *Table
	streamID
	askedAt atomic.Int64 // by the table's clock
	dropped atomic.Bool  // the table has let go of it

	mu     sync.Mutex
	rule   *rules.Rule
	asking chan struct{} // closed when the XLEN that is under way has ended; nil if there is none

	// As of the last XLEN.
	outcome outcome
	readAt  time.Duration
	length  int64
	full    bool          // it has been at the ceiling, and not yet back at reopensAt
	fullAt  time.Duration // when it was last there
	stalled bool          // it is taken to be full still, since Redis has not answered

	bound  int64 // the most that the length can be once all that has passed is in
	alone  int64 // the same, if no one else adds entries
	credit int64 // entries that may pass before the next XLEN
	spent  int64 // those that have since the last

	newer, older *Tally
	rotatedAt    time.Duration
	answered     int64 // the tallies' sum, just before the last XLEN
	moved        bool  // the stream has taken a write, or been trimmed, since rotatedAt
}

// An outcome is how the last XLEN ended.
type outcome uint8

const (
	unasked   outcome = iota
	counted           // it gave the length
	elsewhere         // with an error that an XADD gets too, such as a redirect
	unanswered
	failed
)

// Key returns the stream's database and name.
func (s *Stream) Key() (db int, key string) { return s.index, s.key }

// reopensAt returns the length at which a full stream takes writes again at once.
func reopensAt(r *rules.Rule) int64 { return r.HardMaxLen - max(1, (r.HardMaxLen-r.MaxLen)/20) }

// Take decides on n more entries, and never waits. If they pass, the caller must tell the Tally when
// Redis has answered. With n = 0 it only finds out whether the stream is full.
func (s *Stream) Take(rule *rules.Rule, n int64, now time.Duration) (Verdict, *Tally) {
	return s.take(rule, n, now, false)
}

// Await is Take for entries that were told to wait. The caller must first have sent all that it has taken.
// The verdict is [Wait] only if ctx has ended.
func (s *Stream) Await(ctx context.Context, rule *rules.Rule, n int64) (Verdict, *Tally) {
	overdue := time.NewTimer(maxWait)
	defer overdue.Stop()
	for backoff := time.Duration(0); !s.table.isSilent(s.database); backoff = min(2*backoff+time.Millisecond, maxBackoff) {
		s.mu.Lock()
		asking := s.asking
		s.mu.Unlock()
		if asking != nil {
			select {
			case <-asking:
			case <-overdue.C:
				return s.force(n)
			case <-ctx.Done():
				return Wait, nil
			}
		}
		if verdict, tally := s.take(rule, n, s.table.clock(), true); verdict != Wait {
			return verdict, tally
		}
		if !s.isCrowded(n) {
			backoff = 0
		} else if backoff > 0 {
			time.Sleep(backoff) // only replies can help, so more XLENs would be wasted
			if verdict, tally := s.Take(rule, n, s.table.clock()); verdict != Wait {
				return verdict, tally
			}
		}
		select {
		case <-overdue.C:
			return s.force(n)
		default:
		}
	}
	return s.force(n)
}

// isCrowded reports whether the entries that have passed leave no room for n more.
func (s *Stream) isCrowded(n int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bound+n > s.rule.HardMaxLen
}

// take is Take for a caller that may have waited for the last XLEN. That is then new enough, however late the caller has woken.
func (s *Stream) take(rule *rules.Rule, n int64, now time.Duration, waited bool) (Verdict, *Tally) {
	s.mu.Lock()
	if s.rule != rule {
		s.adopt(rule)
	}
	age := now - s.readAt
	if age > drainingFor && s.asking == nil && !s.stalled { // it may have been trimmed long ago
		s.full = false
	}
	if waited {
		age = 0
	}
	verdict, tally := s.decide(n, age, waited), (*Tally)(nil)
	if verdict == Pass && n > 0 {
		tally = s.spend(n)
	}
	ask := (verdict == Wait || verdict == Pass && s.isDue(age)) && s.asking == nil
	if ask {
		s.asking = make(chan struct{})
	}
	s.mu.Unlock()
	if ask {
		s.table.ask(s)
	}
	return verdict, tally
}

// adopt goes by another rule. What was worked out for other limits does not hold.
func (s *Stream) adopt(rule *rules.Rule) {
	if s.rule != nil && (s.rule.HardMaxLen != rule.HardMaxLen || s.rule.MaxLen != rule.MaxLen) {
		s.outcome, s.full = unasked, false
	}
	s.rule = rule
}

func (s *Stream) decide(n int64, age time.Duration, waited bool) Verdict {
	ceiling := s.rule.HardMaxLen
	switch {
	case s.outcome == unasked, s.outcome == failed && age > roomFor:
		return Wait
	case s.outcome == failed:
		return Pass
	case s.outcome == elsewhere: // the key may turn up here at any time, and be full
		if waited || age <= fullFor && s.spent+n < ceiling/100 {
			return Pass
		}
		return Wait
	case s.full || max(n, 1) > ceiling-s.length:
		if age > fullFor {
			return Wait
		}
		return Refuse
	case age > roomFor:
		s.credit = min(s.credit, ceiling/1000)
	case n == 0:
		return Pass
	}
	if s.credit <= 0 || n > ceiling-s.bound {
		return Wait
	}
	return Pass
}

// isDue reports whether to ask for the length before anyone has to wait for it.
func (s *Stream) isDue(age time.Duration) bool {
	if s.outcome != counted {
		return false
	}
	return age > roomFor || s.spent > s.credit || age > minPause && s.spent >= max(minStep, s.rule.HardMaxLen/200)
}

func (s *Stream) spend(n int64) *Tally {
	s.credit, s.spent, s.bound, s.alone = s.credit-n, s.spent+n, s.bound+n, s.alone+n
	s.newer.passed += n
	return s.newer
}

// force decides on entries of which it cannot be told in time whether they fit.
func (s *Stream) force(n int64) (Verdict, *Tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.staysFull(s.table.clock()):
		return Refuse, nil
	case n == 0:
		return Pass, nil
	}
	return Pass, s.spend(n)
}

// staysFull reports whether to go on refusing while there is no new length. Redis is likeliest to stall when it is short of memory.
func (s *Stream) staysFull(now time.Duration) bool { return s.full && now-s.fullAt < stalledFor }

// refresh asks for the length again, unless that is under way.
func (s *Stream) refresh() {
	s.mu.Lock()
	ask := s.asking == nil
	if ask {
		s.asking = make(chan struct{})
	}
	s.mu.Unlock()
	if ask {
		s.table.ask(s)
	}
}

// beforeAsking returns how many entries the next XLEN is sure to have seen. Only one XLEN is under way at a time.
func (s *Stream) beforeAsking(now time.Duration) (answered int64) {
	s.askedAt.Store(int64(now))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved = s.moved || s.older.answered.Load()+s.newer.answered.Load() != s.answered
	if s.moved && now-s.rotatedAt >= tallyFor {
		s.rotate(now)
	}
	return s.older.answered.Load() + s.newer.answered.Load()
}

// rotate gives up on the older tally's unanswered entries, or a client that is blocked, gone or has its
// replies off would keep their room for good. It must not be called while no write gets through, as
// under CLIENT PAUSE, since then all of them are yet to come.
func (s *Stream) rotate(now time.Duration) {
	s.answered -= s.older.answered.Load()
	s.older, s.newer, s.rotatedAt, s.moved = s.newer, new(Tally), now, false
}

// learn takes the end of an XLEN, and wakes those who wait for it. It returns the stream's rule.
func (s *Stream) learn(o outcome, length, answered int64, now time.Duration) *rules.Rule {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.asking)
	s.asking, s.stalled = nil, o == unanswered && s.staysFull(now)
	if s.stalled {
		return s.rule
	}
	if o == unanswered {
		o = failed
	}
	ceiling := s.rule.HardMaxLen
	bound := length + s.older.passed + s.newer.passed - answered
	if s.outcome == counted {
		s.alone = max(length, min(bound, s.alone))
	} else {
		s.alone = bound
	}
	if answered == s.answered && bound >= ceiling {
		// No reply has come, as when a client writes a long pipeline before it reads.
		// Its entries would count twice: in the length, and as unanswered.
		bound = s.alone
	}
	s.moved = s.moved || length != s.length
	s.outcome, s.readAt, s.answered = o, now, answered
	s.length, s.bound, s.spent = length, bound, 0
	if length >= ceiling {
		s.fullAt = now
	}
	s.full = length >= ceiling || s.full && length > reopensAt(s.rule) && now-s.fullAt < drainingFor
	s.credit = max(1, (ceiling-bound)/shares)
	return s.rule
}
