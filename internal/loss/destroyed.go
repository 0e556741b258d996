package loss

import (
	"slices"

	"weir/internal/retention"
)

// Left is what a group had not finished of a stream's entries, as counted some time after the stream's state was read.
type Left struct {
	Unread, Pending int64
	Unsure          bool // XDEL may have taken the entries of some pending records
}

// OfDestroyed returns what a group that the sweeper has destroyed will never finish. before is the
// stream that left was counted for, and then is the stream as the group went. The group has not moved in between.
func OfDestroyed(g retention.Group, left Left, before, then *retention.Stream) []Finding {
	counted := before.Added != retention.Unknown && then.Added != retention.Unknown
	read := before.Length - left.Unread // trims since can only have made them fewer
	unread := Exactly(max(0, then.Length-read))
	if counted {
		unread.Most = max(unread.Least, left.Unread+then.Added-before.Added)
	}
	if before.Behind(g) && then.MaxDeleted == before.MaxDeleted {
		unread.Least = unread.Most
	}

	start, next := before.Start(), retention.After(g.Delivered)
	ahead := Entries{From: retention.Higher(start, next), Below: retention.After(then.Last)}
	pending := Finding{Kind: Pending, Entries: Entries{left.Pending, start, next}}
	if left.Unsure {
		pending.Kind, pending.Why = Unaccounted, Deletions
	}
	findings := slices.DeleteFunc([]Finding{
		{Kind: Unread, Entries: ahead.withCount(unread.Least)},
		pending,
		{Kind: Unaccounted, Entries: Entries{unread.Most - unread.Least, start, ahead.Below}, Why: TrimmedMeanwhile},
	}, func(f Finding) bool { return f.Count == 0 })
	if !counted && then.Start() != start {
		findings = append(findings, Finding{Kind: Unbounded, Entries: Entries{From: start, Below: then.Start()}, Why: NoCounters})
	}
	for i := range findings {
		findings[i].Group = g.Name
	}
	return findings
}
