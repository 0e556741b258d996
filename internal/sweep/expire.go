package sweep

import (
	"context"
	"slices"

	"weir/internal/journal"
	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/metrics"
	"weir/internal/retention"
)

var (
	byExpireIdle      = attribution{by: journal.Sweeper, limit: "expire_idle"}
	byExpireGroups    = attribution{by: journal.Sweeper, limit: "expire_groups"}
	byExpireConsumers = attribution{by: journal.Sweeper, limit: "expire_consumers"}
)

// dueExpiries are what can expire now.
type dueExpiries struct {
	groups    []retention.DeadGroup
	stream    bool
	rest      []retention.Activity // the other groups
	consumers []retention.IdleConsumers
}

func (d dueExpiries) takesGroups() bool { return len(d.groups) > 0 || d.stream && len(d.rest) > 0 }
func (d dueExpiries) any() bool         { return len(d.groups) > 0 || d.stream || len(d.consumers) > 0 }

// hasExpiries reports whether a stream may have groups or consumers to expire, which only a sweep's visit does.
func hasExpiries(s *keyspace.Stream) bool {
	return len(s.Groups) > 0 && max(s.Rule.ExpireGroups, s.Rule.ExpireConsumers) > 0
}

// expire removes dead groups and idle consumers ahead of the cuts, which can then take what those held back.
// It also unlinks an idle stream that no cut would. Prompt visits leave all that to the sweep.
func (v *visit) expire(ctx context.Context) error {
	s := v.stream
	v.unexpired = ""
	if v.still == nil || max(s.Rule.ExpireIdle, s.Rule.ExpireGroups, s.Rule.ExpireConsumers) == 0 {
		return nil
	}
	e := &keyspace.Expirer{Stream: s, Proceed: v.checkRule}
	d, err := v.findDue(ctx, e)
	if err != nil || !d.any() || !s.Rule.Enforced() {
		return err
	}
	if d.takesGroups() {
		if v.late && s.Rule.Archive && s.Length > 0 {
			v.unexpired = retention.Unarchived
			return nil
		}
		if err := e.Wake(ctx); err != nil {
			return err
		}
	}

	// What has been lost so far must be settled while the groups and consumers are there to show it.
	if err := s.Inspect(ctx); err != nil {
		return err
	}
	if v.account != nil {
		if err := v.look(ctx); err != nil {
			return err
		}
	}
	v.markActive()
	if d.takesGroups() || d.stream {
		if d, err = v.findDue(ctx, e); err != nil {
			return err
		}
	}
	return v.clear(ctx, e, d)
}

// findDue goes by the time of e's first roll call, so that whoever has been seen since counts as active, however long ago that is by now.
func (v *visit) findDue(ctx context.Context, e *keyspace.Expirer) (d dueExpiries, err error) {
	s := v.stream
	rollCall, silence, err := v.still.rollCall(ctx, e)
	if err != nil {
		return d, err
	}
	if e.Now == 0 {
		e.Now = rollCall.Now
	}
	rollCall.Now, e.Silence = e.Now, silence
	found := retention.Expire(s.Rule, &s.Stream, rollCall)
	v.unexpired = found.Obstacle
	proven := slices.ContainsFunc(found.Groups, func(g retention.DeadGroup) bool { return g.Condition == retention.Proven })
	switch {
	case !s.Rule.Enforced() && (proven || len(found.Consumers) > 0):
		v.unexpired = retention.Observing
	case found.Obstacle == "" && found.NeedsLongWatch():
		v.unexpired = retention.Watching
	}

	d.groups = slices.DeleteFunc(found.Groups, func(g retention.DeadGroup) bool { return g.Wait > 0 })
	d.stream, d.consumers = found.Stream != nil && found.Stream.Wait == 0, found.Consumers
	if d.stream {
		d.rest = slices.DeleteFunc(rollCall.Groups, retention.Activity.HasWork)
	}
	return d, nil
}

// clear makes the expiries that are due, and inspects the stream again if it is still there.
func (v *visit) clear(ctx context.Context, e *keyspace.Expirer, d dueExpiries) error {
	destroy := v.destroyGroups
	if v.stream.Rule.Archive && len(d.groups) > 0 {
		destroy = v.destroyCopied
	}
	gone, err := destroy(ctx, e, d.groups)
	if err != nil {
		return err
	}
	if d.stream {
		if err := v.unlink(ctx, e, d.rest); err != nil || v.outcome.Expired {
			return err
		}
	}
	for _, idle := range d.consumers {
		if gone[idle.Group] {
			continue
		}
		n, err := e.DeleteConsumers(ctx, idle)
		v.noteConsumers(idle.Group, n)
		if err != nil && keyspace.CauseOf(err) != keyspace.Deleted { // another weir may have taken the group
			return err
		}
	}
	err = v.stream.Inspect(ctx)
	v.markActive()
	return err
}

// destroyCopied is destroyGroups once the archive has all that the groups have not finished, under their names.
func (v *visit) destroyCopied(ctx context.Context, e *keyspace.Expirer, dead []retention.DeadGroup) (map[string]bool, error) {
	rest := *v.stream
	from, err := rest.OldestNeeded(ctx, dead)
	if err == nil {
		from, err = v.copyRest(ctx, &rest, from)
	}
	if err != nil || from.IsZero() {
		return nil, err
	}
	gone, err := v.destroyGroups(ctx, e, dead)
	if err != nil || len(gone) == 0 {
		return gone, err
	}
	groups := rest.Groups
	if err = rest.Inspect(ctx); err == nil { // for what has come meanwhile
		rest.Groups = groups
		_, err = v.copyRest(ctx, &rest, from)
	}
	return gone, err
}

// destroyGroups returns the names of those that have gone.
func (v *visit) destroyGroups(ctx context.Context, e *keyspace.Expirer, dead []retention.DeadGroup) (map[string]bool, error) {
	destroyed, err := e.DestroyGroups(ctx, dead)
	ref, gone := v.stream.Ref(), make(map[string]bool)
	for _, g := range destroyed {
		var counts [loss.Unbounded + 1]int64
		for _, f := range g.Findings {
			counts[f.Kind] += f.Count
			v.publishLoss(ref, f, byExpireGroups)
		}
		name := keyspace.Name(g.Name)
		v.journalExpiry(journal.GroupExpiry, byExpireGroups, name, 1)
		v.cleared.Groups = append(v.cleared.Groups, ExpiredGroup{name, name.Binary(), counts[loss.Unread], counts[loss.Pending], counts[loss.Unaccounted]})
		v.account.noteDestroyed(g.Name)
		gone[g.Name] = true
	}
	if len(destroyed) > 0 {
		v.counters.Expired(ref.Rule, metrics.ExpiredGroup, int64(len(destroyed)))
		v.stream.Stream = v.stream.Without(deadOf(destroyed)).Stream // for the cuts, should a reload end the expiries here
		v.cleared.Last = v.stream.Last
	}
	return gone, err
}

func deadOf(destroyed []keyspace.Destroyed) (dead []retention.DeadGroup) {
	for _, g := range destroyed {
		dead = append(dead, g.DeadGroup)
	}
	return dead
}

// unlink removes an idle stream together with its finished groups.
func (v *visit) unlink(ctx context.Context, e *keyspace.Expirer, groups []retention.Activity) error {
	s := v.stream
	if s.Rule.Archive {
		if empty, err := v.emptyIdle(ctx); !empty || err != nil {
			return err
		}
	}
	n, unlinked, err := e.Unlink(ctx, groups)
	if !unlinked {
		return err
	}
	var removed loss.Entries
	if n > 0 {
		removed = loss.Entries{Count: n, From: s.First, Below: retention.After(s.Last)}
	}
	for _, g := range groups {
		v.account.noteDestroyed(g.Name)
	}
	v.budgets.Forget(s)
	v.journalRemoval(journal.Expiry, s.Ref(), byExpireIdle, removed)
	v.counters.Trimmed.WithLabelValues(s.Rule.Name).Add(float64(n))
	v.trimmed, v.outcome, s.Stream = v.trimmed+n, retention.Outcome{Expired: true}, retention.Stream{Last: s.Last}
	return nil
}

func (v *visit) noteConsumers(group string, deleted int64) {
	if deleted > 0 {
		v.cleared.Consumers += deleted
		v.counters.Expired(v.stream.Rule.Name, metrics.ExpiredConsumer, deleted)
		v.journalExpiry(journal.ConsumerExpiry, byExpireConsumers, keyspace.Name(group), deleted)
	}
}

func (v *visit) journalExpiry(event journal.Event, by attribution, group keyspace.Name, count int64) {
	line := newLine(event, v.stream.Ref(), by, loss.Entries{Count: count})
	line.Group, line.GroupBytes = group, group.Binary()
	v.journal.Add(line)
}
