// Package budget keeps what each stream takes of its rule's total_bytes, and the level that follows from that.
//
// A budget covers the rule's streams on one primary, in all databases. The largest are cut down to a common level, the
// highest at which all fit. What a held stream cannot give, the others give in its place. Only entries count, and where
// the records of groups hide their size, [keyspace.Counter.Use] estimates it on the low side.
//
// A stream's figure is from its last visit. One that is too low only puts a cut off. One that is too high
// would make other streams give up entries that the rule keeps, so [Table.Confirm] comes before a cut.
package budget

import (
	"maps"
	"sync"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

// A Table has a pool for each budget. It is safe for concurrent use.
type Table struct {
	rules   func() *rules.Set
	heldFor time.Duration

	mu    sync.Mutex
	set   *rules.Set // that the pools follow
	pools map[ID]*pool
}

// An ID names one budget.
type ID struct {
	Node *upstream.Node
	Rule string
}

// A pool is the streams that share one budget.
type pool struct {
	node    *upstream.Node
	rule    *rules.Rule
	members map[traffic.Key]member
	total   int64 // of the members' Entries

	// As of the last review.
	budget, level int64
	highest       []excess  // the streams that stand highest above the level
	othersAbove   int64     // by how much the rest do
	reviewAt      time.Time // when the next may be

	confirmAt time.Time // when the next confirmation is due, if the level holds
	peak      int64     // the highest level since the last

	confirming sync.Mutex // held for a whole confirmation, and taken before Table.mu, which guards all the other fields
}

// A member is a stream of a pool, as it was last noted.
type member struct {
	retention.Use
	length int64
	held   bool // Fixed may shrink, as its groups move on

	noted time.Duration // since processStart, which takes less memory than a time
}

var processStart = time.Now()

// NewTable returns an empty Table for the rules in force. A stream that
// could not give is expected to be able to after heldFor; never, if that is 0.
func NewTable(current func() *rules.Set, heldFor time.Duration) *Table {
	return &Table{rules: current, heldFor: heldFor, pools: make(map[ID]*pool)}
}

func keyOf(s *keyspace.Stream) traffic.Key { return traffic.Key{DB: s.DB.Index, Name: s.Key} }

// lock takes t.mu, and drops the streams that a reload has taken out of their budget.
func (t *Table) lock() {
	t.mu.Lock()
	set := t.rules()
	if set == t.set {
		return
	}
	t.set = set
	for id, p := range t.pools {
		p.reviewAt = time.Time{}
		for key := range p.members {
			if rule := t.ruleOf(key); rule != nil && rule.Name == id.Rule {
				p.rule = rule
			} else {
				p.remove(key)
			}
		}
	}
	t.dropEmpty()
}

// ruleOf returns the key's rule if that has a budget.
func (t *Table) ruleOf(key traffic.Key) *rules.Rule {
	if rule := t.set.Match([]byte(key.Name), key.DB); rule != nil && !rule.TotalBytes.IsZero() {
		return rule
	}
	return nil
}

func (t *Table) dropEmpty() {
	maps.DeleteFunc(t.pools, func(_ ID, p *pool) bool { return len(p.members) == 0 })
}

// poolOf returns nil if no stream of that budget has been noted.
func (t *Table) poolOf(s *keyspace.Stream) *pool {
	if !s.Budgeted() {
		return nil
	}
	return t.pools[ID{s.DB.Node, s.Rule.Name}]
}

// Note takes in what a stream has just been found to take.
func (t *Table) Note(s *keyspace.Stream, use retention.Use) {
	t.lock()
	defer t.mu.Unlock()
	rule := t.ruleOf(keyOf(s))
	if rule == nil {
		return
	}
	id := ID{s.DB.Node, rule.Name}
	if t.pools[id] == nil {
		t.pools[id] = &pool{node: id.Node, rule: rule, members: make(map[traffic.Key]member)}
	}
	t.pools[id].put(keyOf(s), member{use, s.Length, use.Fixed > 0 && s.Nodes > 1, time.Since(processStart)})
}

// Forget takes out a stream that has gone.
func (t *Table) Forget(s *keyspace.Stream) {
	t.lock()
	defer t.mu.Unlock()
	if p := t.poolOf(s); p != nil {
		p.remove(keyOf(s))
	}
}

// ForgetBefore takes out the streams that have not been noted since a sweep began which found them all.
func (t *Table) ForgetBefore(began time.Time) {
	t.lock()
	defer t.mu.Unlock()
	for _, p := range t.pools {
		for key, m := range p.members {
			if m.noted < began.Sub(processStart) {
				p.remove(key)
			}
		}
	}
	t.dropEmpty()
}

// Level returns the most that its budget lets a stream keep; 0 if it has none, or nothing is known of it.
func (t *Table) Level(s *keyspace.Stream) int64 {
	t.lock()
	defer t.mu.Unlock()
	p := t.poolOf(s)
	if p == nil {
		return 0
	}
	t.review(p)
	return p.level
}

// Review makes every level exact. Otherwise that of a large pool lags a little: see review.
func (t *Table) Review() {
	t.lock()
	defer t.mu.Unlock()
	for _, p := range t.pools {
		p.reviewAt = time.Time{}
		t.review(p)
	}
}

// review works out the level again, which takes time in proportion to the pool. So it then rests for twenty times as long.
func (t *Table) review(p *pool) {
	began := time.Now()
	budget, err := keyspace.BudgetOn(p.node, p.rule)
	switch {
	case err != nil:
		p.budget, p.level = 0, 0
		return
	case budget == p.budget && began.Before(p.reviewAt):
		return
	}
	uses := make([]retention.Use, 0, len(p.members))
	for _, m := range p.members {
		uses = append(uses, t.expected(m, began))
	}
	p.budget, p.level = budget, retention.Level(budget, uses)
	p.peak, p.highest, p.othersAbove = max(p.peak, p.level), nil, 0
	if p.total > budget {
		t.findHighest(p, began)
	}
	p.reviewAt = began.Add(20 * time.Since(began))
}

// expected returns what a visit would find of a member now, as far as can be told.
func (t *Table) expected(m member, now time.Time) retention.Use {
	if m.held && t.heldFor > 0 && now.Sub(processStart)-m.noted > t.heldFor {
		m.Fixed = 0
	}
	return m.Use
}

func (p *pool) put(key traffic.Key, m member) {
	p.total += m.Entries - p.members[key].Entries
	p.members[key] = m
}

func (p *pool) remove(key traffic.Key) {
	if m, ok := p.members[key]; ok {
		p.total, p.reviewAt = p.total-m.Entries, time.Time{}
		delete(p.members, key)
	}
}
