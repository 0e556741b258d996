package budget

import (
	"cmp"
	"time"

	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/traffic"
)

// mostHighest bounds the streams of a budget that can be due at once although they have not grown.
const mostHighest = 200

// Growth is the bytes that streams may have gained since their last visits, by budget.
type Growth map[ID]map[traffic.Key]int64

// A Need is how badly a stream needs a visit for its budget's sake. Urgency is 1 or more.
type Need struct {
	ID
	Key     traffic.Key
	Urgency float64
}

// Pressure returns the streams to visit so that no enforced budget is well over its limit: those that
// have grown most or stand highest above the level, and those that have grown and were never measured.
func (t *Table) Pressure(growth Growth) (needs []Need) {
	t.lock()
	defer t.mu.Unlock()
	for id, grown := range growth {
		if t.pools[id] == nil {
			for key := range grown {
				needs = append(needs, Need{id, key, 1})
			}
		}
	}
	for id, p := range t.pools {
		if p.rule.Enforced() {
			needs = append(needs, t.pressure(p, growth[id])...)
		}
	}
	return needs
}

// An excess is the bytes by which a visit may find a stream changed, or change it.
type excess struct {
	key   traffic.Key
	bytes int64
}

// above returns the bytes that a cut to the pool's level is expected to take from a stream.
func (t *Table) above(p *pool, key traffic.Key, now time.Time) int64 {
	m := p.members[key]
	return m.Entries - t.expected(m, now).At(p.level)
}

func (t *Table) findHighest(p *pool, now time.Time) {
	for key := range p.members {
		if bytes := t.above(p, key, now); bytes > 0 {
			p.highest = display.Rank(p.highest, mostHighest, excess{key, bytes}, func(a, b excess) int { return cmp.Compare(a.bytes, b.bytes) })
			p.othersAbove += bytes
		}
	}
	for _, e := range p.highest {
		p.othersAbove -= e.bytes
	}
}

func (t *Table) pressure(p *pool, grown map[traffic.Key]int64) (needs []Need) {
	budget, err := keyspace.BudgetOn(p.node, p.rule)
	if err != nil || len(grown) == 0 && p.total <= budget {
		return nil
	}
	t.review(p)
	now := time.Now()
	var list []excess
	for key, bytes := range grown {
		list = append(list, excess{key, bytes + t.above(p, key, now)})
	}
	for _, e := range p.highest {
		if _, listed := grown[e.key]; !listed {
			list = append(list, excess{e.key, t.above(p, e.key, now)})
		}
	}

	// Whichever lie above the level of the excesses must be visited for the rest to fit in the room.
	uses := make([]retention.Use, len(list))
	for i, e := range list {
		uses[i].Entries = e.bytes
	}
	tolerated := retention.Level(max(0, p.budget-p.total)+retention.BudgetSlack(p.budget)-p.othersAbove, uses)
	for _, e := range list {
		if _, measured := p.members[e.key]; e.bytes > tolerated || !measured && e.bytes > 0 {
			needs = append(needs, Need{ID{p.node, p.rule.Name}, e.key, max(1, float64(e.bytes)/float64(tolerated))})
		}
	}
	return needs
}
