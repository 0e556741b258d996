// Package plan holds the commands that only read.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	planPages    = 100     // to read for one count, unless the rule is exact
	maxUncovered = 20      // streams with no rule that a plan lists
	largeCut     = 100_000 // entries that one XADD should not cut
)

// A Plan is what the rules would remove now, if all of them were enforced.
type Plan struct {
	Rules       []Totals           `json:"rules"` // of those that have streams, in their order, and then of the streams that have none
	Servers     []ServerForecast   `json:"servers"`
	Streams     []Forecast         `json:"streams"`      // those with a rule, greatest removal first
	Uncovered   []Forecast         `json:"uncovered"`    // the largest of the others
	Unmatched   int64              `json:"unmatched"`    // how many others there are
	UnusedRules []string           `json:"unused_rules"` // those that win for no stream in scope
	OverBudget  []budget.Overrun   `json:"over_budget"`
	Failures    []keyspace.Failure `json:"failures"`
}

// A Forecast is what would become of one stream.
type Forecast struct {
	keyspace.Ref
	Observed bool `json:"observed,omitempty"` // the rule does not enforce yet
	Exempt   bool `json:"exempt,omitempty"`

	Unopened  bool    `json:"length_unknown,omitempty"` // only Bytes is known: see [keyspace.Exposure]
	Length    int64   `json:"length"`
	Bytes     int64   `json:"bytes,omitempty"` // 0 if MEMORY USAGE is denied
	OldestID  string  `json:"oldest_id,omitempty"`
	OldestAge float64 `json:"oldest_age_seconds,omitempty"` // 0 if the ID is not a time

	Remove    int64 `json:"remove"`
	Estimated bool  `json:"estimated"`
	Expires   bool  `json:"expires,omitempty"` // the key itself goes
	Expiring

	BytesAfter int64 `json:"bytes_after,omitempty"` // always an estimate

	Archive      int64 `json:"archive,omitempty"`       // of Remove, the entries that would be archived first
	ArchiveBytes int64 `json:"archive_bytes,omitempty"` // about what those take in Redis

	Groups   []GroupForecast    `json:"groups,omitempty"`
	Obstacle retention.Obstacle `json:"obstacle,omitempty"` // why it would not meet its rule even so
	Blocker  keyspace.Name      `json:"blocking_group,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
}

// A GroupForecast is how many of the entries that would go a group has not finished.
type GroupForecast struct {
	Group      keyspace.Name `json:"group"`
	GroupBytes []byte        `json:"group_base64,omitempty"` // as in [keyspace.Ref]
	Unread     int64         `json:"unread"`
	Unacked    int64         `json:"unacked"`
	Estimated  bool          `json:"estimated"`
}

// Options say what a plan covers, and how fast it reads.
type Options struct {
	Scope             keyspace.Scope
	CommandsPerSecond int
	AllUncovered      bool   // list every stream that has no rule
	Progress          func() // unless nil, it is called for each stream
}

// A planner gathers a Plan.
type planner struct {
	Options
	Plan
	totals map[*rules.Rule]*Totals // under nil, of the streams that have none
	freed  map[string]int64        // by server
}

// Preview makes a plan, on an Upstream that has been probed. It sends only commands that read, and no script.
func Preview(ctx context.Context, u *upstream.Upstream, set *rules.Set, o Options) (*Plan, error) {
	plan := &planner{
		Options: o, totals: make(map[*rules.Rule]*Totals), freed: make(map[string]int64),
		Plan: Plan{Rules: []Totals{}, Streams: []Forecast{}, Uncovered: []Forecast{}, UnusedRules: []string{}, Failures: []keyspace.Failure{}},
	}
	used := make(map[*rules.Rule]bool)
	pacer, scope := keyspace.NewPacer(o.CommandsPerSecond), o.Scope
	budgets, err := census(ctx, u, set, pacer, scope)
	if err != nil {
		return nil, err
	}
	plan.OverBudget = budgets.Overruns()
	walk := keyspace.Walk{
		Rules: func() *rules.Set { return set }, Scope: scope, Pacer: pacer,
		Fail: func(f keyspace.Failure) { plan.Failures = append(plan.Failures, f) },
		Each: func(ctx context.Context, s *keyspace.Stream, err error) error {
			if o.Progress != nil {
				o.Progress()
			}
			used[s.Rule] = true
			if err != nil {
				return err
			}
			s.Level = budgets.Level(s)
			return plan.add(ctx, s)
		},
	}
	complete, err := walk.Run(ctx, u)
	if err != nil {
		return nil, err
	}

	slices.SortFunc(plan.Streams, func(a, b Forecast) int {
		return cmp.Or(cmp.Compare(b.Remove, a.Remove), cmp.Compare(a.DB, b.DB), cmp.Compare(a.Key, b.Key))
	})
	for _, rule := range set.Rules() {
		if !used[rule] && scope.HasRule(rule) && len(scope.Keys) == 0 && complete {
			plan.UnusedRules = append(plan.UnusedRules, rule.Name)
		}
	}
	plan.rankUncovered()
	for _, rule := range append(slices.Clone(set.Rules()), nil) {
		if t := plan.totals[rule]; t != nil {
			plan.Rules = append(plan.Rules, *t)
		}
	}
	plan.Servers = []ServerForecast{}
	for _, server := range serversOf(u) {
		plan.Servers = append(plan.Servers, server.forecast(plan.freed[server.Address]))
	}
	return &plan.Plan, nil
}

// rankUncovered keeps the largest, in order.
func (p *planner) rankUncovered() {
	slices.SortStableFunc(p.Uncovered, func(a, b Forecast) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Length, a.Length)) })
	if !p.AllUncovered {
		p.Uncovered = p.Uncovered[:min(len(p.Uncovered), maxUncovered)]
	}
}

// census forecasts what the streams would take of each total_bytes in scope.
func census(ctx context.Context, u *upstream.Upstream, set *rules.Set, pacer *keyspace.Pacer, scope keyspace.Scope) (*budget.Table, error) {
	budgets := budget.NewTable(func() *rules.Set { return set }, 0)
	return budgets, budgets.Census(ctx, u, pacer, scope, func(ctx context.Context, s *keyspace.Stream) (retention.Use, error) {
		left, err := forecastExpiries(ctx, s, budget.CensusPages)
		if err != nil || left.expires {
			return retention.Use{}, err
		}
		return (&keyspace.Counter{Stream: left.stream, Pages: budget.CensusPages}).ForecastUse(ctx, s.Rule, s.DB.Server().Now)
	})
}

func (p *planner) add(ctx context.Context, s *keyspace.Stream) error {
	if err := s.Measure(ctx); err != nil {
		return err
	}
	server := s.DB.Server()
	f := Forecast{Ref: s.Ref(), Unopened: s.Unopened, Length: s.Length, Bytes: s.Bytes, BytesAfter: s.Bytes}
	if s.Length > 0 {
		f.OldestID, f.OldestAge = s.First.String(), retention.Age(s.First, server.Now).Seconds()
	}
	f.Exempt = s.Rule != nil && s.Rule.Exempt
	if s.Limited() {
		if err := f.fill(ctx, s, server); err != nil {
			return err
		}
	}
	if p.totals[s.Rule] == nil {
		p.totals[s.Rule] = &Totals{Rule: f.Rule, Observed: f.Observed, Exempt: f.Exempt}
	}
	p.totals[s.Rule].Add(f.totals())
	p.freed[s.DB.Node.Addr()] += f.freed(s)
	if s.Rule != nil {
		p.Streams = append(p.Streams, f)
		return nil
	}
	p.Unmatched++
	p.Uncovered = append(p.Uncovered, f)
	if !p.AllUncovered && len(p.Uncovered) > 2*maxUncovered {
		p.rankUncovered()
	}
	return nil
}

func (f *Forecast) fill(ctx context.Context, s *keyspace.Stream, server rules.Server) error {
	if err := keyspace.LacksToCount(s); err != nil {
		return err
	}
	after, err := forecastExpiries(ctx, s, planPages)
	if err != nil {
		return err
	}
	whole := s
	s = after.stream
	c := &keyspace.Counter{Stream: s, Pages: planPages}
	if s.Rule.Exact {
		c.Pages = keyspace.AllPages
	}
	r, err := after.dryRun(ctx, c, server.Now)
	if err != nil {
		return err
	}
	f.Observed, f.Remove, f.Estimated, f.Expires = !s.Rule.Enforced(), r.N, r.Estimated, r.Expired
	f.Obstacle, f.Blocker = cmp.Or(r.Obstacle, retention.AgeObstacle(s.Rule, &r.Left, server.Now), after.obstacle), keyspace.Name(r.Blocker)
	f.Expiring = after.Expiring
	if s.Rule.Archive && r.N > 0 {
		f.Archive, f.ArchiveBytes = r.N, int64(float64(s.Bytes)*float64(r.N)/float64(s.Length))
	}

	if f.BytesAfter, err = f.bytesAfter(ctx, whole); err != nil {
		return err
	}

	groups, err := c.Unfinished(ctx, r.Regardless)
	if err != nil {
		return err
	}
	for i, g := range groups {
		name := keyspace.Name(s.Groups[i].Name)
		f.Groups = append(f.Groups, GroupForecast{name, name.Binary(), g.Unread, g.Unacked, g.Estimated})
	}
	f.Warnings, err = xaddWarnings(ctx, c, server)
	if left := s.Length - r.N; s.Rule.Refuses() && left >= s.Rule.HardMaxLen {
		f.Warnings = append(f.Warnings, "it would be left at hard_maxlen or above, so XADDs would be refused")
	}
	if retention.RacesCeiling(s.Rule) && s.Length >= s.Rule.HardMaxLen {
		f.Warnings = append(f.Warnings, "it is at hard_maxlen or above, so XADDs would drop entries with no copy, as would a sweep while the archive fails; "+
			"run weir check --connect, and then weir sweep")
	}
	return err
}

// xaddWarnings says what the rule's clause would do to the stream on the first XADD through weir.
func xaddWarnings(ctx context.Context, c *keyspace.Counter, server rules.Server) (warnings []string, err error) {
	rule, clause := c.Rule, c.Rule.Clause(server)
	if rule.MaxAge > 0 && c.Length > 0 && c.First.Compare(clause.MinID) < 0 && !c.First.IsTime(server.Now) {
		warnings = append(warnings, fmt.Sprintf(
			"its IDs, from %s, are not times: under max_age an XADD with * would wipe them; use maxlen or exempt", c.First))
	}
	largeLimit := rule.Limit != nil && (*rule.Limit == 0 || *rule.Limit > largeCut)
	if c.Length <= largeCut || !clause.Exact && !largeLimit {
		return warnings, nil
	}
	byID, err := c.Below(ctx, clause.MinID, largeCut+1)
	if byID.N > largeCut || clause.MaxLen > 0 && c.Length-clause.MaxLen > largeCut {
		warnings = append(warnings, "the first XADD would cut over 100,000 entries at once and stall Redis; run weir sweep first")
	}
	return warnings, err
}
