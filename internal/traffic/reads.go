package traffic

import (
	"math"
	"time"

	"weir/internal/loss"
	"weir/rules"
)

// A Consumer names a member of a stream's group. Group alone names the group.
type Consumer struct {
	Key
	Group, Name string
}

// A stream is what has passed for one key since the sweeper last looked at it.
type stream struct {
	sent   int64 // XADDs, less those that the table's writes still hold
	groups map[string]*group
	looks  int // that are open
	usedIn int
}

// streamFor returns a key's record, which it adds if need be; nil if there is no room.
func (t *Table) streamFor(key Key, now time.Time) *stream {
	s := t.streams[key]
	if s == nil {
		if !t.admitAs(weight(key.Name), now) {
			return nil
		}
		if t.streams == nil {
			t.streams = make(map[Key]*stream)
		}
		s = new(stream)
		t.streams[key] = s
	}
	s.usedIn = t.sweep
	return s
}

// groupFor is streamFor for a group and its stream. It also returns nil if a name is too long to keep.
func (t *Table) groupFor(c Consumer, now time.Time) (*stream, *group) {
	if max(len(c.Key.Name), len(c.Group)) > MaxKeyLen {
		return nil, nil
	}
	s := t.streamFor(c.Key, now)
	if s == nil {
		return nil, nil
	}
	g := s.groups[c.Group]
	if g == nil {
		if !t.admitAs(weight(c.Group), now) {
			return nil, nil
		}
		if s.groups == nil {
			s.groups = make(map[string]*group)
		}
		g = &group{readers: make(map[*Reader]read), consumers: make(map[string]time.Time), blindAt: t.fullAt}
		s.groups[c.Group] = g
	}
	g.usedIn = t.sweep
	return s, g
}

// admit takes room for one more item, and reports whether there was any.
func (t *Table) admit(now time.Time) bool { return t.admitAs(1, now) }

func (t *Table) admitAs(items int, now time.Time) bool {
	if t.items >= maxItems {
		t.fullAt = now
		return false
	}
	t.items += items
	return true
}

// note has the consumer count as one that reads through this weir. One that finds no room seems to read elsewhere.
func (t *Table) note(g *group, name string, now time.Time) {
	if _, known := g.consumers[name]; known || len(name) <= maxConsumerLen && t.admit(now) {
		g.consumers[name] = now
	}
}

// groupOf is groupFor and note for a reader, which as a rule names the same consumer as a moment ago.
func (t *Table) groupOf(r *Reader, c Consumer, now time.Time) (*stream, *group) {
	last := &r.last
	if last.group == nil || last.sweep != t.sweep || last.Consumer != c || now.Sub(last.at) > slack/10 {
		*last = lastUse{Consumer: c, at: now, sweep: t.sweep}
		last.stream, last.group = t.groupFor(c, now)
		if last.group != nil {
			t.note(last.group, c.Name, now)
		}
	}
	return last.stream, last.group
}

// Ask notes that a reader's request of that number reads or claims. It must come before the request is sent.
func (t *Table) Ask(c Consumer, r *Reader, request uint64, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, g := t.groupOf(r, c, now)
	if g == nil {
		return
	}
	known := len(g.readers)
	g.readers[r] = read{request, c.Name}
	if len(g.readers) > known && !t.admit(now) {
		delete(g.readers, r)
		g.blindAt = now
	}
}

// Deliver notes some replies to a consumer's reads or claims, and the deliveries among them.
func (t *Table) Deliver(c Consumer, r *Reader, now time.Time, deliveries ...Delivery) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, g := t.groupOf(r, c, now)
	if g == nil {
		return
	}
	for _, d := range deliveries {
		if d.Count == 0 || d.Last.Compare(g.late) <= 0 {
			continue
		}
		if r == g.from && d.First.Compare(g.latest) <= 0 { // two connections' replies may come in any order
			g.sum.Repeated = true
		}
		g.latest, g.from = d.Last, r
		switch {
		case s.looks == 0:
			g.add(d)
		case t.admit(now):
			g.log = append(g.log, d)
		default:
			g.blindAt = now
		}
	}
}

// Sight notes what a reply shows of some pending entries.
func (t *Table) Sight(c Consumer, ids []rules.ID, fate Fate, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, g := t.groupFor(c, now)
	if g == nil {
		return
	}
	if g.claimed == nil {
		g.claimed = make(map[rules.ID]sighting)
	}
	for _, id := range ids {
		if seen, known := g.claimed[id]; known || t.admit(now) {
			g.claimed[id] = sighting{max(seen.fate, fate), now}
		}
	}
}

// Ack notes that so many of the group's entries are being acknowledged.
func (t *Table) Ack(c Consumer, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.streams[c.Key]; s != nil && s.groups[c.Group] != nil {
		g := s.groups[c.Group]
		g.acked += n
		if s.looks > 0 {
			g.ackedSinceLook += n
		}
	}
}

// Destroy notes an XGROUP DESTROY.
func (t *Table) Destroy(c Consumer, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, g := t.groupFor(c, now); g != nil {
		g.move(End, now)
		g.sum.Destroyed = true
	}
}

// Create notes an XGROUP CREATE. The XADDs that came before it must have been added.
func (t *Table) Create(c Consumer, at loss.Place, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s, g := t.groupFor(c, now); g != nil && now.Sub(g.createdAt) > slack { // of several consumers that start together, the first succeeds
		g.created, g.createdAt = loss.Creation{At: at, Sent: s.sent + t.untaken(c.Key)}, now
	}
}

// End stands for "$" in [Table.Move].
var End = rules.ID{Ms: math.MaxUint64, Seq: math.MaxUint64}

// Move notes an XGROUP SETID.
func (t *Table) Move(c Consumer, to rules.ID, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, g := t.groupFor(c, now); g != nil {
		g.move(to, now)
	}
}

// untaken returns how many XADDs to a stream have been added since the last Take.
func (t *Table) untaken(key Key) int64 {
	if w := t.writes[key]; w != nil {
		return w.Entries
	}
	return 0
}

// Unlooked returns how many XADDs no look at the stream has taken yet.
func (t *Table) Unlooked(key Key) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.streams[key]; s != nil {
		return s.sent + t.untaken(key)
	}
	return t.untaken(key)
}

// EndSweep forgets what nothing has used or looked at for some sweeps, such as names that do not exist.
func (t *Table) EndSweep() {
	const keptFor = 3
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep++
	t.items = 0
	now := time.Now()
	stale := t.sweptAt.Add(-time.Minute) // every stream has been visited since
	t.sweptAt = now
	for key, s := range t.streams {
		for name, g := range s.groups {
			g.forget(stale)
			g.dropAnswered(now)
			if t.sweep-g.usedIn > keptFor && len(g.readers) == 0 && s.looks == 0 {
				delete(s.groups, name)
			} else {
				t.items += weight(name) + g.items()
			}
		}
		if t.sweep-s.usedIn > keptFor && len(s.groups) == 0 && s.looks == 0 {
			delete(t.streams, key)
		} else {
			t.items += weight(key.Name)
		}
	}
}
