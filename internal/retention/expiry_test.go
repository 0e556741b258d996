package retention

import (
	"testing"
	"time"

	"weir/rules"
)

func TestWhenAGroupExpires(t *testing.T) {
	const now, hour = int64(1_800_000_000_000), int64(3_600_000)
	at := func(hoursAgo int64) rules.ID { return rules.ID{Ms: uint64(now - hoursAgo*hour)} }
	proven, watched := []Term{{Proven, MostGrace}}, []Term{{Watched, 2 * time.Hour}}
	for name, c := range map[string]struct {
		change func(*Stream, *RollCall, *Activity)
		want   []Term
	}{
		"old work, idle consumers": {func(*Stream, *RollCall, *Activity) {}, proven},
		"after the grace":          {func(_ *Stream, _ *RollCall, g *Activity) { g.Still.For = time.Minute }, []Term{{}}},
		"not yet woken":            {func(_ *Stream, v *RollCall, g *Activity) { v.SeesPolls, g.Still.For = true, time.Hour }, proven},
		"a consumer is active":     {func(_ *Stream, _ *RollCall, g *Activity) { g.Members[0].Seen = now - hour }, nil},
		"the entry is new":         {func(_ *Stream, _ *RollCall, g *Activity) { g.OldestUnread = at(1) }, nil},
		"nothing is waiting":       {func(_ *Stream, _ *RollCall, g *Activity) { g.OldestUnread = rules.ID{} }, nil},
		"no consumer":              {func(_ *Stream, _ *RollCall, g *Activity) { g.Members = nil }, watched},
		"counter IDs":              {func(_ *Stream, _ *RollCall, g *Activity) { g.OldestUnread = rules.ID{Ms: 7} }, watched},
		"seen to change":           {func(_ *Stream, _ *RollCall, g *Activity) { g.Still.Moved = true }, watched},
		"moved back":               {func(_ *Stream, _ *RollCall, g *Activity) { g.Read, g.OldestUnread = Unknown, at(8) }, watched},
		"overtaken by trims":       {func(s *Stream, _ *RollCall, g *Activity) { s.First, s.Added, g.OldestUnread = at(1), 99, at(1) }, watched},
		"only pending": {
			func(_ *Stream, v *RollCall, g *Activity) {
				v.SeesPolls, g.Pending, g.OldestUnread = true, 1, rules.ID{}
			}, proven,
		},
		"old work, after a failover": {func(_ *Stream, v *RollCall, _ *Activity) { v.Serving = 0 }, proven},
		"only pending, after a restart": {
			func(_ *Stream, v *RollCall, g *Activity) {
				v.SeesPolls, v.Serving, g.Pending, g.OldestUnread = true, time.Hour, 1, rules.ID{}
			}, watched,
		},
		"only pending, and polls are not seen": {
			func(_ *Stream, v *RollCall, g *Activity) {
				v.Silent, g.Pending, g.OldestUnread = time.Hour, 1, rules.ID{}
			}, []Term{{Unseen, time.Hour}},
		},
	} {
		s := &Stream{Length: 10, Added: 10, First: at(9), Last: at(0), Groups: []Group{{Delivered: at(6), Read: 3}}}
		rollCall := &RollCall{Now: now, Serving: 9 * time.Hour, Groups: []Activity{{Group: s.Groups[0], Members: []Member{{Seen: now - 6*hour}}, OldestUnread: at(5)}}}
		c.change(s, rollCall, &rollCall.Groups[0])
		var got []Term
		for _, g := range Expire(&rules.Rule{ExpireGroups: 2 * time.Hour}, s, rollCall).Groups {
			got = append(got, g.Term)
		}
		equal(t, name, got, c.want)
	}
}

func TestWhichConsumersExpire(t *testing.T) {
	members := []Member{{"old", 0, 1000}, {"pending", 1, 1000}, {"last", 0, 5000}}
	equal(t, "alone", idleMembers(&rules.Rule{ExpireConsumers: time.Second}, members, 6000), []string{"old", "last"})
	equal(t, "not yet", idleMembers(&rules.Rule{ExpireConsumers: time.Second}, members, 5999), []string{"old"})
	equal(t, "with expire_groups", idleMembers(&rules.Rule{ExpireConsumers: time.Second, ExpireGroups: time.Hour}, members, 6000), []string{"old"})
}
