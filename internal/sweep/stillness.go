package sweep

import (
	"context"
	"hash/maphash"
	"maps"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

// A stillWatch sees for itself what Redis keeps no time of: how long a group or a
// stream that was never written has stood still, and how long a server has had no reader.
// Only the sweep uses it.
type stillWatch struct {
	seed     maphash.Seed
	sweep    int
	records  map[uint64]stillRecord // by a hash of the subject
	silences map[*upstream.Node]*silence
	listened map[*upstream.Node]bool // in this sweep
}

// A subject is a stream, or one of its groups.
type subject struct {
	stream  traffic.Key
	group   string
	isGroup bool
}

// A fingerprint changes whenever its subject is used.
type fingerprint struct {
	epoch         uint64
	delivered     rules.ID
	pending, read int64
	waiting       bool
	groups        int
}

// A stillRecord is since when a subject has had the same fingerprint.
type stillRecord struct {
	fingerprint uint64 // a hash
	oldest      rules.ID
	since       time.Time
	moved       bool      // it has been seen with another fingerprint
	woken       time.Time // zero unless there has been a wake since its consumers were last seen
	seenAtWake  int64     // when they had last been seen by then
	seenIn      int
}

// A silence is a time in which a server has had no XREADGROUP and no blocked client.
type silence struct {
	keyspace.Readers
	epoch        uint64
	since, until time.Time
	seenIn       int
}

func newStillWatch() *stillWatch {
	return &stillWatch{seed: maphash.MakeSeed(), records: map[uint64]stillRecord{}, silences: map[*upstream.Node]*silence{}, listened: map[*upstream.Node]bool{}}
}

// rollCall is [keyspace.Stream.RollCall] with what has been seen over time, and wakes blocked consumers
// for the next. It also returns what the server showed of its readers, if the roll call rests on that.
func (w *stillWatch) rollCall(ctx context.Context, e *keyspace.Expirer) (*retention.RollCall, *keyspace.Readers, error) {
	s := e.Stream
	rollCall, err := s.RollCall(ctx)
	if err != nil {
		return nil, nil, err
	}
	if s.Rule.ExpireIdle > 0 && s.Last.IsZero() {
		rollCall.Still = w.note(subject{stream: keyOf(s)}, fingerprint{epoch: s.Epoch, groups: len(s.Groups)}, rules.ID{}, false, s.Asked)
	}
	if s.Rule.ExpireGroups == 0 || len(s.Groups) == 0 {
		return rollCall, nil, nil
	}
	for i, g := range rollCall.Groups {
		p, oldest := fingerprint{epoch: s.Epoch, delivered: g.Delivered, pending: g.Pending, read: g.Read, waiting: !g.OldestUnread.IsZero()}, g.OldestUnread
		if rollCall.SeesPolls && g.Pending > 0 { // that has waited all along, whatever others do to the unread entries
			p.waiting, oldest = true, rules.ID{}
		}
		rollCall.Groups[i].Still = w.note(subject{keyOf(s), g.Name, true}, p, oldest, s.Overtaken(g.Group), s.Asked)
	}
	rollCall.MayBeBlocked = !s.Rule.Enforced() // it sends no wake
	if rollCall.SeesPolls {
		return rollCall, nil, w.wake(ctx, e, rollCall)
	}
	quiet, err := w.listen(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	rollCall.Silent = quiet.until.Sub(quiet.since)
	return rollCall, &quiet.Readers, nil
}

// note takes a state that is no older than asked. The oldest unread entry is part of it, unless trims explain the change.
func (w *stillWatch) note(who subject, p fingerprint, oldest rules.ID, overtaken bool, asked time.Time) retention.Stillness {
	key, hash := maphash.Comparable(w.seed, who), maphash.Comparable(w.seed, p)
	was, known := w.records[key]
	if !known || was.fingerprint != hash || was.oldest != oldest && !overtaken {
		was = stillRecord{fingerprint: hash, since: time.Now(), moved: known}
	}
	was.oldest, was.seenIn = oldest, w.sweep
	w.records[key] = was
	return retention.Stillness{For: max(0, asked.Sub(was.since)), Moved: was.moved}
}

// wake notes how long each group has left a wake unanswered, and sends one if a group has had none since it was last seen.
func (w *stillWatch) wake(ctx context.Context, e *keyspace.Expirer, rollCall *retention.RollCall) error {
	s, wanting := e.Stream, make(map[uint64]int64)
	slack := s.Rule.ExpireGroups.Milliseconds() / 8 // Redis's times are rough, and an answer moves them by twice this
	for i, g := range rollCall.Groups {
		key := maphash.Comparable(w.seed, subject{keyOf(s), g.Name, true})
		switch was := w.records[key]; {
		case !was.woken.IsZero() && g.LastSeen() <= was.seenAtWake+max(1, slack):
			rollCall.Groups[i].Unanswered = max(0, s.Asked.Sub(was.woken))
		case rollCall.WantsWake(s.Rule, g):
			wanting[key] = g.LastSeen()
		}
	}
	if len(wanting) == 0 || !s.Rule.Enforced() {
		return nil
	}
	if err := e.Wake(ctx); err != nil {
		return err
	}
	for key, seen := range wanting {
		was := w.records[key]
		was.woken, was.seenAtWake = time.Now(), seen
		w.records[key] = was
	}
	return nil
}

// listen asks each server once in a sweep. The script asks again before anything goes.
func (w *stillWatch) listen(ctx context.Context, s *keyspace.Stream) (*silence, error) {
	was := w.silences[s.DB.Node]
	if w.listened[s.DB.Node] && was.epoch == s.Epoch {
		return was, nil
	}
	asked := time.Now()
	readers, err := s.DB.Readers(ctx)
	if err != nil {
		return nil, err
	}
	now := &silence{Readers: readers, epoch: s.Epoch, since: time.Now(), seenIn: w.sweep}
	now.until = now.since
	if was != nil && was.Readers == readers && !readers.Blocked && was.epoch == s.Epoch {
		now.since, now.until = was.since, asked
	}
	w.silences[s.DB.Node], w.listened[s.DB.Node] = now, true
	return now, nil
}

// beginSweep has each server asked again.
func (w *stillWatch) beginSweep() { clear(w.listened) }

// endSweep follows one that has reached every server, and forgets what has gone. An outage must not make the next look a first one.
func (w *stillWatch) endSweep() {
	w.sweep++
	maps.DeleteFunc(w.records, func(_ uint64, s stillRecord) bool { return w.sweep-s.seenIn > forgetAfter })
	maps.DeleteFunc(w.silences, func(_ *upstream.Node, s *silence) bool { return w.sweep-s.seenIn > forgetAfter })
}

// watchBriefly gives a sweep that stands alone an earlier look at the streams whose groups may
// expire. It returns once the expiries that need no more than [retention.MostGrace] are due.
func (w *Sweeper) watchBriefly(ctx context.Context, set *rules.Set, scope keyspace.Scope, pacer *keyspace.Pacer) *stillWatch {
	watch := newStillWatch()
	defer watch.beginSweep()
	var names []string
	for _, r := range set.Rules() {
		if r.Enforced() && scope.HasRule(r) && (r.ExpireGroups > 0 || r.ExpireIdle > 0 && r.ExpireIdle <= retention.MostGrace) {
			names = append(names, r.Name)
		}
	}
	if names == nil {
		return watch
	}
	scope.Rules = names
	var due time.Time
	walk := keyspace.Walk{
		Rules: func() *rules.Set { return set }, Scope: scope, Pacer: pacer,
		Fail: func(keyspace.Failure) {}, // the sweep meets it again
		Each: func(ctx context.Context, s *keyspace.Stream, err error) error {
			if err != nil {
				return err
			}
			rollCall, _, err := watch.rollCall(ctx, &keyspace.Expirer{Stream: s, Proceed: func() error { return nil }})
			if err != nil {
				return err
			}
			if at := time.Now().Add(briefWait(retention.Expire(s.Rule, &s.Stream, rollCall))); at.After(due) {
				due = at
			}
			return nil
		},
	}
	_, _ = walk.Run(ctx, w.Upstream) // it fails only with ctx
	select {
	case <-time.After(time.Until(due)):
	case <-ctx.Done():
	}
	return watch
}

// briefWait returns the longest wait of the expiries that need no more than [retention.MostGrace].
func briefWait(e retention.Expiries) (longest time.Duration) {
	consider := func(t retention.Term) {
		if t.Wait <= retention.MostGrace {
			longest = max(longest, t.Wait)
		}
	}
	for _, g := range e.Groups {
		consider(g.Term)
	}
	if e.Stream != nil {
		consider(*e.Stream)
	}
	return longest
}
