package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"weir/internal/budget"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	inspectPages  = 50      // to read for one count, for all groups together; past that it is an estimate
	measuredNodes = 100_000 // MEMORY USAGE holds Redis for too long if it counts more
	censusTime    = 15 * time.Second
	maxErrorLen   = 1024
)

// Inspect describes one stream, on an Upstream that has been probed. It sends only commands that read,
// and no script. Its errors are safe to print, and wrap those of [keyspace.Locate].
// If budgets is nil, it measures the other streams that share a total_bytes with this one.
//
// The figures are read one after another, so on a busy stream they can disagree a little. Where weir
// cannot use CLIENT NO-TOUCH, the reads count as a use of the key: see [keyspace.Exposure].
func Inspect(ctx context.Context, u *upstream.Upstream, set *rules.Set, pacer *keyspace.Pacer, budgets *budget.Table, db int, key string) (*Inspection, error) {
	s, err := keyspace.Locate(ctx, u, pacer, set, db, key)
	if err == nil {
		in := inspector{counter: &keyspace.Counter{Stream: s, Pages: inspectPages}}
		in.Notes = []string{}
		in.findLevel(ctx, u, set, budgets)
		if err = in.run(ctx); err == nil {
			return &in.Inspection, nil
		}
	}
	return nil, fmt.Errorf("%s in database %d: %w", printable(key), db, printableError{err})
}

// A printableError is one in which Redis may have quoted a name.
type printableError struct{ error }

func (e printableError) Error() string {
	return display.Printable(display.Clip(e.error.Error(), maxErrorLen))
}

func (e printableError) Unwrap() error { return e.error }

type inspector struct {
	Inspection
	counter *keyspace.Counter
	now     int64              // 0 if Redis's clock is not known
	details []keyspace.Detail  // for each group, or nil
	unacked []keyspace.Unacked // likewise
	blocker keyspace.Name      // the group that goes with Obstacle
	judged  bool               // what the rule would remove is known
}

// findLevel makes a note if it gives up: the streams that it has not measured can only lower the level.
func (in *inspector) findLevel(ctx context.Context, u *upstream.Upstream, set *rules.Set, budgets *budget.Table) {
	s := in.counter.Stream
	if !s.Budgeted() {
		return
	}
	if budgets == nil {
		ctx, cancel := context.WithTimeout(ctx, censusTime)
		defer cancel()
		var err error
		if budgets, err = census(ctx, u, set, s.DB.Pacer, keyspace.Scope{Rules: []string{s.Rule.Name}}); err != nil {
			in.Notes = append(in.Notes, "the streams that share total_bytes are too many to measure here, so it may leave this one less; see weir plan")
		}
	}
	s.Level = budgets.Level(s)
	in.Share = s.Level
}

func (in *inspector) run(ctx context.Context) error {
	s := in.counter.Stream
	if s.Nodes <= measuredNodes {
		if err := s.Measure(ctx); err != nil {
			return err
		}
	}
	if err := in.optional("when the groups last read", in.readDetails(ctx)); err != nil {
		return err
	}
	in.describe()
	if err := in.addGroups(ctx); err != nil {
		return err
	}
	holder := -1
	if s.Limited() {
		var err error
		holder, err = in.judge(ctx)
		in.judged = err == nil
		if err := in.optional("what the rule would remove", err); err != nil {
			return err
		}
	}
	in.sortGroups(holder)
	in.Summary = in.summary()
	return nil
}

// optional makes a note of an error that leaves the rest of the inspection true, and returns any other.
func (in *inspector) optional(subject string, err error) error {
	if err == nil || !slices.Contains([]keyspace.Cause{keyspace.Denied, keyspace.Suspended}, keyspace.CauseOf(err)) {
		return err
	}
	in.Notes = append(in.Notes, fmt.Sprintf("weir cannot tell %s: %v", subject, printableError{err}))
	return nil
}

func (in *inspector) readDetails(ctx context.Context) (err error) {
	switch consumers := in.counter.Consumers(); {
	case consumers > retention.MostConsumers:
		return keyspace.Problem{What: fmt.Sprintf("to list their %d consumers would hold Redis too long", consumers)}
	case consumers > 0:
		in.details, err = in.counter.InspectFull(ctx)
	}
	return err
}

func (in *inspector) describe() {
	s := in.counter.Stream
	in.now = s.DB.Server().Now
	in.Time, in.Server, in.DB, in.Key = time.Now(), s.DB.Node.Addr(), s.DB.Index, keyspace.Name(s.Key).String()
	in.Length, in.Oldest, in.LastID = s.Length, newEntry(s.First, in.now), s.Last.String()
	in.Bytes, in.BytesEstimated = s.Bytes, s.Nodes > measuredNodes
	if s.Rule != nil {
		in.Rule, in.Exempt = s.Rule.Name, s.Rule.Exempt
	}
	if s.Limited() {
		in.Observed, in.Fullness = !s.Rule.Enforced(), retention.Fullness(s.Rule, &s.Stream, in.now)
		in.Full = s.Rule.Refuses() && s.Length >= s.Rule.HardMaxLen
	}
}

func (in *inspector) addGroups(ctx context.Context) error {
	s := in.counter.Stream
	unread, err := in.counter.Unread(ctx)
	if err != nil {
		return err
	}
	in.unacked, err = in.counter.Unacked(ctx)
	if err := in.optional("which entries are pending", err); err != nil {
		return err
	}
	in.Groups = make([]Group, len(s.Groups))
	for i, g := range s.Groups {
		u := unread[i]
		group := Group{
			Group: printable(g.Name), Consumers: g.Consumers, LastDelivered: g.Delivered.String(), Pending: g.Pending,
			Unread: u.N, UnreadEstimated: u.Estimated, OldestUnread: newEntry(u.Oldest, in.now),
		}
		if in.unacked != nil {
			p := in.unacked[i]
			group.OldestPending, group.Trimmed, group.TrimmedEstimated = newPending(p.Oldest, in.now), p.Trimmed.N, p.Trimmed.Estimated
		}
		if in.details != nil {
			in.addLastRead(&group, in.details[i].Consumers)
		}
		group.NeverRead = group.LastRead == nil && g.Delivered.IsZero() && g.Pending == 0
		in.Groups[i] = group
	}
	return in.addRatios(ctx, unread)
}

// addRatios says how near each group is to loss, by the same measure as a sweep. The count from
// the oldest pending entry on has pages of its own, and no field marks it if it is an estimate.
func (in *inspector) addRatios(ctx context.Context, unread []keyspace.Unread) error {
	c := in.counter
	if !c.Limited() || len(c.Groups) == 0 {
		return nil
	}
	state, err := c.WithoutRecords(ctx)
	if err != nil {
		return err
	}
	oldest := make([]rules.ID, len(c.Groups))
	for i, u := range in.unacked {
		if u.Oldest != nil {
			oldest[i] = u.Oldest.ID
		}
	}
	sincePending, err := c.Rewound(oldest).Unread(ctx)
	if err != nil {
		return err
	}
	for i, g := range c.Groups {
		in.Groups[i].Ratio = retention.Risk(c.Rule, state, unread[i].Backlog(g.Delivered), in.now)
		in.Groups[i].PendingRatio = retention.Risk(c.Rule, state, sincePending[i].Backlog(oldest[i]), in.now)
	}
	return nil
}

// addLastRead goes by when a consumer was last seen, where Redis does not say when it last got
// entries: before 7.2, and for one that reads with NOACK. The last read is no later than that.
//
// Only the group's present consumers count, and a claim counts as a read. Redis does not record a
// NOACK read by a consumer that has also read without NOACK, so that group may have read later than it says.
func (in *inspector) addLastRead(g *Group, consumers []keyspace.Consumer) {
	if len(consumers) == 0 || in.now == 0 {
		return
	}
	var active, last int64
	for _, c := range consumers {
		if c.Active < 0 {
			last = max(last, c.Seen)
		}
		active, last = max(active, c.Active), max(last, c.Active)
	}
	g.LastRead = new((time.Duration(max(0, in.now-last)) * time.Millisecond).Seconds())
	g.LastReadEstimated = last > active || !in.counter.DB.Node.Status().AtLeast(7, 2)
}

// judge finds what the rule would remove, and returns the index of the group that holds the rest, or -1.
func (in *inspector) judge(ctx context.Context) (holder int, err error) {
	c := in.counter
	if err := keyspace.LacksToCount(c.Stream); err != nil {
		return -1, err
	}
	if in.now == 0 && retention.GoesByAge(c.Rule, &c.Stream.Stream) {
		return -1, keyspace.Problem{What: "Redis's clock is not known", Fix: "see weir check --connect"}
	}
	after, err := forecastExpiries(ctx, c.Stream, inspectPages)
	if err != nil {
		return -1, err
	}
	c = &keyspace.Counter{Stream: after.stream, Pages: c.Pages}
	r, err := after.dryRun(ctx, c, in.now)
	if err != nil {
		return -1, err
	}
	in.markExpiring(after.Expiring)
	excess := r
	if r.Obstacle != "" {
		free := retention.WithoutHolds(c.Rule)
		free.Exact = true // the excess is a fact, though what an inexact trim takes of it is not
		if excess, err = c.DryRun(ctx, free, in.now); err != nil {
			return -1, err
		}
	}
	in.Excess, in.Remove, in.Expires = max(excess.N, r.N), r.N, r.Expired
	in.ExcessEstimated, in.RemoveEstimated = excess.Estimated && in.Excess > 0, r.Estimated && r.N > 0
	if r.Obstacle == "" {
		left := *c.Stream // less what would go, as if the entries that stay filled the limit
		left.Bytes -= r.N * (c.Rule.MaxBytes / max(1, r.Left.Length))
		if r.Outcome, err = left.RecordsObstacle(ctx, false); err != nil {
			return -1, err
		}
	}
	in.blocker = keyspace.Name(r.Blocker).Clipped()
	in.Obstacle = cmp.Or(r.Obstacle, retention.AgeObstacle(c.Rule, &r.Left, in.now), after.obstacle)
	holder = slices.IndexFunc(in.counter.Groups, func(g retention.Group) bool { return g.Name == r.Blocker })
	if r.Obstacle != retention.Unacked || holder < 0 {
		return -1, nil
	}
	return holder, in.addHold(ctx, holder, r.Regardless)
}

// markExpiring notes on each group what would go of it.
func (in *inspector) markExpiring(e Expiring) {
	index := make(map[keyspace.Name]*Group)
	for i, g := range in.counter.Groups {
		index[keyspace.Name(g.Name)] = &in.Groups[i]
	}
	for _, g := range e.DeadGroups {
		index[g.Group].Expires, index[g.Group].ExpiresIf = true, g.If
	}
	for _, c := range e.IdleConsumers {
		index[c.Group].ExpiringConsumers = c.Count
	}
	in.ExpiresIf = e.ExpiresIf
}

func (in *inspector) addHold(ctx context.Context, holder int, doomed keyspace.Count) error {
	groups := in.counter.Groups
	id, delivery, err := in.counter.Needed(ctx, groups[holder], doomed)
	if err != nil {
		return err
	}
	in.Hold = &Hold{Group: in.Groups[holder].Group, Pending: newPending(delivery, in.now)}
	if delivery == nil {
		in.Hold.Unread = newEntry(id, in.now)
	}
	for i, g := range groups {
		pending := in.unacked != nil && in.unacked[i].Oldest != nil && in.unacked[i].Oldest.ID.Compare(id) <= 0
		if i != holder && (pending || g.Delivered.Compare(id) < 0) {
			in.Hold.OtherGroups++
		}
	}
	return nil
}

func (in *inspector) sortGroups(holder int) {
	rest := in.Groups
	if holder >= 0 {
		rest[0], rest[holder] = rest[holder], rest[0]
		rest = rest[1:]
	}
	slices.SortFunc(rest, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Unread+b.Pending, a.Unread+a.Pending), cmp.Compare(a.Group, b.Group))
	})
}
