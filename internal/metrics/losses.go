package metrics

import (
	"cmp"
	"slices"
	"time"

	"weir/internal/display"
	"weir/internal/loss"
	"weir/rules"
)

// The status page lists up to maxLosses. A full list always keeps the largest of the last hour, and the latest of
// groups that read. Of the rest, the oldest goes first, and a proven loss of the last hour only when no other is left.
const (
	maxLosses   = 50
	keptLargest = 10 // that are proven
	keptBounds  = 5  // the largest that are not
	keptLive    = 20

	// lossGap is how long a group must lose nothing for its next loss to be another.
	lossGap = 10 * time.Minute
)

// A Loss is a number of entries that one group will never get to finish, or may not.
type Loss struct {
	Time     time.Time // when the latest of them were found
	Kind     LossKind
	Rule     string
	DB       int
	Stream   string
	Group    string
	Consumer string // that was told of it, if one was
	loss.Entries
	Why     string // who removed them, or why that is not certain
	Earlier bool   // it happened before weir's first look
	Live    bool   // the group has been reading

	// An [Activity] sets these.
	Since     time.Time          // when the first were found
	Recovered bool               // the group has caught up since
	views     [Pending + 1]int64 // how many entries each kind has shown
	nilsBelow rules.ID           // how far consumers have paged through entries that have no body
}

// LossKind says how a loss came to light.
type LossKind uint8

// The kinds of loss. The first three are views of the same entries.
const (
	Deleted  LossKind = iota // XAUTOCLAIM reported pending entries as deleted
	NilEntry                 // a reply had pending entries without a body
	Pending                  // this and the rest are as in package loss
	Unread
	Unaccounted
	Unbounded
	Vanished
)

// KindOf returns the LossKind of a finding.
func KindOf(k loss.Kind) LossKind {
	return [...]LossKind{loss.Unread: Unread, loss.Pending: Pending, loss.Unaccounted: Unaccounted, loss.Unbounded: Unbounded, loss.Vanished: Vanished}[k]
}

func (k LossKind) String() string {
	return [...]string{"deleted", "nil", "pending", "unread", "unaccounted", "unbounded", "vanished"}[k]
}

// Proven reports whether a count of this kind is of entries that were lost. The others are upper bounds.
func (k LossKind) Proven() bool { return k <= Unread }

// RecordLoss adds a loss to the recent ones. It is merged with one that it continues, so that one group cannot crowd out the rest.
func (a *Activity) RecordLoss(l Loss) {
	l.Stream, l.Group, l.Consumer = display.Clip(l.Stream, maxLossName), display.Clip(l.Group, maxLossName), display.Clip(l.Consumer, maxLossName)
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier := Loss{Since: l.Time}
	if i := slices.IndexFunc(a.losses, l.continues); i >= 0 {
		earlier = a.losses[i]
		a.losses = slices.Delete(a.losses, i, i+1)
	}
	if len(a.losses) == maxLosses {
		i := leastNotable(a.losses, l.Time)
		if old := a.losses[i]; old.Time.After(a.dropped[old.Kind]) {
			a.dropped[old.Kind] = old.Time
		}
		a.losses = slices.Delete(a.losses, i, i+1)
	}
	a.losses = append(a.losses, l.after(earlier))
}

func (l Loss) continues(earlier Loss) bool {
	return max(l.Kind, Pending) == max(earlier.Kind, Pending) && l.Time.Sub(earlier.Time) < lossGap &&
		l.DB == earlier.DB && l.Stream == earlier.Stream && l.Group == earlier.Group && (l.Earlier == earlier.Earlier || l.Kind <= Pending)
}

// after returns the loss with an earlier one that it continues.
func (l Loss) after(earlier Loss) Loss {
	more := l.Entries
	l.Entries = earlier.Entries
	l.Add(more)
	l.Since, l.Live, l.views, l.nilsBelow = earlier.Since, l.Live || earlier.Live, earlier.views, earlier.nilsBelow
	if l.Kind > Pending {
		return l
	}
	l.Consumer, l.Why = cmp.Or(l.Consumer, earlier.Consumer), cmp.Or(l.Why, earlier.Why)
	switch {
	case l.Kind != NilEntry:
		l.views[l.Kind] += more.Count
	case more.Below.IsZero() || more.From.Compare(l.nilsBelow) < 0: // the same entries may be seen again
		l.views[NilEntry] = max(l.views[NilEntry], more.Count)
	default:
		l.views[NilEntry], l.nilsBelow = l.views[NilEntry]+more.Count, more.Below
	}
	l.Count = slices.Max(l.views[:])
	l.Kind = LossKind(slices.Index(l.views[:], l.Count))
	if l.Count == earlier.Count { // another view of what was known is no news
		l.Earlier, l.Recovered = earlier.Earlier, earlier.Recovered
	}
	return l
}

// ByView splits a loss of pending entries by how they came to light, and counts each under one kind only.
func (l Loss) ByView() []Loss {
	if l.Kind > Pending {
		return []Loss{l}
	}
	var parts []Loss
	var shown int64
	for kind, n := range l.views {
		if n > shown {
			l.Kind, l.Count, shown = LossKind(kind), n-shown, n
			parts = append(parts, l)
		}
	}
	return parts
}

// leastNotable returns the index of the loss to drop from a full list that is in order of time. See maxLosses.
func leastNotable(losses []Loss, now time.Time) int {
	recent := func(i int) bool { return now.Sub(losses[i].Time) < time.Hour }
	proven := func(i int) bool { return recent(i) && losses[i].Kind.Proven() }
	bound := func(i int) bool { return recent(i) && !losses[i].Kind.Proven() && losses[i].Count > 0 }

	rest := make([]int, len(losses))
	for i := range rest {
		rest[i] = i
	}
	keep := func(places int, eligible func(int) bool) {
		rest = slices.DeleteFunc(rest, func(i int) bool {
			kept := places > 0 && eligible(i)
			if kept {
				places--
			}
			return kept
		})
	}
	slices.SortFunc(rest, func(a, b int) int { return cmp.Or(cmp.Compare(losses[b].Count, losses[a].Count), b-a) })
	keep(keptLargest, proven)
	keep(keptBounds, bound)
	slices.SortFunc(rest, func(a, b int) int { return b - a })
	keep(keptLive, func(i int) bool { return losses[i].Live })

	slices.Reverse(rest)
	return rest[max(0, slices.IndexFunc(rest, func(i int) bool { return !proven(i) }))]
}

// RecordRecovery notes that a group which has lost entries has caught up.
func (a *Activity) RecordRecovery(db int, stream, group string) {
	stream, group = display.Clip(stream, maxLossName), display.Clip(group, maxLossName)
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range a.losses {
		if l := &a.losses[i]; l.DB == db && l.Stream == stream && l.Group == group {
			l.Recovered = true
		}
	}
}

// Losses returns the recent losses, newest first.
func (a *Activity) Losses() []Loss {
	a.mu.Lock()
	defer a.mu.Unlock()
	losses := slices.Clone(a.losses)
	slices.Reverse(losses)
	return losses
}

// DroppedLosses returns the kinds of the losses since a time that [Activity.Losses] has had no room for.
func (a *Activity) DroppedLosses(since time.Time) (kinds []LossKind) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for kind, at := range a.dropped {
		if at.After(since) {
			kinds = append(kinds, LossKind(kind))
		}
	}
	return kinds
}
