package budget

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/retention"
)

// mostFillers is how many streams an Overrun names.
const mostFillers = 5

// An Overrun is a budget that cuts cannot meet.
type Overrun struct {
	Rule    string   `json:"rule"`
	Server  string   `json:"server"`
	Budget  int64    `json:"total_bytes"`
	Bytes   int64    `json:"bytes"` // that the streams take once they have given what they can
	Streams int64    `json:"streams"`
	Cause   Cause    `json:"cause"`
	Largest []Filler `json:"largest"`

	Enforced bool `json:"-"` // else the rule only observes
}

// A Filler is a stream, and the bytes that it keeps.
type Filler struct {
	keyspace.Ref
	Bytes int64 `json:"bytes"`
}

// A Cause is what takes most of a budget that is overrun.
type Cause string

// The causes.
const (
	Held        Cause = "held"    // entries that groups have not finished
	Records     Cause = "records" // of groups, consumers, pending entries and idempotent producers
	NewestNodes Cause = "streams" // each stream keeps its newest node
)

// String says what keeps the budget from being met, the remedy, and which streams fill it.
func (o Overrun) String() string {
	why := map[Cause]string{
		Held:        "the rule holds unfinished entries; have groups read them, set or lower a ceiling",
		Records:     "no trim frees the records of groups, consumers and pending entries, and they can hide the size of the entries; acknowledge or expire them",
		NewestNodes: "each stream keeps its newest node; delete streams or set expire_idle",
	}[o.Cause]
	largest := make([]string, len(o.Largest))
	for i, f := range o.Largest {
		largest[i] = fmt.Sprintf("%s (%s)", f.Key, size(f.Bytes))
		if f.DB != 0 {
			largest[i] = fmt.Sprintf("%s in database %d (%s)", f.Key, f.DB, size(f.Bytes))
		}
	}
	return fmt.Sprintf("%s in %s on %s, against a total_bytes of %s: %s, or raise it. The largest: %s",
		size(o.Bytes), display.Count(o.Streams, "stream"), o.Server, size(o.Budget), why, strings.Join(largest, ", "))
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Overruns returns the budgets that cannot be met, by rule and server. The list is not nil.
func (t *Table) Overruns() []Overrun {
	t.lock()
	defer t.mu.Unlock()
	list := []Overrun{}
	for _, p := range t.pools {
		t.review(p)
		if p.level == 0 {
			continue
		}
		if o := p.overrun(); o.Cause != "" {
			list = append(list, o)
		}
	}
	slices.SortFunc(list, func(a, b Overrun) int { return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Server, b.Server)) })
	return list
}

// overrun lets records take a tenth more than the budget, as they may with max_bytes: every working group has some.
func (p *pool) overrun() Overrun {
	uses := make([]retention.Use, 0, len(p.members))
	for _, m := range p.members {
		uses = append(uses, m.Use)
	}
	level := retention.Level(p.budget, uses)

	o := Overrun{Rule: p.rule.Name, Server: p.node.Addr(), Budget: p.budget, Streams: int64(len(p.members)), Enforced: p.rule.Enforced()}
	var fixed, held int64
	for key, m := range p.members {
		fixed += m.Fixed
		if m.held {
			held += m.Fixed
		}
		f := Filler{keyspace.Ref{DB: key.DB, Key: keyspace.Name(key.Name)}, m.At(level) + m.Records}
		o.Bytes += f.Bytes
		o.Largest = display.Rank(o.Largest, mostFillers, f, func(a, b Filler) int { return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(b.Key, a.Key)) })
	}
	for i, f := range o.Largest {
		o.Largest[i].Ref = keyspace.NewRef(f.DB, string(f.Key), nil).Clipped()
	}
	switch {
	case fixed > p.budget && held >= fixed/2:
		o.Cause = Held
	case fixed > p.budget:
		o.Cause = NewestNodes
	case o.Bytes > p.budget+p.budget/10:
		o.Cause = Records
	}
	return o
}
