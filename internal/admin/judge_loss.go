package admin

import (
	"fmt"
	"slices"
	"time"

	"weir/internal/metrics"
	"weir/internal/retention"
)

const (
	notRuledOut = "Loss cannot be ruled out"
	wereLost    = "Messages were lost"
	goneAway    = "Unfinished messages have vanished"
)

// A lossState tells what is happening from what has happened.
type lossState string

const (
	lossHappening lossState = "happening"
	lossPast      lossState = "past"
	lossEarlier   lossState = "earlier" // before weir's first look
)

// stateOf takes a loss to have ended once the group has caught up, or it has not grown for a minute
// or two intervals between sweeps, whichever is longer.
func stateOf(l metrics.Loss, now time.Time, sweepInterval time.Duration) lossState {
	switch {
	case l.Earlier:
		return lossEarlier
	case l.Recovered || l.Kind == metrics.Vanished || now.Sub(l.Time) > max(time.Minute, 2*sweepInterval):
		return lossPast
	}
	return lossHappening
}

// judgeLoss answers: is anyone losing messages? dropped are the kinds of recent loss that the list has had no room for.
func judgeLoss(st *status, losses []lossRow, dropped []metrics.LossKind) verdict {
	var f findings
	recent := slices.DeleteFunc(losses, func(l lossRow) bool { return st.Time.Sub(l.Time) >= recently })
	slices.SortStableFunc(recent, byGravity)
	for _, l := range recent {
		f.aboutLoss(l, st.Time)
	}
	if slices.ContainsFunc(recent, func(l lossRow) bool { return l.kind.Proven() && st.archives(l.Rule) }) {
		f.add(warning, wereLost, "Under a rule that archives, weir archive restore KEY --group GROUP gets back what a group has lost.")
	}
	for i := range st.Rules {
		if r := &st.Rules[i]; r.Unarchived > 0 {
			f.add(critical, "Entries went with no copy", "The ceiling of rule %s dropped %s in the last %s that the archive does not have.",
				r.Name, count(r.Unarchived, "entry"), minutes(recently))
		}
	}
	for _, kind := range dropped {
		level, summary := warning, wereLost
		switch kind {
		case metrics.Unaccounted, metrics.Unbounded:
			level, summary = unknown, notRuledOut
		case metrics.Vanished:
			summary = goneAway
		default:
		}
		f.add(level, summary, "The list has no room for every group. The log and the totals have the rest.")
	}

	for _, b := range st.NearLoss {
		told := slices.ContainsFunc(recent, func(l lossRow) bool {
			return l.streamRef == b.streamRef && l.Group == b.Group && l.kind <= metrics.Unread && l.State == lossHappening
		})
		if !told && st.enforces(b.Rule) {
			f.aboutBacklog(b.Group, b.Key, b.Rule, b.Ratio, b.PendingRatio)
		}
	}
	// NearLoss is short, and the groups under observed rules, whose ratios have no ceiling, can fill it.
	for i := range st.Rules {
		r := &st.Rules[i]
		if r.enforced && !slices.ContainsFunc(st.NearLoss, func(b backlogRow) bool { return b.Rule == r.Name }) {
			f.aboutBacklog(nameOf(r.worst.Group), "a stream", r.Name, r.worst.Ratio, r.worst.PendingRatio)
		}
	}

	if st.JournalError != "" {
		f.add(warning, "The journal is incomplete", "Trimming goes on, but %s.", st.JournalError)
	}
	if st.Untracked > 0 {
		f.add(unknown, notRuledOut, "weir stopped reading the replies on %s in the last %s.", count(st.Untracked, "connection"), minutes(recently))
	}
	if n := int64(st.Sweep.Unwatched); n > 0 {
		f.add(unknown, notRuledOut, "weir does not watch %s: it has no room for more, or reading them would change what Redis evicts.", count(n, "stream"))
	}
	f.aboutBlindSpots(st, notRuledOut, "entries trimmed unread")

	period := "in the last " + minutes(recently)
	if st.Time.Sub(st.Started) < recently {
		period = "since weir started"
	}
	return f.verdict("No loss", "As of each stream's last visit, no group has lost an entry "+period+", and none is near it.")
}

func (f *findings) aboutLoss(l lossRow, now time.Time) {
	entries, what := count(l.Count, "entry"), "unread"
	if l.kind <= metrics.Pending {
		what = "before acknowledging them"
	}
	switch {
	case l.kind == metrics.Unbounded:
		f.add(unknown, notRuledOut, "Group %s may have lost any number of entries of %s: %s.", l.Group, l.Key, l.Why)
	case l.kind == metrics.Unaccounted:
		f.add(unknown, notRuledOut, "Group %s may have lost up to %s of %s: %s.", l.Group, entries, l.Key, l.Why)
	case l.kind == metrics.Vanished:
		f.add(warning, goneAway, "Group %s had up to %s of %s to finish, and %s (%s).", l.Group, entries, l.Key, l.Why, ago(l.Time, now))
	case l.State == lossEarlier:
		f.add(warning, wereLost, "Group %s had lost %s of %s, %s, when weir first looked.", l.Group, entries, l.Key, what)
	case l.State == lossHappening:
		f.add(critical, "Messages are being lost", "Group %s lost %s of %s, %s. The first were found %s, and the last %s.",
			l.Group, entries, l.Key, what, ago(l.Since, now), ago(l.Time, now))
	case l.recovered:
		f.add(warning, wereLost, "Group %s lost %s of %s, %s, and has caught up since.", l.Group, entries, l.Key, what)
	default:
		f.add(warning, wereLost, "Group %s lost %s of %s, %s. The last went %s.", l.Group, entries, l.Key, what, ago(l.Time, now))
	}
}

func (f *findings) aboutBacklog(group, stream name, rule string, unread, pending float64) {
	behind := fmt.Sprintf("Group %s is behind on %s by %.0f%% of what rule %s retains.", group, stream, 100*unread, rule)
	switch {
	case unread >= 1:
		f.add(critical, "A group is at the point of loss", "%s", behind)
	case unread >= retention.NearLoss:
		f.add(warning, "A group is near loss", "%s", behind)
	case pending >= retention.NearLoss:
		f.add(warning, "A group is near loss", "Group %s has not acknowledged an entry of %s that is %.0f%% of the way to being trimmed by rule %s.", group, stream, 100*min(pending, 1), rule)
	}
}
