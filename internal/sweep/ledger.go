package sweep

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	// forgetAfter is how many sweeps in a row must miss a stream for it to be
	// forgotten. One is too few: a sweep can miss a key that moves between cluster nodes.
	forgetAfter = 3

	// A stream with no group gets an account only for the journal and the count of bypassed entries, so it gives way first.
	maxAccounts      = 200_000
	maxPlainAccounts = 20_000
)

// A ledger has an account for each stream that it has room for. It looks at a stream, waits until the
// replies that Redis sent before the look have passed through the proxy, and then settles the account.
type ledger struct {
	traffic *traffic.Table

	mu        sync.Mutex // traffic's lock may be taken under it
	accounts  map[traffic.Key]*account
	unsettled map[*account]struct{}
	sweep     int
	overflow  bool      // some stream has found no room during this sweep
	fullSweep fullSweep // zero unless every stream had an account at the end of the last sweep
}

// A fullSweep is a sweep that gave every stream an account. A stream that has none is younger.
type fullSweep struct {
	began time.Time
	set   *rules.Set
}

// A pendingLook waits until its window has the replies that Redis sent before the look.
type pendingLook struct {
	before, look *loss.Look
	interval     loss.Interval
	window       *traffic.Window
	rule         *rules.Rule
}

// A settlement is what one look has shown.
type settlement struct {
	loss.Result
	key      traffic.Key
	rule     *rules.Rule
	swept    bool // the sweeper has trimmed since the look before
	archived bool // all that it removed
}

// open returns the stream's account, and notes that the stream is still there. It returns nil if there is no room.
func (l *ledger) open(s *keyspace.Stream) *account {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := keyOf(s)
	a := l.accounts[key]
	if a == nil {
		if !l.hasRoomFor(s) {
			l.overflow = true
			return nil
		}
		a = &account{key: key}
		if c := l.fullSweep; c.set != nil && !l.overflow && s.Epoch != 0 && !olderThan(s, c.began) {
			a.book, a.limited = loss.NewBook(c.began), isLimiting(c.set.Match([]byte(s.Key), key.DB))
		}
		l.accounts[key] = a
	}
	a.seenIn = l.sweep
	return a
}

func (l *ledger) hasRoomFor(s *keyspace.Stream) bool {
	n := len(l.accounts)
	return n < maxAccounts && (n < maxPlainAccounts || len(s.Groups) > 0 || s.SeemsBusy(false, s.DB.Server().Now))
}

// olderThan reports whether the stream's first ID shows it to be older than that, as after a RENAME or a RESTORE.
func olderThan(s *keyspace.Stream, t time.Time) bool {
	return retention.Age(s.First, s.DB.Server().Now) > time.Since(t)+time.Second
}

// look has a look at the stream, unless its state shows that nothing has changed. It returns what can be settled at once.
func (l *ledger) look(ctx context.Context, a *account, s *keyspace.Stream) ([]settlement, error) {
	if a.last != nil {
		if s.Asked.Before(a.last.Asked) { // another visit has looked since the stream was inspected
			return nil, nil
		}
		renewed := l.renew(a, s)
		if renewed {
			return nil, nil
		}
	}
	window := l.traffic.Open(a.key)
	look, err := s.Look(ctx, a.last, l.rechecks(a))
	if err != nil {
		window.Close()
		return nil, err
	}
	a.node = s.DB.Node
	return l.add(a, look, window, s.Rule, intervalFor(s)), nil
}

func (l *ledger) rechecks(a *account) map[string]rules.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range a.queue {
		if slices.ContainsFunc(p.look.Groups, func(g loss.Group) bool { return g.Rechecked }) {
			return nil // the book has yet to take that in
		}
	}
	return a.book.Rechecks(time.Now())
}

// renew has the last look stand for the present one, if they would be the same.
func (l *ledger) renew(a *account, s *keyspace.Stream) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.swept.Swept+a.swept.Copied > 0 || a.limited != s.Limited() || !a.last.Shows(&s.Stream, s.Epoch) || l.traffic.Unlooked(a.key) > 0 || a.book.WantsLook() {
		return false
	}
	if len(a.queue) == 0 {
		a.last.Asked, a.last.Now = s.Asked, s.AskedAt()
	}
	return true
}

// vanish notes that the key holds no stream any more.
func (l *ledger) vanish(key traffic.Key, rule *rules.Rule) []settlement {
	l.mu.Lock()
	a := l.accounts[key]
	l.mu.Unlock()
	if a == nil || a.last == nil || !a.last.Exists() {
		return nil
	}
	return l.add(a, &loss.Look{Asked: time.Now()}, l.traffic.Open(key), rule, loss.Interval{})
}

// intervalFor returns what the stream's rule can have done to it.
func intervalFor(s *keyspace.Stream) loss.Interval {
	rule, server := inForce(s.Rule), s.DB.Server()
	iv := loss.Interval{Clause: rule.Clause(server), DelRef: rule.References == rules.DelRef, Acked: rule.References == rules.Acked}
	iv.Overrides = rule.ProducerTrim == rules.Override && (iv.Clause != rules.Clause{} || rule.Sized() || rule.HasHold())
	iv.Held = iv.Acked || rule.ProtectUnacked
	iv.NearLimit = !iv.Held && s.Length >= retention.Spare && retention.Fullness(rule, &s.Stream, server.Now) >= retention.NearLoss
	if retention.RacesCeiling(rule) && s.Length >= rule.HardMaxLen/2 { // sweepers trim below hard_maxlen
		iv.NearLimit = true
	}
	return iv
}

func (l *ledger) add(a *account, look *loss.Look, window *traffic.Window, rule *rules.Rule, iv loss.Interval) []settlement {
	window.Looked(time.Now())
	iv.Sweeps, iv.SentKnown = a.swept, a.limited && isLimiting(rule)
	l.mu.Lock()
	defer l.mu.Unlock()
	a.queue = append(a.queue, pendingLook{a.last, look, iv, window, rule})
	a.last, a.limited, a.swept = look, isLimiting(rule), loss.Sweeps{SweptTo: look.Start()}
	return l.settleQueue(a, false)
}

// settle settles the looks whose windows are ready, or with force all of them.
func (l *ledger) settle(force bool) (settled []settlement) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a := range l.unsettled {
		settled = append(settled, l.settleQueue(a, force)...)
	}
	return settled
}

func (l *ledger) settleQueue(a *account, force bool) (settled []settlement) {
	for len(a.queue) > 0 {
		p := a.queue[0]
		if force {
			p.window.GiveUp()
		}
		if !p.window.Ready(time.Now()) {
			l.unsettled[a] = struct{}{}
			return settled
		}
		p.window.Take(p.before, p.look, &p.interval)
		p.window.Close()
		result := a.book.Settle(p.look, p.interval)
		settled = append(settled, settlement{
			Result: result, key: a.key, rule: p.rule, swept: p.interval.Plain+p.interval.Swept > 0, archived: !p.interval.Uncopied,
		})
		a.queue = slices.Delete(a.queue, 0, 1)
	}
	a.queue = nil
	delete(l.unsettled, a)
	return settled
}

// A missedStream is a stream that a sweep did not come to, and whose groups had work left.
type missedStream struct {
	key  traffic.Key
	last bool // it is about to be forgotten
}

// missed returns the streams that may have vanished.
func (l *ledger) missed() (list []missedStream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, a := range l.accounts {
		if a.seenIn < l.sweep && (len(a.queue) > 0 || a.book.Unfinished(l.traffic.Unlooked(key))) {
			list = append(list, missedStream{key, l.sweep-a.seenIn >= forgetAfter})
		}
	}
	return list
}

// nodeOf returns where the stream was last seen, if it has been. The caller has the stream.
func (l *ledger) nodeOf(key traffic.Key) *upstream.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[key]; a != nil {
		return a.node
	}
	return nil
}

// endSweep follows a sweep that walked everything.
func (l *ledger) endSweep(began time.Time, set *rules.Set) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.accounts, func(_ traffic.Key, a *account) bool { return l.sweep-a.seenIn >= forgetAfter })
	l.fullSweep = fullSweep{began, set}
	if l.overflow {
		l.fullSweep = fullSweep{}
	}
	l.sweep, l.overflow = l.sweep+1, false
}
