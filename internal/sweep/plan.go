package sweep

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"weir/internal/upstream"
	"weir/rules"
)

const (
	planPages = 100     // to read for one count, unless the rule is exact
	largeCut  = 100_000 // entries that one XADD should not cut
)

// A Plan is what the rules would remove now, if all of them were enforced.
type Plan struct {
	Streams     []Forecast `json:"streams"`      // those with a rule, greatest removal first
	Uncovered   []Forecast `json:"uncovered"`    // the largest of the others
	Unmatched   int64      `json:"unmatched"`    // how many others there are
	UnusedRules []string   `json:"unused_rules"` // those that win for no stream in scope
	Failures    []Failure  `json:"failures"`
}

// A Forecast is what would become of one stream.
type Forecast struct {
	Ref
	Observed bool `json:"observed,omitempty"` // the rule does not enforce yet
	Exempt   bool `json:"exempt,omitempty"`

	Unopened  bool    `json:"length_unknown,omitempty"` // only Bytes is known: see [Exposure]
	Length    int64   `json:"length"`
	Bytes     int64   `json:"bytes,omitempty"` // 0 if MEMORY USAGE is denied
	OldestID  string  `json:"oldest_id,omitempty"`
	OldestAge float64 `json:"oldest_age_seconds,omitempty"` // 0 if the ID is not a time

	Remove    int64 `json:"remove"`
	Estimated bool  `json:"estimated"`
	Expires   bool  `json:"expires,omitempty"` // the key itself goes

	Groups   []GroupForecast `json:"groups,omitempty"`
	Obstacle Obstacle        `json:"obstacle,omitempty"` // why it would not meet its rule even so
	Blocker  Name            `json:"blocking_group,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

// A GroupForecast is how many of the entries that would go a group has not finished.
type GroupForecast struct {
	Group      Name   `json:"group"`
	GroupBytes []byte `json:"group_base64,omitempty"` // as in Ref
	Unread     int64  `json:"unread"`
	Unacked    int64  `json:"unacked"`
	Estimated  bool   `json:"estimated"`
}

// Preview makes a plan, on an Upstream that has been probed. It sends only commands
// that read, and no script. progress, unless nil, is called for each stream.
func Preview(ctx context.Context, u *upstream.Upstream, set *rules.Set, scope Scope, commandsPerSecond int, progress func()) (*Plan, error) {
	plan := &Plan{Streams: []Forecast{}, Uncovered: []Forecast{}, UnusedRules: []string{}, Failures: []Failure{}}
	used := make(map[*rules.Rule]bool)
	w := walk{set: set, scope: scope, pacer: newPacer(commandsPerSecond)}
	w.fail = func(f Failure) { plan.Failures = append(plan.Failures, f) }
	w.visit = func(ctx context.Context, d *database, s *stream, err error) error {
		if progress != nil {
			progress()
		}
		used[s.rule] = true
		if err != nil {
			return err
		}
		return plan.add(ctx, d, s)
	}
	if err := w.run(ctx, u); err != nil {
		return nil, err
	}

	slices.SortFunc(plan.Streams, func(a, b Forecast) int {
		return cmp.Or(cmp.Compare(b.Remove, a.Remove), cmp.Compare(a.DB, b.DB), cmp.Compare(a.Key, b.Key))
	})
	for _, rule := range set.Rules() {
		if !used[rule] && scope.hasRule(rule) && len(scope.Keys) == 0 && !w.incomplete {
			plan.UnusedRules = append(plan.UnusedRules, rule.Name)
		}
	}
	return plan, nil
}

func (p *Plan) add(ctx context.Context, d *database, s *stream) error {
	if err := d.measure(ctx, s); err != nil {
		return err
	}
	server := d.server()
	f := Forecast{Ref: newRef(d.index, s.key, s.rule), Unopened: s.unopened, Length: s.length, Bytes: s.bytes}
	if s.length > 0 {
		f.OldestID, f.OldestAge = s.first.String(), age(s.first, server.Now).Seconds()
	}
	switch {
	case s.rule == nil:
		p.Unmatched++
		p.Uncovered = rank(p.Uncovered, f, func(a, b Forecast) int {
			return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Length, b.Length))
		})
		return nil
	case s.rule.Exempt:
		f.Exempt = true
	case s.rule.MaxBytes > 0 && s.bytes == 0:
		return Problem{What: "max_bytes needs MEMORY USAGE", Fix: grant("+memory|usage")}
	default:
		if err := lacks(s.rule, server); err != nil {
			return err
		}
		c := counter{d, s, planPages}
		if s.rule.Exact {
			c.pages = unlimited
		}
		if err := f.fill(ctx, c, server.Now); err != nil {
			return err
		}
	}
	p.Streams = append(p.Streams, f)
	return nil
}

func (f *Forecast) fill(ctx context.Context, c counter, now int64) error {
	f.Observed = !c.rule.Enforced()
	r, err := c.removal(ctx, now)
	if err != nil {
		return err
	}
	atRest, ageApplies, err := c.afterRemoving(ctx, r.oldest)
	if err == nil && ageApplies {
		first := r.tally
		r, err = atRest.removal(ctx, now)
		r.tally = larger(r.tally, first)
	}
	if err != nil {
		return err
	}
	remove := r.tally
	f.Remove, f.Estimated, f.Expires = remove.n, remove.estimated, atRest.expired(now)
	f.Obstacle, f.Blocker = r.obstacle, Name(r.blocker)
	if f.Obstacle == "" && remove.n < c.length {
		f.Obstacle = atRest.ageObstacle(now)
	}

	if r.harmless {
		remove = tally{}
	}
	if f.Groups, err = c.unfinished(ctx, remove); err != nil {
		return err
	}
	f.Warnings, err = c.xaddWarnings(ctx, now)
	return err
}

// unfinished says, for each group, how many of the oldest entries it has not read or not acknowledged.
func (c counter) unfinished(ctx context.Context, oldest tally) ([]GroupForecast, error) {
	end := sync.OnceValues(func() (boundary, error) { return c.endOf(ctx, oldest.n) })
	var groups []GroupForecast
	for _, g := range c.groups {
		read, err := c.below(ctx, after(g.delivered), oldest.n)
		if err != nil {
			return nil, err
		}
		var unacked tally
		if g.pending > 0 && read.n > 0 {
			to, err := end()
			if err != nil {
				return nil, err
			}
			if unacked, err = c.pendingBelow(ctx, g, to.id); err != nil {
				return nil, err
			}
			unacked = smaller(unacked, tally{read.n, to.estimated})
		}
		groups = append(groups, GroupForecast{
			Group: Name(g.name), GroupBytes: Name(g.name).binary(),
			Unread: oldest.n - read.n, Unacked: unacked.n,
			Estimated: oldest.estimated || read.estimated || unacked.estimated,
		})
	}
	return groups, nil
}

// xaddWarnings says what the rule's clause would do to this stream on the first XADD through weir.
func (c counter) xaddWarnings(ctx context.Context, now int64) (warnings []string, err error) {
	rule := c.rule
	clause := rule.Clause(c.server())
	cut := c.overLength(clause.MaxLen)
	if c.length > 0 && c.first.Compare(clause.MinID) < 0 {
		if rule.MaxAge > 0 && !c.first.IsTime(now) {
			warnings = append(warnings, fmt.Sprintf(
				"its IDs, from %s, are not times: under max_age an XADD with * would wipe them; use maxlen or exempt", c.first))
		}
		if c.length > largeCut {
			cut, err = c.below(ctx, clause.MinID, largeCut+1)
		}
	}
	largeLimit := rule.Limit != nil && (*rule.Limit == 0 || *rule.Limit > largeCut)
	if cut.n > largeCut && (clause.Exact || largeLimit) {
		warnings = append(warnings, "the first XADD would cut over 100,000 entries at once and stall Redis; run weir sweep first")
	}
	return warnings, err
}
