package retention

import (
	"cmp"
	"slices"
	"time"

	"weir/rules"
)

// MostGrace is the longest that a group is watched if Redis's own records show it to be dead.
// That lets consumers reconnect after a restart, and come round to an entry whose ID is older than it is.
const MostGrace = 15 * time.Second

// A RollCall is what the expiries need to know of a stream, beside its state.
type RollCall struct {
	Now    int64      // no later than when the consumers were listed
	Groups []Activity // all of the stream's
	Still  Stillness  // of the stream itself, if it has never been written

	// SeesPolls says that a consumer is seen whenever it asks for entries, as from Redis 7.2.
	// Before that it is seen only when it gets some, and only the server as a whole can show that none is asking.
	SeesPolls bool
	Serving   time.Duration // how long this process has had the polls, which reach no replica; 0 if it has been one
	Silent    time.Duration // how long the server is known to have had no XREADGROUP and no blocked client

	MayBeBlocked bool // a consumer may be in a long blocking read, which has not been interrupted to find out
}

// An Activity is a group, and the signs of life in it.
type Activity struct {
	Group
	Members      []Member
	OldestUnread rules.ID // zero if there is none
	Still        Stillness
	Unanswered   time.Duration // since a wake that none of its consumers has been seen after: see [RollCall.WantsWake]
}

// A Member is a consumer.
type Member struct {
	Name          string
	Pending, Seen int64
}

// Stillness is what weir has seen for itself. The zero value is that of a first look.
type Stillness struct {
	For   time.Duration // the state has been the same
	Moved bool          // before that, it was seen to be another
}

// A Condition is what an expiry rests on, beside Redis's own records.
type Condition string

// The conditions, from the least doubt to the most.
const (
	Proven  Condition = ""
	Watched Condition = "watched"   // Redis does not show how long it has been so, and weir must see that for itself
	Unseen  Condition = "no_reader" // a consumer may be polling or blocked, which one look cannot show
)

// Explain returns the condition as a phrase for people.
func (c Condition) Explain() string {
	return map[Condition]string{
		Proven:  "after a short watch",
		Watched: "once weir run has watched it stand still",
		Unseen:  "only if weir run finds that no consumer is blocked or polling",
	}[c]
}

// A Term is when something expires, if nothing changes.
type Term struct {
	Condition Condition
	Wait      time.Duration // how much longer it must be watched; 0 if it is due
}

func (t Term) and(other Term) Term {
	if t.Condition == Proven || other.Condition == Unseen {
		t.Condition = other.Condition
	}
	return Term{t.Condition, max(t.Wait, other.Wait)}
}

// A DeadGroup is one that expire_groups takes.
type DeadGroup struct {
	Activity
	Term
}

// IdleConsumers are those of one group that expire_consumers takes, if the group stays.
type IdleConsumers struct {
	Group string
	Names []string
	Of    int64 // how many the group has

	// Vital says that the group has been idle for a quarter of expire_groups, so a consumer that comes back may be all that keeps it.
	Vital bool
}

// Expiries are what a rule takes from a stream other than by its cuts.
type Expiries struct {
	Groups    []DeadGroup
	Consumers []IdleConsumers

	// Stream is set if expire_idle takes the key where no [Idle] cut
	// would: with groups that have finished, or though it has never been written.
	Stream   *Term
	Obstacle Obstacle // what keeps expire_idle from a stream that is past it
}

// NeedsLongWatch reports whether something will go if it stands still, but not within [MostGrace].
func (e Expiries) NeedsLongWatch() bool {
	long := func(t Term) bool { return t.Condition == Watched && t.Wait > MostGrace }
	return e.Stream != nil && long(*e.Stream) || slices.ContainsFunc(e.Groups, func(g DeadGroup) bool { return long(g.Term) })
}

// NeedsRollCall reports whether [Expire] needs the stream's consumers listed.
func NeedsRollCall(rule *rules.Rule, s *Stream) bool {
	return rule.ExpireGroups > 0 && len(s.Groups) > 0 || rule.ExpireConsumers > 0 && s.Consumers() > 0
}

// Expire says which groups and consumers go, and when. A sweep, a plan and an inspection all go by it.
func Expire(rule *rules.Rule, s *Stream, rollCall *RollCall) Expiries {
	var e Expiries
	var whole Term
	var finished int
	for _, g := range rollCall.Groups {
		switch term, abandoned := rollCall.termOf(rule.ExpireGroups, s, g); {
		case !abandoned:
		case g.HasWork():
			e.Groups, whole = append(e.Groups, DeadGroup{g, term}), whole.and(term)
		default:
			finished, whole = finished+1, whole.and(term)
		}
		if names := idleMembers(rule, g.Members, rollCall.Now); len(names) > 0 {
			vital := rule.ExpireGroups > 0 && g.LastSeen() < rollCall.Now-rule.ExpireGroups.Milliseconds()/4
			e.Consumers = append(e.Consumers, IdleConsumers{g.Name, names, g.Consumers, vital})
		}
	}

	unwritten := s.Last.IsZero()
	if rule.ExpireIdle == 0 || !unwritten && !s.pastIdle(rule, rollCall.Now) {
		return e
	}
	var age Term
	if unwritten {
		age = Term{Watched, max(0, rule.ExpireIdle-rollCall.Still.For)}
	}
	if len(e.Groups)+finished == len(s.Groups) && (finished > 0 || unwritten) {
		e.Stream = new(whole.and(age))
	}
	switch {
	case age.Wait > 0 || len(s.Groups) == 0:
	case rule.ExpireGroups == 0:
		e.Obstacle = HasGroups
	case len(e.Groups)+finished == len(s.Groups) && whole.Condition == Unseen && whole.Wait > 0 && !rollCall.SeesPolls:
		e.Obstacle = ReadersUnseen
	}
	return e
}

// pastIdle reports whether the stream's last ID is older than expire_idle, and can be believed.
func (s *Stream) pastIdle(rule *rules.Rule, now int64) bool {
	return !s.Active && s.timed() && s.Last.Ms < uint64(max(0, now-rule.ExpireIdle.Milliseconds()))
}

// Overtaken reports whether a trim may have taken entries that the group had yet to read.
func (s *Stream) Overtaken(g Group) bool { return s.Behind(g) && s.Added != s.Length }

// termOf reports whether the group seems to have been abandoned for all of limit, and what it takes to be sure.
// None of its consumers may have been seen in that time. The rest of the proof depends on what the group has:
//
//   - Consumers and an unread entry: the entry's ID is that old. A short watch will do.
//   - Consumers and pending entries, from Redis 7.2: each poll would have marked its consumer as seen. A short
//     watch will do, unless the server has been a replica, which no poll reaches, or has restarted within limit.
//   - No consumer, IDs that are not times, unread entries that trims keep replacing, or a position that SETID
//     may have moved back: weir must see it stand still for all of limit.
//   - Nothing unread, before Redis 7.2: the whole server has had no XREADGROUP and no blocked client for all of limit.
//
// A short watch is [MostGrace], or half of limit if that is less. A group that weir has seen change gets the
// whole watch, as does one whose server has restarted or failed over since weir first looked.
func (v *RollCall) termOf(limit time.Duration, s *Stream, g Activity) (_ Term, abandoned bool) {
	seen := g.LastSeen()
	if limit == 0 || seen > v.Now-limit.Milliseconds() {
		return Term{}, false
	}
	unread := !g.OldestUnread.IsZero()
	dated := g.OldestUnread.IsTime(v.Now)
	neglected := dated && Age(g.OldestUnread, v.Now) >= limit
	waited := !unread || neglected || v.SeesPolls && g.Pending > 0
	if !waited && dated && !s.Overtaken(g.Group) && g.Still.For < limit {
		return Term{}, false
	}

	// SETID makes entries-read nil. Then entries from before the last read may have been waiting for only a moment.
	movedBack := unread && s.Added != Unknown && g.Read == Unknown && g.OldestUnread.Ms <= uint64(seen)
	missedPolls := !neglected && v.Serving < limit && seen < v.Now-v.Serving.Milliseconds()
	term, grace := Term{Watched, limit - g.Still.For}, min(limit/2, MostGrace)
	if waited && len(g.Members) > 0 && !movedBack && !missedPolls && !g.Still.Moved {
		term = Term{Proven, grace - g.Still.For}
	}
	if v.SeesPolls { // a consumer may have been between two long reads
		term.Wait = max(term.Wait, grace-g.Unanswered)
	}
	switch {
	case unread: // a live consumer would have taken it
	case !v.SeesPolls:
		term = term.and(Term{Unseen, limit - v.Silent})
	case v.MayBeBlocked:
		term.Condition = Unseen
	}
	term.Wait = max(0, term.Wait)
	return term, true
}

// WantsWake reports whether to have Redis mark the group's blocked consumers as seen. A blocked consumer's idle time keeps
// rising. If that were left until the group is due, one that had been blocked until a moment ago would seem long dead.
func (v *RollCall) WantsWake(rule *rules.Rule, g Activity) bool {
	mayExpire := rule.ExpireIdle > 0 || g.HasWork()
	return v.SeesPolls && mayExpire && g.LastSeen() <= v.Now-rule.ExpireGroups.Milliseconds()/4
}

// HasWork reports whether the group has anything unread or pending.
func (g Activity) HasWork() bool { return g.Pending > 0 || !g.OldestUnread.IsZero() }

func bySeen(a, b Member) int { return cmp.Compare(a.Seen, b.Seen) }

// LastSeen returns when any of its consumers last was, or 0.
func (g Activity) LastSeen() int64 {
	if len(g.Members) == 0 {
		return 0
	}
	return slices.MaxFunc(g.Members, bySeen).Seen
}

// idleMembers leaves out the last to be seen under expire_groups: it is Redis's only record of when the group was alive.
func idleMembers(rule *rules.Rule, members []Member, now int64) (names []string) {
	if rule.ExpireConsumers == 0 || len(members) == 0 {
		return nil
	}
	last := slices.MaxFunc(members, bySeen)
	for _, m := range members {
		if m.Pending == 0 && m.Seen <= now-rule.ExpireConsumers.Milliseconds() && (rule.ExpireGroups == 0 || m != last) {
			names = append(names, m.Name)
		}
	}
	return names
}
