package sweep

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"weir/internal/budget"
	"weir/internal/loss"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	// maxRecords bounds the streams that get prompt visits. Past it, the least urgent quarter is dropped.
	maxRecords = 20_000

	// No prompt visit begins within a pause from the start of the visit before. See nextVisit for which pause applies.
	shortestPause = 200 * time.Millisecond
	futilePause   = 2 * time.Second // the pause doubles up to this while visits achieve nothing
	longestPause  = 30 * time.Second

	// Under protect_unacked, the first group lets the sweeper trim. Others that are created with it get this long.
	groupGrace = 5 * time.Second
)

// A schedule knows which streams are being written and when each needs its next visit, and
// lets one visit at a time have a stream. A stream that it has no record of waits for the sweep.
//
// A visit falls due when the stream has used up its [retention.Room], by time or by the XADDs through the proxy;
// when one of those is refused, a group is created or the stream's rule changes; when its budget is under
// pressure; and when entries have waited for flush_after.
type schedule struct {
	mu       sync.Mutex
	records  map[traffic.Key]*record
	visiting map[traffic.Key]bool
	left     sync.Cond // a visit has ended
	sweep    int       // how many sweeps have ended
}

// A record is what the schedule knows of one stream.
type record struct {
	node *upstream.Node
	rule *rules.Rule

	visited        time.Time     // when the last visit began, or else the record
	pause          time.Duration // after that, in which no prompt visit begins
	copyAfter      time.Time     // the end of the pause after the last visit that did its own archiving
	room           retention.Room
	entries, bytes int64         // sent through the proxy since
	refused        int64         // XADDs that the proxy has refused since
	bytesPerSecond float64       // at which it grew, by anyone's writes
	pressure       float64       // its urgency for total_bytes
	dueAt          time.Time     // whatever its room; zero if there is no such time
	relook         time.Duration // between looks for its rate; it doubles up to futilePause
	writtenIn      int           // the last sweep during which it was written

	// Only the visit that has the stream uses these, and needs no lock.
	assessed      time.Time // when a prompt visit last assessed its groups, with which look and under which rule
	assessedLook  *loss.Look
	assessedBy    *rules.Rule
	reassess      time.Duration // how soon that needs doing again
	idleAt        writeMark     // where it stood still for expire_idle, if a sweep has handed it over to be archived
	trend         retention.Trend
	sent          int64 // what entries was when the visit began
	refusedBefore int64 // and what refused was
}

func newSchedule() *schedule {
	s := &schedule{records: make(map[traffic.Key]*record), visiting: make(map[traffic.Key]bool)}
	s.left.L = &s.mu
	return s
}

// urgency is 1 when a visit falls due, and rises from there as fast as the stream uses up its room.
func (r *record) urgency(now time.Time) float64 {
	used := max(r.pressure, r.room.Used(r.entries, r.bytes, now.Sub(r.visited)))
	if !r.dueAt.IsZero() && !now.Before(r.dueAt) {
		return max(1, used)
	}
	return used
}

func (r *record) dueBy(t time.Time) {
	if r.dueAt.IsZero() || t.Before(r.dueAt) {
		r.dueAt = t
	}
}

// note takes in what has passed through the proxy.
func (s *schedule) note(written map[traffic.Key]*traffic.Writes, set *rules.Set, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, w := range written {
		r := s.records[key]
		if r == nil {
			rule := set.Match([]byte(key.Name), key.DB)
			if !isLimiting(rule) && !w.NewGroup {
				continue
			}
			r = &record{rule: rule, visited: now, room: retention.RoomIfFull(inForce(rule))}
			if !rule.Enforced() { // producers may trim it to any length, and it may have groups
				r.room.Entries = retention.Spare
			}
			s.records[key] = r
		}
		r.node, r.writtenIn = w.Node, s.sweep
		r.entries, r.bytes = r.entries+w.Entries, r.bytes+w.Bytes
		if w.Refused > 0 {
			r.refused, r.dueAt = r.refused+w.Refused, now
		}
		if w.NewGroup && inForce(r.rule).ProtectUnacked {
			r.dueBy(now.Add(groupGrace))
		} else if w.NewGroup {
			r.dueBy(now)
		}
	}
	if len(s.records) > maxRecords {
		byNeed := s.byUrgency(now.Add(time.Minute), 0) // ahead, since a busy stream may just have had its visit
		for _, key := range byNeed[maxRecords*3/4:] {
			delete(s.records, key)
		}
	}
}

// reload brings forward the visits to streams whose rule has changed.
func (s *schedule) reload(set *rules.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, r := range s.records {
		rule := set.Match([]byte(key.Name), key.DB)
		if !reflect.DeepEqual(rule, r.rule) {
			r.dueAt, r.pause = r.visited, 0
		}
		r.rule = rule
	}
}

// growth returns the bytes that the streams under a budget may have gained since their visits, and forgets their urgency.
func (s *schedule) growth(now time.Time) budget.Growth {
	s.mu.Lock()
	defer s.mu.Unlock()
	growth := make(budget.Growth)
	for key, r := range s.records {
		r.pressure = 0
		bytes := max(r.bytes, int64(r.bytesPerSecond*now.Sub(r.visited).Seconds()))
		if bytes == 0 || inForce(r.rule).TotalBytes.IsZero() {
			continue
		}
		id := budget.ID{Node: r.node, Rule: r.rule.Name}
		if growth[id] == nil {
			growth[id] = make(map[traffic.Key]int64)
		}
		growth[id][key] = bytes
	}
	return growth
}

// press makes visits due for their budgets' sake, also to streams that nobody writes.
func (s *schedule) press(needs []budget.Need, set *rules.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range needs {
		if s.records[n.Key] == nil && !s.visiting[n.Key] {
			s.records[n.Key] = &record{node: n.Node, rule: set.Match([]byte(n.Key.Name), n.Key.DB), room: retention.Boundless, writtenIn: s.sweep}
		}
		if r := s.records[n.Key]; r != nil {
			r.pressure = n.Urgency
		}
	}
}

// due returns the streams that need a visit, the most urgent first.
func (s *schedule) due(now time.Time) []traffic.Key {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(s.byUrgency(now, 1), func(key traffic.Key) bool { return !s.ready(key, now) })
}

// divide sets apart the streams whose rule archives.
func (s *schedule) divide(keys []traffic.Key) (plain, archiving []traffic.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if r := s.records[key]; r != nil && inForce(r.rule).Archive {
			archiving = append(archiving, key)
		} else {
			plain = append(plain, key)
		}
	}
	return plain, archiving
}

func (s *schedule) ready(key traffic.Key, now time.Time) bool {
	r := s.records[key]
	return r != nil && !s.visiting[key] && now.Sub(r.visited) >= r.pause
}

func (s *schedule) byUrgency(now time.Time, least float64) []traffic.Key {
	type ranked struct {
		key     traffic.Key
		urgency float64
	}
	var list []ranked
	for key, r := range s.records {
		if u := r.urgency(now); u >= least {
			list = append(list, ranked{key, u})
		}
	}
	slices.SortFunc(list, func(a, b ranked) int { return cmp.Compare(b.urgency, a.urgency) })
	keys := make([]traffic.Key, len(list))
	for i, r := range list {
		keys[i] = r.key
	}
	return keys
}

// tryBegin gives a prompt visit the stream, unless it has had a visit meanwhile. end must follow.
func (s *schedule) tryBegin(key traffic.Key, now time.Time) (r *record, node *upstream.Node, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ready(key, now) {
		return nil, nil, false
	}
	r = s.take(key, now)
	return r, r.node, true
}

// begin gives a sweep's visit the stream, once no prompt visit has it. end must follow.
func (s *schedule) begin(key traffic.Key) *record {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.await(key)
	return s.take(key, time.Now())
}

// beginWithin is like begin, but returns nil if that would take longer.
func (s *schedule) beginWithin(key traffic.Key, patience time.Duration) *record {
	s.mu.Lock()
	defer s.mu.Unlock()
	for deadline := time.Now().Add(patience); s.visiting[key]; {
		if time.Until(deadline) <= 0 {
			return nil
		}
		wake := time.AfterFunc(time.Until(deadline), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.left.Broadcast()
		})
		s.left.Wait()
		wake.Stop()
	}
	return s.take(key, time.Now())
}

// hold keeps visits off the stream, and leaves its record as it is. end must follow.
func (s *schedule) hold(key traffic.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.await(key)
	s.visiting[key] = true
}

func (s *schedule) await(key traffic.Key) {
	for s.visiting[key] {
		s.left.Wait()
	}
}

func (s *schedule) take(key traffic.Key, now time.Time) *record {
	r := cmp.Or(s.records[key], new(record))
	r.visited, r.sent, r.entries, r.bytes, r.pressure, r.dueAt = now, r.entries, 0, 0, 0, time.Time{}
	r.refusedBefore, r.refused = r.refused, 0
	s.visiting[key] = true
	return r
}

// end lets go of the stream. next is nil if the visit has nothing to add to the record.
func (s *schedule) end(key traffic.Key, r *record, next *nextVisit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.visiting, key)
	s.left.Broadcast()
	switch {
	case next == nil:
		return
	case next.gone || len(key.Name) > traffic.MaxKeyLen:
		delete(s.records, key)
		return
	case next.written || !next.flushAt.IsZero() && time.Until(next.flushAt) <= 0:
		s.records[key], r.writtenIn = r, s.sweep
	}
	pause := shortestPause
	if next.futile || next.failed {
		pause = backOff(r.pause)
	}
	if next.held {
		pause = max(pause, min(10*time.Since(r.visited), longestPause))
	}
	if next.denied {
		pause = longestPause
	}
	if next.handedOver { // a pause of its own could put the prompt visit off until the next sweep, and so for ever
		pause = max(0, r.copyAfter.Sub(r.visited))
	}
	r.copyAfter = r.visited.Add(pause)
	r.node, r.rule, r.room, r.bytesPerSecond, r.pause = next.node, next.rule, next.room, next.bytesPerSecond, pause
	switch {
	case next.failed:
		r.dueAt = r.visited
	case next.unrated: // not by the pause, which would also hold up a visit that XADDs have made due
		r.relook = backOff(r.relook)
		r.dueAt = r.visited.Add(r.relook)
	}
	if !next.flushAt.IsZero() {
		r.dueBy(next.flushAt)
	}
}

func backOff(last time.Duration) time.Duration { return max(shortestPause, min(2*last, futilePause)) }

// endSweep forgets the streams that have not been written since the sweep before.
func (s *schedule) endSweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.records, func(_ traffic.Key, r *record) bool { return r.writtenIn < s.sweep })
	s.sweep++
}
