package plan

import (
	"context"
	"slices"

	"weir/internal/keyspace"
	"weir/internal/retention"
)

const maxNamed = 20 // of one group's consumers

// Expiring is what expire_groups and expire_consumers would take from a stream.
type Expiring struct {
	DeadGroups    []DeadGroup     `json:"expiring_groups,omitempty"`
	IdleConsumers []IdleConsumers `json:"expiring_consumers,omitempty"`

	// ExpiresIf is set if the key goes only on a condition. The rest of the forecast takes [retention.Unseen] not to hold.
	ExpiresIf retention.Condition `json:"expires_if,omitempty"`
}

// A DeadGroup is a group that would be destroyed, and all that it has not finished.
type DeadGroup struct {
	GroupForecast
	If retention.Condition `json:"if,omitempty"`
}

// IdleConsumers are those of a group that would be deleted.
type IdleConsumers struct {
	Group      keyspace.Name   `json:"group"`
	GroupBytes []byte          `json:"group_base64,omitempty"`
	Count      int64           `json:"count"`
	Names      []keyspace.Name `json:"names"` // the first of them
}

// An aftermath is a stream once its dead have gone.
type aftermath struct {
	Expiring
	stream   *keyspace.Stream // for the cuts
	expires  bool
	obstacle retention.Obstacle
}

func forecastExpiries(ctx context.Context, s *keyspace.Stream, pages int) (*aftermath, error) {
	rollCall, err := s.RollCall(ctx)
	if err != nil {
		return nil, err
	}
	found := retention.Expire(s.Rule, &s.Stream, rollCall)
	if len(rollCall.Groups) > 0 && (len(found.Groups) > 0 || found.Stream != nil) {
		readers, err := s.DB.Readers(ctx)
		if err != nil {
			return nil, err
		}
		rollCall.MayBeBlocked = readers.Blocked
		found = retention.Expire(s.Rule, &s.Stream, rollCall)
	}
	unfinished, err := s.UnfinishedBy(ctx, found.Groups, pages)
	if err != nil {
		return nil, err
	}

	a, going := &aftermath{obstacle: found.Obstacle}, make(map[string]bool)
	for i, g := range found.Groups {
		name, left := keyspace.Name(g.Name), unfinished[i]
		a.DeadGroups = append(a.DeadGroups, DeadGroup{GroupForecast{name, name.Binary(), left.Unread, left.Unacked, left.Estimated}, g.Condition})
		going[g.Name] = g.Condition != retention.Unseen
	}
	a.stream = s.Without(slices.DeleteFunc(found.Groups, func(g retention.DeadGroup) bool { return !going[g.Name] }))
	if found.Stream != nil {
		a.ExpiresIf, a.expires = found.Stream.Condition, found.Stream.Condition != retention.Unseen
	}
	for _, idle := range found.Consumers {
		if !going[idle.Group] && !a.expires {
			a.IdleConsumers = append(a.IdleConsumers, newIdleConsumers(idle))
		}
	}
	return a, nil
}

func newIdleConsumers(idle retention.IdleConsumers) IdleConsumers {
	c := IdleConsumers{Group: keyspace.Name(idle.Group), GroupBytes: keyspace.Name(idle.Group).Binary(), Count: int64(len(idle.Names))}
	for _, name := range idle.Names[:min(len(idle.Names), maxNamed)] {
		c.Names = append(c.Names, keyspace.Name(name).Clipped())
	}
	return c
}

// dryRun is [keyspace.Counter.DryRun] for a Counter of the stream that is left.
func (a *aftermath) dryRun(ctx context.Context, c *keyspace.Counter, now int64) (keyspace.Removal, error) {
	if a.expires {
		return keyspace.Removal{Count: keyspace.Count{N: c.Length}, Outcome: retention.Outcome{Expired: true}}, nil
	}
	r, err := c.DryRun(ctx, c.Rule, now)
	if r.Expired && slices.ContainsFunc(a.DeadGroups, func(g DeadGroup) bool { return g.If == retention.Watched }) {
		a.ExpiresIf = retention.Watched
	}
	return r, err
}
